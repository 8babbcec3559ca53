definition: ../hello.yaml
cases:
  - name: greets the world by default
    expect:
      result: {greeting: "Hello, world!", letters: 5}

  - name: counts letters, not bytes
    input: {name: Zoë}
    expect:
      result: {greeting: "Hello, Zoë!", letters: 3}
