//! `SubPipeline` and `Loop`.

use super::case::{Case, case};

fn sub(options: &str, inner: &str) -> Case {
    case(&format!(
        "
        env: {{a: outer, b: outer}}
        pipeline:
          - {{task: sub, name: SubPipeline, {options}
             params: {{Pipeline: inner, InputData: {{given: '${{ n }}'}}}}}}"
    ))
    .input("{n: 1}")
    .publish("inner", inner)
}

/// A loop whose pass calls `Work` with its input.
fn looping(options: &str, params: &str) -> Case {
    case(&format!(
        "
        result: [Results, Errors]
        pipeline: [{{task: each, name: Loop, {options} params: {{{params}, Pipeline: pass}}}}]"
    ))
    .publish("pass", "result: [n]\npipeline: [{task: work, name: Work, params: {input: '${ input }'}}]")
}

#[test]
fn a_nested_pipeline_has_its_own_workbench_input_and_paths() {
    sub(
        "",
        "env: {b: inner}\nresult: [seen]\nlisteners: [{name: Ear}]
pipeline: [{task: a, name: Set, params: {seen: '${ [input, vars, env] }'}}, {task: b, name: B}]",
    )
    .start()
    .has("tasks.sub.output", "{Result: {seen: [{given: 1}, {given: 1}, {a: outer, b: inner}]}}")
    .has("data", "{n: 1}")
    .called("B")
    .sent("B", "task", "[sub.b]");
}

#[test]
fn a_nested_block_blocks_the_outer_task_and_a_failure_fails_it() {
    sub("", "pipeline: [{task: a, name: A, params: {by: '${ has(vars.by) }'}}]")
        .on("A", "block | fail x")
        .start()
        .tasks("sub=blocked")
        .waits("sub.a=resume")
        .ask("resume {task: sub.a, data: {by: Ada}}")
        .is("failure x sub")
        .sent("A", "params.by", "[false, true]")
        .has("data", "{n: 1}");
}

#[test]
fn a_nested_timeout_schema_and_finally_apply() {
    sub("", "timeout: 1s\npipeline: [{task: a, name: Pause}]\nfinally: [{task: z, name: Z}]")
        .start()
        .after("1s")
        .is("failure run_timeout sub")
        .called("Z");
    sub("", "input: {required: [other]}\npipeline: [{task: a, name: A}]")
        .start()
        .is("failure invalid_input sub")
        .called("");
    sub("timeout: 1s,", "pipeline: [{task: a, name: A}]")
        .on("A", "silent")
        .start()
        .after("1s")
        .is("failure timeout sub")
        .stopped("sub.a");
}

#[test]
fn an_abort_fails_only_its_own_pipeline() {
    sub("always_pass: true,", "pipeline: [{task: a, name: TestNode, abort_if_error: true}]")
        .start()
        .is("success")
        .tasks("sub=failure");
}

#[test]
fn the_retry_of_a_sub_pipeline_starts_afresh_under_the_same_keys() {
    sub(
        "retry: 2,",
        "pipeline: [{task: a, name: A, params: {vars: '${ vars }'}}, {task: b, name: B, depends: a}]",
    )
    .on("A", "{status: success, set: {left: 1}}")
    .on("B", "fail x | ok")
    .start()
    .after("2s")
    .is("success")
    .called("A B A B")
    .keys("A", "aa")
    .keys("B", "aa")
    .sent("A", "params.vars", "[{given: 1}, {given: 1}]");
}

#[test]
fn the_child_of_a_cancelled_parent_does_not_retry_on() {
    sub("retry: 5,", "pipeline: [{task: a, name: A, retry: 5}]")
        .on("A", "fail x")
        .start()
        .ask("cancel")
        .after("1h")
        .is("cancelled")
        .called("A")
        .tasks("sub=cancelled sub.a=cancelled");
}

#[test]
fn an_empty_loop_ends() {
    looping("", "Items: []").start().has("result", "{Results: [], Errors: []}");
}

