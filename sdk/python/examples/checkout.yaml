name: checkout
description: Charges an order. Past 1,000.00 it blocks until it is resumed with {"approved":true}.
result: [reference, amount]
pipeline:
  - task: total
    name: shop/Total
    params: {items: "${ items }"}
  - task: charge
    name: shop/Charge
    depends: total
    retry: 3
    params:
      cents: ${ cents }
      approved: ${ has(vars.approved) && vars.approved }
