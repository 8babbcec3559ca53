name: approval
description: Is parked until an event, unless that comes early.
pipeline:
  - task: ask
    name: Step
    params: {order: "${ order }", saw: ["${ input.mark }"]}
  - task: approve
    name: Pause
    depends: ask
    params: {Event: approved}
  - task: act
    name: Step
    depends: approve
    params: {order: "${ order }", saw: ["${ tasks.ask.output.mark }", "${ tasks.approve.output.mark }"]}
