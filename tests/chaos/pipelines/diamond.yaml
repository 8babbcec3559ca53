name: diamond
description: A fork and a join, with a task that fails once.
pipeline:
  - task: top
    name: Step
    params: {order: "${ order }", saw: ["${ input.mark }"]}
  - task: left
    name: Step
    depends: top
    retry: {attempts: 3, delay: 50ms}
    params: {order: "${ order }", saw: ["${ tasks.top.output.mark }"], failures: 1}
  - task: right
    name: Hook
    depends: top
    params: {order: "${ order }", saw: ["${ tasks.top.output.mark }"]}
  - task: bottom
    name: Step
    depends: [left, right]
    params: {order: "${ order }", saw: ["${ tasks.left.output.mark }", "${ tasks.right.output.mark }"]}
