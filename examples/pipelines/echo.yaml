# The smallest use of a worker. `cargo run --example echo_worker -- URL` serves demo/Echo.
#   weir start echo --input '{"text": "anyone there?"}' --wait
name: echo
description: Sends some text to a worker, and returns what comes back.
result: [text]
pipeline:
  - task: shout
    name: demo/Echo
    params:
      text: "${ has(input.text) ? input.text : 'hello' }"
    timeout: 5s
    retry: 3
