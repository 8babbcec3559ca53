use std::collections::BTreeMap;

use super::*;
use crate::definition::{LinkError, Program};

/// A definition that nests each of these, by name or in place.
fn nesting(name: &str, nested: &[&str]) -> String {
    let node = |nested| format!("{{component: SubPipeline, params: {{Pipeline: {nested}}}}}, ");
    format!("{{name: {name}, children: [{}]}}", nested.iter().map(node).collect::<String>())
}

/// Each published definition has its place in the list as its version.
fn link(root: &str, published: &[String]) -> Result<Program, LinkError> {
    let plans: Vec<_> = (1..).zip(published.iter().map(|source| plan(source))).collect();
    Program::link(plan(root), 9, &|name| plans.iter().find(|(_, plan)| plan.name == name).cloned(), 3)
}

#[test]
fn every_name_at_any_depth_is_pinned() {
    let published =
        [nesting("a", &["b"]), "{name: b, children: [], finally: [{task: z, name: Z}]}".to_owned()];
    let program = link(&nesting("root", &["b", &nesting("root", &["a"])]), &published).unwrap();
    assert_eq!(program.pins.nested, BTreeMap::from([("a".into(), 1), ("b".into(), 2)]));
    assert_eq!((&*program.pins.pipeline, program.pins.version, program.has_finally()), ("root", 9, true));
    assert_eq!(program.resolve(step(&program.plan, "SubPipeline").body.nested().unwrap()).name, "b");
    assert!(!link(&nesting("root", &[]), &[]).unwrap().has_finally());
}

#[test]
fn a_refusal_names_the_way_to_its_cause() {
    let published = [
        nesting("back", &["root"]),
        nesting("broken", &["gone"]),
        "{name: locked, lock: k, children: []}".to_owned(),
        nesting("one", &["two"]),
        nesting("two", &["three"]),
        nesting("three", &[]),
    ];
    for (nested, through, words) in [
        (&["root"][..], "root", "cycle: root -> root"),
        (&["one", "back"], "back", "cycle: root -> back -> root"),
        (&["broken"], "broken", "`gone`: it is not published (root -> broken -> gone)"),
        (&["locked"], "locked", "has a `lock`"),
        (&["one", &nesting("x", &["one"])], "one", "nest 4 deep"),
    ] {
        let error = link(&nesting("root", nested), &published).unwrap_err();
        assert!(error.message.contains(words), "{error}");
        assert_eq!(error.through.as_deref(), Some(through));
    }
}

fn moved(from: &str, to: &str) -> Result<(), String> {
    let program = |body| link(&format!("name: p\n{body}"), &[]).unwrap();
    program(from).same_shape(&program(to))
}

#[test]
fn a_run_may_move_to_the_same_tasks_and_edges() {
    let old = "pipeline: [{task: a, name: A}, {task: b, name: B, depends: a}]";
    let mended = "pipeline: [{task: b, name: Set, depends: a, retry: 2}, {task: a, name: A, compensate: U}]";
    assert_eq!(moved(old, mended), Ok(()));
    for (from, to, difference) in [
        (mended, old, "`a:undo` is not in the new version"),
        (old, "pipeline: [{task: a, name: A}]", "`b` is not in the new version"),
        ("pipeline: [{task: a, name: A}]", old, "`b` is only in the new version"),
        (old, &old.replace(", depends: a", ""), "`b` depends on `a` in only one of the versions"),
        (
            old,
            &old.replace("B,", "SubPipeline, params: {Pipeline: {children: []}},"),
            "`b` nests differently",
        ),
        (
            "children: [{component: A}, {component: B}]",
            "children: [{component: B}, {component: A}]",
            "`A` stands in another place",
        ),
    ] {
        assert_eq!(moved(from, to), Err(difference.to_owned()));
    }
}

#[test]
fn states_and_nested_plans_are_compared_by_name() {
    let (a, b) = ("a: [{event: e, end: b, component: A}]", "b: [{event: e, end: z, component: B}]");
    let machine = |first, second, end| format!("begin: a\nend: {end}\nstateMachine: {{{first}, {second}}}");
    assert_eq!(moved(&machine(a, b, "z"), &machine(b, a, "z")), Ok(()));
    assert_eq!(
        moved(&machine(a, b, "z"), &machine(a, b, "z,y")).unwrap_err(),
        "a state machine differs in the state `y`"
    );
    let sub = |task| {
        format!("pipeline: [{{task: s, name: SubPipeline, params: {{Pipeline: {{component: {task}}}}}}}]")
    };
    assert_eq!(moved(&sub("A"), &sub("B")).unwrap_err(), "`s.A` is not in the new version");
}
