# A rule: its nodes run from top to bottom, each if its guards hold. Built-in components only.
#   weir run examples/pipelines/pricing.yaml --input '{"cents": 4000, "tier": "gold", "region": "EU"}'
name: pricing
description: Works out a basket's price from the customer's tier, a voucher and the region.
input:
  type: object
  required: [cents]
  properties:
    cents: {type: integer, minimum: 0}
match: [tier, region]
result: [cents, shipping]
children:
  - name: loyalty
    tier: gold, platinum
    component: Set
    params: {cents: "${ int(cents * 90 / 100) }"}

  - name: voucher
    condition: "#voucher == 'WELCOME' and cents >= 2000"
    component: Set
    params: {cents: "${ cents - 500 }"}
    event: voucher_redeemed

  - {name: postage, component: Set, shipping: 1500}

  - region: EU, UK
    children:
      - {name: nearby, component: Set, shipping: 500}
      - {name: free, condition: cents >= 5000, component: Set, shipping: 0}
