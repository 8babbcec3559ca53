definition: ../transfer.yaml
mocks:
  bank/Withdraw: &booked {output: {result: booked}}
  bank/Deposit: *booked
cases:
  - name: pays the payee
    input: &rent {payer: a1, payee: a2, cents: 2500}
    expect:
      state: paid
      calls:
        - {task: withdraw, params: {account: a1, cents: 2500}}
        - {task: deposit, params: {account: a2, cents: 2500}}

  - name: deposits nothing when the payer is short
    input: *rent
    mocks:
      withdraw: &declined {output: {result: declined}}
    expect: {error: declined, calls: [withdraw]}

  - name: asks again until a pending or failing bank books it
    input: *rent
    mocks:
      deposit: [{output: {result: pending}}, {error: down}, {error: down}, *booked]
    steps:
      - advance: 5s
    expect: {state: paid, calls: [withdraw, deposit, deposit, deposit, deposit]}

  - name: gives the money back, with an operator's help if it must
    input: *rent
    mocks:
      deposit: *declined
      refund: [*declined, *booked]
    steps:
      - expect: {status: blocked, state: stranded}
      - resume: {}
    expect:
      error: refunded
      calls: [withdraw, deposit, refund, {task: refund, params: {account: a1, cents: 2500}}]
