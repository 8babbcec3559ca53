use super::*;
use crate::{
    expr::{Condition, Pattern, find},
    model::Value,
};

fn compare(key: &str, operator: &str, value: Value) -> Condition {
    Condition::Compare { key: key.into(), operator: operator.parse().unwrap(), value }
}

fn guard(key: &str, pattern: &str) -> Condition {
    Condition::Match { key: key.into(), pattern: Pattern::parse(pattern).unwrap() }
}

#[test]
fn comparisons_and_guards() {
    let cases = [
        (compare("n", "==", json!(2.0)), true),
        (compare("n", "==", json!("2")), false),
        (compare("n", "!=", json!("2")), true),
        (compare("zip", "!=", json!(1)), false),
        (compare("nothing", "==", json!(null)), true),
        (compare("big", "==", json!(9007199254740992.0)), false),
        (compare("lines.1", "==", json!({"cost": 1, "sku": "a"})), true),
        (compare("user.tags.0", "in", json!(["z", "a"])), true),
        (compare("n", "in", json!(["2"])), false),
        (compare("text", ">", json!(3)), true),
        (compare("text", "<", json!("10")), true),
        (compare("price", ">=", json!("9.5")), true),
        (compare("top", ">", json!("18446744073709551614")), true),
        (compare("n", "<=", json!(1.5)), false),
        (compare("name", ">", json!("A")), false),
        (compare("n", "<", json!("inf")), false),
        (compare("yes", ">=", json!(0)), false),
        (guard("type", "A,B"), true),
        (guard("n", "2"), true),
        (guard("one", "1"), true),
        (guard("yes", "true"), true),
        (guard("nothing", "*"), false),
        (guard("zip", "NOT:a"), false),
    ];
    table(cases, |(condition, holds)| {
        (condition.holds(&scope()) != Ok(holds)).then(|| condition.explain(&scope()))
    });
}

#[test]
fn a_reason_shows_the_values_seen() {
    let expression = Expression::compile("${ n > 5 && n < user.age || zip }", Dialect::Cel).unwrap();
    for (condition, reason) in [
        (compare("name", "in", json!(["Bo"])), r#"name in ["Bo"] (name is "Ada")"#),
        (compare("zip", ">", json!(1)), "zip > 1 (zip was not found)"),
        (guard("type", "NOT:A"), r#"type matches NOT:A (type is "A")"#),
        (
            Condition::Expression(expression),
            "n > 5 && n < user.age || zip (n is 2, user.age is 36, zip was not found)",
        ),
    ] {
        assert_eq!(condition.explain(&scope()), reason);
    }
}

#[test]
fn a_whole_name_comes_before_a_path() {
    let scope = TestScope::new(json!({"a.b": 1, "a": {"b": 2, "c": [3]}}));
    let found = ["a.b", "a.c.0", "a.c.1", "a.b.c"].map(|key| find(&scope, key));
    assert_eq!(found, [Some(&json!(1)), Some(&json!(3)), None, None]);
}