#[test]
fn results_are_in_item_order_and_each_pass_has_its_own_key() {
    looping("", "Items: [a, b, c], Concurrency: 2, ItemKey: item, InputData: {k: 0}")
        .on("Work", "in 3s: ok {n: 1} | in 1s: ok {n: 2} | ok {n: 3}")
        .start()
        .waits("each[0].work=outcome each[1].work=outcome")
        .after("3s")
        .has("result.Results", "[{n: 1}, {n: 2}, {n: 3}]")
        .keys("Work", "abc")
        .sent(
            "Work",
            "params.input",
            "[{k: 0, item: a, loop_index: 0}, {k: 0, item: b, loop_index: 1},
              {k: 0, item: c, loop_index: 2}]",
        );
}

#[test]
fn a_blocked_pass_counts_against_concurrency() {
    looping("", "Items: [a, b]")
        .on("Work", "block | ok")
        .start()
        .is("blocked")
        .called("Work")
        .ask("resume {task: 'each[0].work'}")
        .is("success");
}

#[test]
fn a_failed_pass_breaks_the_loop_or_gives_null() {
    looping("", "Items: [a, b, c], Concurrency: 2")
        .on("Work", "fail x | in 1s: ok")
        .start()
        .is("running")
        .after("1s")
        .is("failure x each")
        .called("Work Work");
    looping("", "Items: [a, b], BreakOnError: false")
        .on("Work", "fail x | ok {n: 2}")
        .start()
        .has("result", "{Results: [null, {n: 2}], Errors: [{index: 0, code: x, message: no}]}");
}

#[test]
fn a_retried_loop_keeps_what_succeeded_and_forgets_its_old_failure() {
    for (options, request) in
        [("retry: 2,", None), ("retry: {then: block},", Some("resume")), ("", Some("retry"))]
    {
        let trial = looping(options, "Items: [a, b, c]")
            .on("Work", "ok {n: 1} | fail x | ok {n: 2}")
            .start()
            .after("2s");
        request
            .into_iter()
            .fold(trial, |trial, request| trial.ask(request))
            .has("result", "{Results: [{n: 1}, {n: 2}, {n: 2}], Errors: []}")
            .keys("Work", "abbc");
    }
}

#[test]
fn until_lays_each_result_over_the_next_input() {
    looping("", "Until: n == null, InputData: {n: 0, k: 0}")
        .on("Work", "ok {n: 1} | ok {n: 2} | ok")
        .start()
        .has("result.Results", "[{n: 1}, {n: 2}, {n: null}]")
        .sent(
            "Work",
            "params.input",
            "[{n: 0, k: 0, loop_index: 0}, {n: 1, k: 0, loop_index: 1}, {n: 2, k: 0, loop_index: 2}]",
        );
}

#[test]
fn keep_last_holds_only_the_last_result() {
    looping("", "Until: n == 2, Keep: last")
        .on("Work", "ok {n: 1} | ok {n: 2}")
        .start()
        .has("result.Results", "[{n: 2}]");
    looping("", "Items: [a, b], Concurrency: 2, Keep: last")
        .on("Work", "in 1s: ok {n: 1} | ok {n: 2}")
        .start()
        .after("1s")
        .has("result.Results", "[{n: 2}]");
}

#[test]
fn max_loop_bounds_items_and_passes() {
    looping("retry: 2,", "Items: '${ [1, 2, 3] }', MaxLoop: 2")
        .start()
        .is("failure limit_exceeded each")
        .called("");
    looping("", "Until: n == 1, MaxLoop: 2").start().is("failure limit_exceeded each").called("Work Work");
    looping("", "Until: n == 1, MaxLoop: 2").on("Work", "ok | ok {n: 1}").start().is("success");
    let trial = looping("", "Until: n == 1")
        .with(|setup| setup.world.audit = None)
        .start()
        .is("failure limit_exceeded each");
    assert_eq!(trial.sandbox.calls().len(), 1000);
}

#[test]
fn nested_loops_keep_their_passes_apart() {
    case(
        "
        result: [Results]
        pipeline:
          - task: rows
            name: Loop
            params:
              Items: [[1, 2], [3]]
              Concurrency: 2
              Pipeline:
                result: [Results]
                pipeline:
                  - task: cells
                    name: Loop
                    params:
                      Items: '${ loop_item }'
                      Concurrency: 2
                      Pipeline: {result: [loop_item], pipeline: [{task: a, name: A}]}",
    )
    .on_task("rows[0].cells[0].a", "in 1s: ok")
    .start()
    .waits("rows[0].cells[0].a=outcome")
    .after("1s")
    .keys("A", "abc")
    .has("result.Results", "[{Results: [{loop_item: 1}, {loop_item: 2}]}, {Results: [{loop_item: 3}]}]");
}

