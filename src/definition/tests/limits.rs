use super::*;

fn pipeline(count: usize, task: impl Fn(usize) -> String) -> String {
    let tasks: String =
        (0..count).map(|index| format!("- {{task: t{index}, name: A, {}}}\n", task(index))).collect();
    format!("name: p\npipeline:\n{tasks}")
}

fn only_message(source: &str) -> String {
    let mut found = faults(source);
    assert_eq!(found.len(), 1, "{found:#?}");
    found.remove(0).message
}

#[test]
fn the_longest_chain_may_share_an_anchor_and_name_far_ancestors() {
    let source = pipeline(20_000, |index| match index {
        0 => "config: &shared {timeout: 5s, retry: {attempts: 3, on: [a, b]}, params: {region: north}}"
            .to_owned(),
        _ => format!("config: *shared, depends: t{}, when: tasks.t{}.output.ok", index - 1, index / 2),
    });
    let plan = plan(&source);
    assert_eq!((plan.steps.len(), step(&plan, "t19999").retry.attempts), (20_001, 3));
}

#[test]
fn ancestry_is_exact_across_sweeps() {
    // Two chains, of the even and of the odd tasks.
    let source = pipeline(600, |index| match index {
        0 | 1 => String::new(),
        500 => "depends: t498, when: tasks.t299.output.ok".to_owned(),
        _ => {
            format!("depends: t{0}, when: tasks.t{0}.output.ok && tasks.t{1}.output.ok", index - 2, index % 2)
        }
    });
    assert!(only_message(&source).contains("`t299` is not an ancestor of `t500`"));
}

#[test]
fn a_long_cycle_is_named_in_full() {
    let message = only_message(&pipeline(5_000, |index| format!("depends: t{}", (index + 1) % 5_000)));
    assert_eq!(message.matches(" -> ").count(), 5_000);
}

#[test]
fn only_the_first_hundred_faults_are_reported() {
    let found = faults(&pipeline(3_000, |index| format!("depends: x{index}")));
    assert_eq!((found.len(), found[0].line, found[99].line), (100, 3, 102));
}

#[test]
fn tasks_are_counted_across_definitions_in_place() {
    let limits = Limits { tasks: 3, ..Limits::default() };
    let source = |children| {
        format!(
            "name: p\npipeline: [{{task: a, name: SubPipeline, params: {{Pipeline: {{children: [{children}]}}}}}}]"
        )
    };
    assert!(compile(&source("{component: A, compensate: U}, ".repeat(2)), &limits).is_ok());
    let message = |children| compile(&source(children), &limits).unwrap_err().remove(0).message;
    assert_eq!(message("{component: A}, ".repeat(4)), "the definition has 5 tasks; the limit is 3");
    assert!(message("{}, ".repeat(20)).ends_with("the limit is 15"));
}

#[test]
fn an_alias_bomb_is_refused_without_being_expanded() {
    let levels: String =
        (1..40).map(|level| format!("  l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1)).collect();
    assert!(only_message(&format!("name: p\nchildren: []\nenv:\n  l0: &l0 x\n{levels}")).contains("aliases"));
}

#[test]
fn nesting_is_accepted_up_to_its_limit_and_no_further() {
    let wrap = |open: &str, core: &str, close: &str, levels| {
        format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
    };
    let value =
        |levels: usize| format!("{{component: A, params: {{v: {}}}}}", wrap("[", "1", "]", levels - 1));
    let rule = |levels: usize, core: &str| {
        format!("{{name: r, children: [{}]}}", wrap("{children: [", core, "]}", levels - 1))
    };
    let long = |levels: usize| {
        let inner = wrap("type: complex, complex: [{", "type: literal, literal: 1", "}]", levels - 1);
        format!("{{name: r, component: A, params: [{{name: v, {inner}}}]}}")
    };
    let nested = |levels| {
        wrap("{name: p, component: SubPipeline, params: {Pipeline: ", "{children: []}", "}}", levels)
    };

    for source in [rule(128, &value(64)), long(64), nested(16)] {
        plan(&source);
    }
    for (source, words) in [
        (rule(1, &value(65)), "65 levels deep; the limit is 64"),
        (long(65), "65 levels deep; the limit is 64"),
        (rule(129, "{}"), "129 deep here; the limit is 128"),
        (nested(17), "17 deep; the limit is 16"),
        (rule(1, &value(50_000)), "limit"),
        (format!("{{\"env\": {}}}", wrap("[", "", "]", 50_000)), "limit of 512"),
    ] {
        let message = only_message(&source);
        assert!(message.contains(words), "{message}");
    }
}
