//! What a task sees, and what a run gives.

use super::case::{case, yaml};
use crate::model::{Code, Registration};

#[test]
fn names_come_from_edges_then_outputs_then_the_workbench() {
    case(
        "
        env: {app: shop}
        pipeline:
          - {task: a, name: A}
          - {task: b, name: B}
          - {task: d, name: D, depends: c}
          - task: c
            name: C
            params: {seen: '${ [w, x, y, z, input.z, env.app, run.pipeline] }'}
            depends: [{task: a, properties: {w: first}}, {task: b, properties: {w: later}}]",
    )
    .input("{w: 0, x: 0, y: 0, z: 0}")
    .on("A", "ok {w: a, x: a}")
    .on("B", "{status: success, output: {x: b, y: b}, set: {z: set}, unset: [y]}")
    .registered(Registration { name: "D".into(), vars: true, ..Registration::default() })
    .start()
    .sent("C", "params.seen", "[[later, a, b, set, 0, shop, p]]")
    .sent("C", "vars", "[{}]")
    .sent("C", "env", "[{app: shop}]")
    .sent("D", "vars", "[{w: 0, x: 0, z: set}]");
}

#[test]
fn a_failed_or_blocked_attempt_writes_nothing() {
    case("pipeline: [{task: a, name: A, retry: 2}]")
        .on("A", "{status: failure, set: {a: 1}} | {status: blocked, set: {b: 1}} | ok")
        .start()
        .after("2s")
        .ask("resume")
        .is("success")
        .has("data", "{}");
}

#[test]
fn variables_follow_paths_and_data_is_never_evaluated() {
    case(
        "
        pipeline:
          - task: a
            name: A
            params:
              - {name: City, type: variable, variable: user.homes.0}
              - {name: Whole, type: variable, variable: a.b}
              - {name: Gone, type: variable, variable: gone}
              - {name: List, type: complex, complex: [{type: variable, variable: gone}]}
              - {name: Text, type: literal, literal: '${ a }'}",
    )
    .input("{user: {homes: ['${ 1 }']}, a.b: whole, a: {b: path}}")
    .start()
    .sent("A", "params", "[{City: '${ 1 }', Whole: whole, List: [null], Text: '${ a }'}]");
}

#[test]
fn values_survive_a_reload_exactly() {
    let values = r#"{big: 18446744073709551615, low: -9223372036854775808,
        float: 0.30000000000000004, text: "a\0\n😀"}"#;
    case("pipeline: [{task: a, name: Set, params: {copy: '${ input }'}}]")
        .input(values)
        .start()
        .crash()
        .has("data.copy", values);
}

#[test]
fn bad_data_fails_the_task_without_a_retry() {
    for (task, code) in [
        ("name: A, params: {x: '${ gone + 1 }'}", "expression_error"),
        ("name: A, when: text > 3", "expression_error"),
        ("name: A, skip_execution: text", "expression_error"),
        ("name: A, params: [{name: X, type: variable, variable: gone, required: true}]", "missing_variable"),
        ("name: Wait, params: {WaitingTime: '${ text }'}", "invalid_params"),
        (
            "name: Loop, params: {Items: '${ text }', Pipeline: {pipeline: [{task: b, name: B}]}}",
            "invalid_params",
        ),
    ] {
        case(&format!("pipeline: [{{task: a, retry: 3, {task}}}]"))
            .input("{text: '5'}")
            .start()
            .is(&format!("failure {code} a"))
            .called("");
    }
}

#[test]
fn parameters_are_evaluated_at_the_start_and_on_a_resume() {
    case(
        "
        pipeline:
          - {task: a, name: A, retry: {attempts: 2, then: block}, params: {n: '${ n }'}}
          - {task: b, name: B}",
    )
    .input("{n: 1}")
    .on("A", "lost | fail x")
    .on("B", "{status: success, set: {n: 2}}")
    .start()
    .after("2s")
    .ask("resume")
    .sent("A", "params.n", "[1, 1, 1, 2]");
}

#[test]
fn a_condition_sees_its_own_edge_and_source_first_and_waits_for_all_sources() {
    case(
        "
        pipeline:
          - {task: a, name: A}
          - {task: b, name: B}
          - task: c
            name: C
            depends:
              - {task: a, properties: {p: a}, condition: 'p == \"a\" && late'}
              - {task: b, properties: {p: b}, condition: o == 2}",
    )
    .on("A", "ok {o: 1}")
    .on("B", "in 1s: ok {o: 2, late: true}")
    .start()
    .after("1s")
    .tasks("c=success");
}

