name: locked
description: Holds a lock over two calls and a timer.
lock: ${ account }
pipeline:
  - task: enter
    name: Step
    params: {order: "${ order }", saw: ["${ input.mark }"]}
  - task: linger
    name: Wait
    depends: enter
    params: {WaitingTime: 50ms}
  - task: leave
    name: Step
    depends: linger
    params: {order: "${ order }", saw: ["${ tasks.enter.output.mark }"]}
