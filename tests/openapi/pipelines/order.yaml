name: order
pipeline:
  - {task: note, name: Set, params: {seen: true}, compensate: {name: Set}}
  - {task: approve, name: Pause, depends: note}
  - {task: paid, name: Pause, params: {Event: paid}}
  - task: each
    name: Loop
    params:
      Items: [1]
      Pipeline: {pipeline: [{task: hold, name: Pause, params: {Event: go}}]}
