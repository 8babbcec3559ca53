# Built-in components only.
#   weir start approval --key trip-9 --input '{"amount": 1800}' --wait
#   weir resume approval/trip-9 --data '{"approved": true}' --wait
name: approval
description: Passes a small expense at once, and gives a manager 48 hours to decide on a large one.
input:
  type: object
  required: [amount]
  properties:
    amount: {type: number}
result: [decision]
pipeline:
  - task: small
    name: Set
    when: amount <= 500
    params: {decision: approved}

  - task: manager
    name: Pause
    when: amount > 500
    timeout: 48h
    params:
      Reason: "${ amount } is over 500"
      Schema: {type: object, required: [approved], properties: {approved: {type: boolean}}}

  - task: decided
    name: Set
    depends: manager
    params:
      decision: "${ approved ? 'approved' : 'rejected' }"

  # A @not handles the timeout, so the run does not fail.
  - task: silence
    name: "@not"
    depends: manager

  - task: expired
    name: Set
    depends: silence
    when: amount > 500
    params: {decision: expired}
