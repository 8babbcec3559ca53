# Built-in components only, so it needs no server or worker:
#   weir run examples/pipelines/hello.yaml --input '{"name": "Ada"}'
name: hello
description: Greets someone, and counts the letters of the name on the side.
result: [greeting, letters]
pipeline:
  - task: who
    name: Set
    params:
      name: "${ has(input.name) ? input.name : 'world' }"
  - task: greet
    name: Template
    depends: who
    params: {Template: "Hello, {{ name }}!", OutputKey: greeting}
  - task: count
    name: Set
    depends: who
    params: {letters: "${ size(name) }"}
