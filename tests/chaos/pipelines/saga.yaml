name: saga
description: Fails, and undoes what it did.
pipeline:
  - task: book
    name: Step
    params: {order: "${ order }", saw: ["${ input.mark }"]}
    compensate:
      name: Step
      params: {order: "${ order }", saw: ["${ mark }"]}
  - task: refuse
    name: Fail
    depends: book
    params: {Code: refused}
