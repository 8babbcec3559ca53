use super::*;
use crate::expr::{Param, Params, testing::on_a_small_stack};

fn large() -> TestScope {
    let items: Vec<_> = (0..100_000).collect();
    TestScope::new(json!({"items": items, "text": "A".repeat(1 << 20), "a": 1, "pattern": "^A"}))
}

/// `start` doubled forty times by `double`, in which `v` is the value so far.
fn doubled(start: &str, double: &str, end: &str) -> String {
    format!("cel.bind(v, {start}, {}{end}{})", format!("cel.bind(v, {double}, ").repeat(40), ")".repeat(40))
}

#[test]
fn deep_or_long_sources_are_refused() {
    on_a_small_stack(|| {
        let shapes = [
            ("(", "a", ")"),
            ("[", "a", "]"),
            ("{1:", "a", "}"),
            ("a+", "a", ""),
            ("a?a:", "a", ""),
            ("!(", "a", ")"),
            ("not ", "a", ""),
            ("", "a", ".trim()"),
            ("", "(a+a)", ".b"),
            ("", "a", "[a]"),
            ("", "a", ".map(a,a)"),
        ];
        for (before, middle, after) in shapes {
            for count in [499, 999, 20_000] {
                let source = format!("{}{middle}{}", before.repeat(count), after.repeat(count));
                let compiled = Expression::compile(&source, Dialect::Rule);
                // The parser drops brackets that say nothing.
                assert!(compiled.is_err() || (before == "(" && count < 1000), "{count} of {before}{after}");
            }
        }
    });
}

#[test]
fn the_deepest_expressions_that_compile_also_run() {
    on_a_small_stack(|| {
        let scope = TestScope::new(json!({"a": 1}));
        for (source, expected) in [
            (format!("{}a", "a+".repeat(250)), json!(251)),
            (format!("{}a", "a==0?0:".repeat(250)), json!(1)),
            (format!("[a]{}", ".map(a,a+1)".repeat(200)), json!([201])),
            (format!("{}a{}", "[a].map(a,".repeat(60), ")[0]".repeat(60)), json!(1)),
            (format!("{}true", "a==0||".repeat(400)), json!(true)),
            (format!("a in [{}1]", "0,".repeat(10_000)), json!(true)),
        ] {
            assert_eq!(Expression::compile(&source, Dialect::Cel).unwrap().evaluate(&scope), Ok(expected));
        }
    });
}

#[test]
fn a_hundred_thousand_items_are_within_the_budget() {
    let scope = large();
    for (source, expected) in [
        ("items.map(x, {'id': x, 'twice': x * 2})[99999].twice", 199_998),
        ("size(items.filter(i, items[i] == size(items) - 1 && has(vars.text)))", 1),
        ("size(items.filter(x, string(x).matches(pattern)))", 0),
        ("size((items + items).distinct().sortBy(x, -x))", 100_000),
    ] {
        assert_eq!(Expression::compile(source, Dialect::Cel).unwrap().evaluate(&scope), Ok(json!(expected)));
    }
}

#[test]
fn runaway_work_and_memory_meet_a_limit() {
    let sources = [
        "items.map(x, items.exists(y, y == 0))".to_owned(),
        format!("items.all(x, {}true) || true", "x < 0 || ".repeat(100)),
        "items.map(x, text)".to_owned(),
        "items.map(x, items)".to_owned(),
        "items.all(x, text.contains('A'))".to_owned(),
        "text.replace('A', text)".to_owned(),
        "items.join(text)".to_owned(),
        "regex.replace(text, 'A', text)".to_owned(),
        "text.indexOf(text.substring(500000) + 'B')".to_owned(),
        "lists.range(1000000000000)".to_owned(),
        "'%s'.format([items.map(x, items)])".to_owned(),
        doubled("'ab'", "v + v", "size(v)"),
        doubled("[text]", "v + v", "size(v)"),
        doubled("[text]", "[v, v]", "v"),
        doubled("[text]", "[v, v]", "v == v"),
        doubled("[text]", "[v, v]", "size(v.flatten(50))"),
        doubled("1", "[[[[v]]]]", "v"),
    ];
    on_a_small_stack(|| {
        let scope = large();
        table(sources, |source| {
            let failure = Expression::compile(&source, Dialect::Cel).unwrap().evaluate(&scope).err();
            failure.is_none_or(|failure| failure.code != "limit_exceeded").then_some(source)
        });
        assert_eq!(Expression::compile("a + 1", Dialect::Cel).unwrap().evaluate(&scope), Ok(json!(2)));
    });
}

#[test]
fn parameters_share_one_budget() {
    let copies = Param::List(vec![Param::from_text("${ text }").unwrap(); 100]);
    let failure = Params::new(vec![("copies".into(), copies)]).render(&large()).unwrap_err();
    assert_eq!(
        failure.to_string(),
        "limit_exceeded: `text` is past a limit: its result is larger than 64 MiB"
    );
}
