# demo/Echo stands for two scoring services, and so gives the scores that are written here.
#   weir start antispam --input '{"text": "See you at noon"}' --wait
name: antispam
description: Judges a message by a word list, then by a model, with a second model and a person to fall back on.
input:
  type: object
  required: [text]
  properties:
    text: {type: string}
result: [verdict]
pipeline:
  - task: words
    name: RegExp
    params: {Expr: "(?i)free money|miracle cure", Content: "${ text }"}

  - task: listed
    name: Set
    depends: {task: words, condition: Match}
    params: {verdict: spam}

  - task: model
    name: demo/Echo
    depends: {task: words, condition: "!Match"}
    params: {text: "${ text }", score: 0.1}
    timeout: 300ms
    queue_timeout: 1s

  # A @not also passes when its task was omitted, so these two look at why.
  - {task: no_model, name: "@not", depends: model}

  - task: backup
    name: demo/Echo
    depends: no_model
    when: tasks.model.status == "failure"
    params: {text: "${ text }", score: 0.2}
    timeout: 2s
    queue_timeout: 1s

  - {task: no_backup, name: "@not", depends: backup}

  - task: unscored
    name: Set
    depends: no_backup
    when: tasks.backup.status == "failure"
    params: {verdict: review}

  - {task: either, name: "@any", depends: [model, backup]}

  - task: scored
    name: Set
    depends: either
    params:
      verdict: "${ score >= 0.8 ? 'spam' : 'clean' }"
