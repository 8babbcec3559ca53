# A saga that routes by hand. examples/bank_worker.rs serves its components, and says how to try it.
#
# A pending answer (`null` as the next node) or a failure interrupts the flow, and `recheck` asks again
# with the same idempotency key. So money that has left the payer reaches the payee or comes back.
name: transfer
description: Moves money between two accounts, and gives it back if the payee cannot take it.
input:
  type: object
  required: [payer, payee, cents]
  properties:
    payer: {type: string}
    payee: {type: string}
    cents: {type: integer, minimum: 1}
# A payer's transfers take turns, but one that waits for the bank holds up no other.
lock: {key: "${ payer }", hold: active}
flow:
  - node: withdraw
    type: start
    processor: bank/Withdraw
    params: {account: "${ payer }", cents: "${ cents }"}
    retry: &briefly {attempts: 2, delay: 100ms}
    recheck: 1s
    next: {booked: deposit, declined: declined, pending: null}

  - node: deposit
    processor: bank/Deposit
    params: {account: "${ payee }", cents: "${ cents }"}
    retry: *briefly
    recheck: 1s
    next: {booked: paid, declined: refund, pending: null}

  - node: refund
    processor: bank/Deposit
    params: {account: "${ payer }", cents: "${ cents }"}
    retry: *briefly
    recheck: 1s
    next: {booked: refunded, declined: stranded, pending: null}

  # Neither account takes the money. Somebody mends that, and resumes the run.
  - {node: stranded, type: pause, next: refund}

  - {node: paid, type: end}
  - {node: declined, type: end, fails: true}
  - {node: refunded, type: end, fails: true}
