name: tick
description: Is started by schedules, and not by callers.
pipeline:
  - task: fetch
    name: Step
    params: {saw: []}
  - task: store
    name: Hook
    depends: fetch
    params: {saw: ["${ tasks.fetch.output.mark }"]}
