# A saga. demo/Echo stands where the stock, payment and shipping workers would.
#   weir start checkout --key A-17 --input '{"sku": "lamp", "cents": 4900}' --wait
#   weir send checkout/A-17 payment --data '{"paid": true}' --wait
name: checkout
description: Holds stock, waits for the payment provider's callback, and ships or undoes it all.
input:
  type: object
  required: [sku, cents]
  properties:
    sku: {type: string}
    cents: {type: integer, minimum: 1}
result: [parcel]
pipeline:
  - task: reserve
    name: demo/Echo
    params: {hold: "${ sku }"}
    timeout: 10s
    retry: 3
    compensate: {name: demo/Echo, params: {release: "${ sku }", request: "${ undo.key }"}}

  - task: charge
    name: demo/Echo
    depends: reserve
    params: {order: "${ run.key }", cents: "${ cents }"}
    timeout: 10s
    retry: {attempts: 3, except: [declined]}
    compensate: {name: demo/Echo, params: {void: "${ run.key }", request: "${ undo.key }"}}

  # The provider knows only the order number, which is the run's key. Its callback may even come early.
  - task: payment
    name: Pause
    depends: charge
    timeout: 30m
    params:
      Event: payment
      Schema: {type: object, required: [paid], properties: {paid: {type: boolean}}}

  - task: unpaid
    name: Fail
    depends: {task: payment, condition: "!paid"}
    params: {Code: unpaid, Message: The payment did not go through.}

  # The customer has paid, so an outage here waits for an operator and undoes nothing.
  - task: ship
    name: demo/Echo
    depends: {task: payment, condition: paid}
    params: {parcel: "${ sku } for ${ run.key }"}
    retry: {attempts: 5, then: block}
