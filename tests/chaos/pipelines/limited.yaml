name: limited
description: Makes three calls at once under a shared limit.
pipeline:
  - task: air
    name: Step
    limit: partner
    params: {order: "${ order }", saw: ["${ input.mark }"]}
  - task: rail
    name: Step
    limit: partner
    params: {order: "${ order }", saw: ["${ input.mark }"]}
  - task: road
    name: Hook
    limit: partner
    params: {order: "${ order }", saw: ["${ input.mark }"]}
