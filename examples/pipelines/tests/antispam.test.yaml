definition: ../antispam.yaml
cases:
  - name: asks no model about a listed phrase
    input: {text: FREE MONEY inside}
    expect:
      result: {verdict: spam}
      calls: []

  - name: trusts the first model when it answers
    input: &plain {text: See you at noon}
    mocks:
      model: {output: {score: 0.3}}
    expect:
      result: {verdict: clean}
      calls: [model]

  - name: asks the backup when the first is too slow
    input: *plain
    mocks:
      model: {output: {score: 0.3}, after: 1s}
      backup: {output: {score: 0.9}}
    expect:
      result: {verdict: spam}
      elapsed: 300ms

  - name: leaves it to a person when both fail
    input: *plain
    mocks:
      demo/Echo: {error: unavailable}
    expect:
      status: success
      result: {verdict: review}
