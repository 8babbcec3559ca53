definition: ../echo.yaml
cases:
  - name: returns what the worker says
    input: {text: ping}
    mocks: {demo/Echo: echo}
    expect:
      result: {text: ping}
      calls: [{task: shout, params: {text: ping}}]

  - name: gives up on a worker that never answers
    mocks: {demo/Echo: silent}
    expect:
      status: failure
      tasks:
        shout: {attempts: 3, error: timeout}
