//! What the benchmarks run. Each is named `bench`, and its result shows that every step ran.

pub const CHAIN_RESULT: &str = r#""result":{"n":3}"#;

/// The body of a start, with more fields if `rest` has any.
pub fn start(rest: &str) -> String {
    format!(r#"{{"pipeline":"bench"{rest}}}"#)
}

/// Three tasks in a row. `header` has more top-level keys, and `params` more parameters.
pub fn chain(component: &str, header: &str, params: &str) -> String {
    format!(
        "name: bench\nresult: [n]\n{header}\npipeline:
  - {{task: a, name: {component}, params: {{n: 1, {params}}}}}
  - {{task: b, name: {component}, params: {{n: '${{ n + 1 }}', {params}}}, depends: a}}
  - {{task: c, name: {component}, params: {{n: '${{ n + 1 }}', {params}}}, depends: b}}"
    )
}

pub fn plain() -> String {
    chain("demo/Echo", "", "")
}

pub const RULE: &str = "
name: bench
result: {n: '${ tasks.c.output.n }'}
children:
  - name: a
    component: demo/Echo
    params: {n: 1}
    children:
      - name: b
        component: demo/Echo
        condition: n == 1
        params: {n: '${ n + 1 }'}
        children: [{name: c, component: demo/Echo, params: {n: '${ n + 1 }'}}]";

pub const FLOW: &str = "
name: bench
result: {n: '${ tasks.c.output.n }'}
flow:
  - {node: a, type: start, processor: demo/Echo, params: {n: 1}, next: b}
  - {node: b, processor: demo/Echo, params: {n: '${ n + 1 }'}, next: [{when: n == 2, to: c}]}
  - {node: c, processor: demo/Echo, params: {n: '${ n + 1 }'}, next: done}
  - {node: done, type: end}";

pub const MACHINE: &str = "
name: bench
begin: new
end: closed
stateMachine:
  new: [{event: next, component: demo/Echo, end: open}]
  open: [{event: next, component: demo/Echo, end: solved}]
  solved: [{event: next, component: demo/Echo, end: closed}]";

/// A chain that stops after its first task.
pub fn paused() -> String {
    plain().replace("depends: a}", "depends: [a, gate]}") + "\n  - {task: gate, name: Pause, depends: a}"
}

/// Blocks, or with `sleep` in its input, sleeps for a day.
pub const PARKING: &str = "
name: bench
pipeline:
  - {task: nap, name: Wait, params: {WaitingTime: 24h}, skip_execution: '!has(input.sleep)'}
  - {task: gate, name: Pause, depends: nap}";

/// One task, then `width` at once, then one.
pub fn fork(width: usize) -> String {
    let names: Vec<_> = (0..width).map(|index| format!("m{index}")).collect();
    let middle = names.iter().map(|name| {
        format!("  - {{task: {name}, name: demo/Echo, params: {{n: '${{ n + 1 }}'}}, depends: a}}\n")
    });
    format!(
        "name: bench\nconcurrency: 1000\nresult: [n]\npipeline:
  - {{task: a, name: demo/Echo, params: {{n: 1}}}}\n{}  - {{task: z, name: demo/Echo, params: {{n: '${{ n + 1 }}'}}, depends: [{}]}}",
        middle.collect::<String>(),
        names.join(", ")
    )
}

/// A pass for each of the input's `items`.
pub const LOOP: &str = "
name: bench
result: {n: '${ size(Results) == size(input.items) ? 3 : 0 }'}
pipeline:
  - task: each
    name: Loop
    params:
      Items: ${ items }
      Concurrency: 1000
      Pipeline: {result: [n], pipeline: [{task: a, name: demo/Echo, params: {n: '${ loop_item }'}}]}";
