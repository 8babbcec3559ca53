definition: ../approval.yaml
cases:
  - name: passes a small expense at once
    input: {amount: 500}
    expect:
      result: {decision: approved}
      tasks: {manager: omitted}

  - name: takes the manager's answer up to the last minute
    input: {amount: 1800}
    steps:
      - advance: 47h59m
      - resume: {data: {approved: false}}
    expect:
      result: {decision: rejected}

  - name: needs a clear answer
    input: {amount: 1800}
    steps:
      - resume: {data: {approved: maybe}}
        refused: invalid_input
      - resume: {data: {approved: true}}
    expect:
      result: {decision: approved}

  - name: expires after 48 hours
    input: {amount: 1800}
    steps:
      - advance: 48h
    expect:
      status: success
      result: {decision: expired}
