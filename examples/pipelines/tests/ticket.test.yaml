definition: ../ticket.yaml
cases:
  - name: closes a week after it is solved
    steps:
      - send: {event: assign, data: {agent: night-shift}}
      - send: comment
      - send: solve
      - advance: 6d
      - expect: {state: solved}
      - advance: 1d
    expect:
      state: closed
      result: {agent: night-shift}

  - name: escalates when nobody takes it
    steps:
      - advance: 4h
    expect:
      state: overdue
      data: {priority: high}

  - name: cannot be solved before it has an agent
    steps:
      - {send: solve, refused: event_not_allowed}
      - {send: assign, refused: event_not_allowed}
    expect: {status: blocked, state: new}