#[test]
fn rules_and_flows_nest() {
    sub("", "component: A\nresult: [given]").start().has("tasks.sub.output.Result", "{given: 1}");
    sub("", "flow: [{node: a, type: start, next: z}, {node: z, type: end, fails: true}]")
        .start()
        .is("failure z sub @z");
}

#[test]
fn a_nested_pipeline_keeps_to_its_own_concurrency() {
    sub("", "concurrency: 1\npipeline: [{task: a, name: A}, {task: b, name: B}]")
        .on("A", "silent")
        .start()
        .waits("sub.a=outcome sub.b=slot");
}

#[test]
fn a_resume_with_a_path_touches_one_pass_or_all_below_a_task() {
    looping("", "Items: [a, b, c], Concurrency: 3, IndexKey: i")
        .on("Work", "block | block | block | ok")
        .start()
        .ask("resume {task: 'each[1].work'}")
        .waits("each[0].work=resume each[2].work=resume")
        .ask("resume {task: each}")
        .is("success")
        .sent("Work", "params.input.i", "[0, 1, 2, 1, 0, 2]");
}

#[test]
fn each_pass_may_be_a_state_machine() {
    case("pipeline: [{task: each, name: Loop, params: {Items: [1, 2], Pipeline: door}}]")
        .publish(
            "door",
            "begin: shut\nend: open\nstateMachine: {shut: [{event: push, end: open, component: A}]}",
        )
        .start()
        .ask("event push")
        .is("blocked @shut")
        .ask("event push")
        .is("success @open")
        .sent("A", "task", "['each[0].A', 'each[1].A']");
}

#[test]
fn a_cursor_that_a_pass_did_not_produce_is_null_in_a_result_map_too() {
    case(
        "
        pipeline:
          - task: pages
            name: Loop
            params:
              Until: next == null
              InputData: {page: 0}
              Pipeline: {result: {next: '${ next }', page: '${ page + 1 }'}, pipeline: [{task: a, name: A}]}",
    )
    .on("A", "ok {next: 7} | ok")
    .start()
    .has("tasks.pages.output.Results", "[{next: 7, page: 1}, {next: null, page: 2}]");
}

#[test]
fn tasks_are_listed_as_they_began_and_then_all_that_have_not() {
    let trial = case(
        "
        pipeline:
          - {task: a, name: Fail, params: {Code: x}}
          - {task: either, name: '@any', depends: [a, c]}
          - {task: n, name: '@not', depends: a}
          - {task: c, name: Set, depends: n}
          - task: s
            name: SubPipeline
            depends: either
            params: {Pipeline: {pipeline: [{task: g, name: Pause}, {task: h, name: Set, depends: g}]}}
          - {task: z, name: Set, depends: s}",
    )
    .start();
    let tasks: Vec<_> = trial.sandbox.run().tasks(0).collect();
    let paths: Vec<_> = tasks.iter().map(|(_, task)| task.path.as_str()).collect();
    assert_eq!(paths, ["a", "n", "c", "either", "s", "s.g", "z", "s.h"]);
    for (index, (position, _)) in tasks.iter().enumerate() {
        assert!(trial.sandbox.run().tasks(*position).eq(tasks[index..].iter().cloned()));
    }
}

#[test]
fn a_result_map_keeps_what_a_pass_did_not_give_unless_the_loop_waits_for_it_to_run_out() {
    let paging = |until: &str, result: &str| {
        looping("", &format!("Until: \"{until}\", InputData: {{next: 1, plan: gold}}"))
            .publish("pass", &format!("result: {result}\npipeline: [{{task: work, name: Work}}]"))
            .on("Work", "ok {next: 2} | ok")
            .start()
    };
    let map = "{next: '${ next }', plan: '${ plan }'}";
    paging("plan != null && loop_index >= 1", map)
        .has("result.Results", "[{next: 2, plan: gold}, {next: 2, plan: gold}]");
    for until in
        ["next == null", "next in [null, '']", "vars.?next.orValue(null) == null", "type(next) != int"]
    {
        paging(until, map).has("result.Results", "[{next: 2, plan: gold}, {next: null, plan: gold}]");
        paging(until, "[next]").has("result.Results", "[{next: 2}, {next: null}]");
    }
}
