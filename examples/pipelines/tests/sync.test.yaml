definition: ../sync.yaml
mocks:
  demo/Echo: echo
cases:
  - name: follows the pages to the last
    expect:
      result: {saved: 6}

  - name: repeats only the page that failed
    mocks:
      pages[*].fetch:
        - output: {records: [a, b, c], next: 2}
        - error: http_503
        - output: {records: [d], next: null}
    expect:
      result: {saved: 4}
      calls:
        - pages[0].fetch
        - pages[0].save
        - pages[1].fetch
        - {task: "pages[1].fetch", attempt: 2}
        - {task: "pages[1].save", params: {rows: [d]}}
