use super::*;
use crate::expr::{Schema, testing::map};

#[test]
fn a_misfit_names_each_place_and_cause() {
    let schema = Schema::compile(&json!({
        "required": ["amount"],
        "properties": {"lines": {"items": {"$ref": "#/$defs/line"}}},
        "$defs": {"line": {"type": "integer"}},
    }))
    .unwrap();
    assert_eq!(schema.check(&map(json!({"amount": 1, "lines": [1]}))), Ok(()));
    let message = schema.check(&map(json!({"lines": [1, "two"]}))).unwrap_err();
    assert!(message.contains(r#""amount" is a required property"#), "{message}");
    assert!(message.contains(r#"at /lines/1: "two" is not of type "integer""#), "{message}");

    let message = schema.check(&map(json!({"lines": vec!["x".repeat(10_000); 100]}))).unwrap_err();
    assert!(message.ends_with("and more") && message.len() < 5000, "{message}");
}

#[test]
fn a_reference_outside_the_schema_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("schema.json");
    std::fs::write(&file, "{}").unwrap();
    for target in [format!("file://{}", file.display()), "https://schemas.invalid/order.json".to_owned()] {
        assert!(Schema::compile(&json!({"$ref": target})).unwrap_err().contains(&target));
    }
}

#[test]
fn a_schema_that_is_not_one_is_refused() {
    assert!(
        Schema::compile(&json!({"type": "text"}))
            .unwrap_err()
            .starts_with("the schema is not valid: at /type")
    );
}

#[test]
fn a_schema_that_refers_only_to_itself_ends() {
    let schema = Schema::compile(&json!({"allOf": [{"$ref": "#"}], "required": ["a"]})).unwrap();
    assert_eq!(schema.check(&map(json!({"a": 1}))), Ok(()));
    assert!(schema.check(&map(json!({}))).is_err());
}