#[test]
fn an_omitted_task_says_which_value_was_seen() {
    let trial = case(
        "
        pipeline:
          - {task: a, name: A}
          - {task: b, name: B, depends: [{task: a, condition: {key: age, type: '>', value: 18}}]}",
    )
    .on("A", "ok {age: 17}")
    .start()
    .tasks("b=omitted");
    assert!(trial.sandbox.run().view().tasks["b"].reason.as_ref().unwrap().contains("17"));
}

#[test]
fn the_input_cannot_stand_in_for_an_approval() {
    let approval = |condition: &str| {
        case(&format!(
            "
            pipeline:
              - {{task: gate, name: Pause}}
              - {{task: pay, name: Pay, depends: [{{task: gate, condition: {condition}}}]}}"
        ))
        .input("{approved: true}")
        .start()
    };
    approval("{key: approved, type: '==', value: true}").ask("resume").is("success").tasks("pay=omitted");
    approval("approved").ask("resume").is("failure expression_error pay");
    approval("approved")
        .ask("resume {data: {approved: true, n: 1}}")
        .tasks("pay=success")
        .has("data", "{approved: true}");
}

#[test]
fn a_result_reads_last_tasks_then_the_workbench_then_other_tasks() {
    for (result, expected) in [
        ("[w, x, y, nowhere]", "{w: c, x: input, y: b}"),
        (
            "{all: '${ [w, x, y] }', a: '${ [tasks.a.output.y, tasks.e.output, tasks.e.status] }'}",
            "{all: [c, input, b], a: [a, {}, omitted]}",
        ),
    ] {
        case(&format!(
            "
            result: {result}
            pipeline:
              - {{task: a, name: A}}
              - {{task: b, name: B}}
              - {{task: c, name: C, depends: [a, b]}}
              - {{task: d, name: D}}
              - {{task: e, name: E, when: false}}"
        ))
        .input("{w: input, x: input}")
        .on("A", "in 1s: ok {x: a, y: a}")
        .on("B", "ok {y: b}")
        .on("C", "ok {w: c}")
        .on("D", "ok {w: d}")
        .start()
        .after("1s")
        .has("result", expected);
    }
}

#[test]
fn input_that_does_not_fit_the_schema_is_refused() {
    case("input: {required: [n]}\npipeline: [{task: a, name: A}]").never_starts(Code::InvalidInput);
}

#[test]
fn declared_inputs_get_defaults_and_are_required() {
    let greet = |params| {
        let inputs = yaml("[{name: Name, required: true}, {name: Times, default: 1}]");
        case(&format!("pipeline: [{{task: a, name: Greet, params: {params}}}]"))
            .registered(Registration { name: "Greet".into(), inputs, ..Registration::default() })
            .start()
    };
    greet("{Name: Ada}").sent("Greet", "params", "[{Name: Ada, Times: 1}]");
    greet("{}").is("failure invalid_params a").called("");
}

#[test]
fn pure_components_run_inside_the_step() {
    case(
        "
        result: [Result, text]
        pipeline:
          - {task: a, name: Set, params: {n: 2}}
          - {task: b, name: Expression, depends: a, params: {Expr: n * 9.5}}
          - task: c
            name: Template
            depends: a
            params: {Template: 'n={{ n }}', OutputKey: text, Shared: true}
          - {task: d, name: ReShareDataNode, depends: a, params: {Data: {n: m}}}",
    )
    .start()
    .has("result", "{Result: 19, text: n=2}")
    .has("data", "{n: 2, text: n=2, m: 2}");
}

#[test]
fn an_expression_sees_the_run_and_the_errors_of_its_ancestors() {
    let trial = case(
        "
        pipeline:
          - {task: a, name: A, always_pass: true}
          - task: b
            name: Set
            depends: a
            params: {id: '${ run.id }', seen: '${ [run.key, tasks.a.error.code] }'}",
    )
    .with(|setup| setup.origin.key = Some("A-17".to_owned()))
    .on("A", "fail x")
    .start()
    .has("data.seen", "[A-17, x]");
    let id = trial.sandbox.run().id().to_string();
    trial.has("data.id", &id);
}
