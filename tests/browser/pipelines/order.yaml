name: order
description: Reserves stock, has large orders approved, charges the card and ships.
result: [receipt]
pipeline:
  - task: reserve
    name: stock/Reserve
    params: {sku: "${ sku }"}
    compensate: {name: stock/Release, params: {sku: "${ sku }"}}
  - task: score
    name: risk/Score
    params: {amount: "${ amount }"}
  - task: review
    name: Pause
    depends: [reserve, {task: score, condition: risk >= 50}]
    params: {Reason: the risk is high}
  - task: accept
    name: Set
    depends: [reserve, {task: score, condition: risk < 50}]
    params: {accepted: true}
  - {task: cleared, name: "@any", depends: [review, accept]}
  - task: charge
    name: payments/Charge
    depends: cleared
    retry: {attempts: 3, delay: 10ms}
    params: {amount: "${ amount }"}
  - task: ship
    name: Loop
    depends: charge
    params:
      Items: ${ parcels }
      Concurrency: 3
      Pipeline:
        pipeline:
          - {task: weigh, name: Expression, params: {Expr: loop_item * 2}}
          - {task: customs, name: Pause, depends: weigh, when: loop_item > 20}
  - {task: thank, name: Set, depends: charge, params: {thanked: true}}
