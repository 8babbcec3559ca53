name: broken
pipeline:
  - {task: fail, name: Fail, params: {Code: broken}}
