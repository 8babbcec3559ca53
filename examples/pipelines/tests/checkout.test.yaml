definition: ../checkout.yaml
mocks:
  demo/Echo: echo
cases:
  - name: ships once the payment is confirmed
    key: A-17
    input: &lamp {sku: lamp, cents: 4900}
    steps:
      - expect: {status: blocked, waiting: [{task: payment, for: event}]}
      - send: {event: payment, data: {paid: true}}
    expect:
      result: {parcel: lamp for A-17}
      calls: [reserve, {task: charge, params: {order: A-17, cents: 4900}}, ship]

  - name: keeps a callback that comes before the charge has answered
    key: A-17
    input: *lamp
    mocks:
      charge: {after: 3s}
    steps:
      - send: {event: payment, data: {paid: true}}
    expect: {status: success, elapsed: 3s}

  - name: undoes everything when the payment fails
    input: *lamp
    steps:
      - send: {event: payment, data: {paid: false}}
    expect:
      error: unpaid
      calls: [reserve, charge, "charge:undo", "reserve:undo"]

  - name: undoes everything when no callback comes
    input: *lamp
    steps:
      - advance: 30m
    expect:
      error: {code: timeout, task: payment}
      calls: [reserve, charge, "charge:undo", "reserve:undo"]

  - name: neither repeats nor voids a declined charge
    input: *lamp
    mocks:
      charge: {error: declined}
    expect:
      error: declined
      calls: [reserve, charge, {task: "reserve:undo", params: {release: lamp}}]

  - name: waits for an operator when shipping is down
    input: *lamp
    mocks:
      ship: {error: unavailable}
    steps:
      - send: {event: payment, data: {paid: true}}
      - advance: 1h
      - expect:
          tasks:
            ship: {status: blocked, attempts: 5}
      - resolve: {task: ship, output: {parcel: sent by hand}}
    expect:
      result: {parcel: sent by hand}

  - name: refuses an order without a price
    input: {sku: lamp}
    refused: invalid_input
