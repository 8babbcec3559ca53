//! The defaults of an input schema.

use super::case::{Case, case};
use crate::model::Code;

fn with_schema(schema: &str) -> Case {
    case(&format!("input: {schema}\npipeline: [{{task: a, name: Set}}]"))
}

#[test]
fn defaults_fill_what_is_missing_at_any_depth() {
    let schema = "{required: [region], $defs: {line: {properties: {n: {default: 1}}}}, properties: {
        region: {default: north}, note: {default: none}, absent: {properties: {x: {default: 1}}},
        paging: {default: {}, allOf: [{properties: {size: {default: 20}}}]},
        lines: {items: {$ref: '#/$defs/line'}}}}";
    with_schema(schema)
        .input("{note: null, lines: [{}, {n: 3}]}")
        .start()
        .crash()
        .has("input", "{note: null, lines: [{n: 1}, {n: 3}], region: north, paging: {size: 20}}");
}

#[test]
fn a_schema_that_refers_to_itself_is_filled_once() {
    with_schema("{properties: {next: {$ref: '#', default: {}}}}").start().has("input", "{next: {}}");
}

#[test]
fn a_default_that_does_not_fit_refuses_nothing() {
    let schema = "{properties: {name: {type: string, default: null}}}";
    with_schema(schema).start().is("success").has("input", "{}");
    with_schema(schema).input("{name: 1}").never_starts(Code::InvalidInput);
}

#[test]
fn a_default_that_does_not_fit_leaves_the_others_alone() {
    let properties = "{a: {default: 1}, b: {type: string, default: null}}";
    with_schema(&format!("{{required: [a], properties: {properties}}}")).start().has("input", "{a: 1}");
    with_schema(&format!("{{properties: {{rows: {{items: {{properties: {properties}}}}}}}}}"))
        .input("{rows: [{}, {b: x}]}")
        .start()
        .has("input", "{rows: [{a: 1}, {b: x, a: 1}]}");
}

#[test]
fn a_nested_definition_has_its_defaults_and_a_retry_can_replace_them() {
    case("pipeline: [{task: sub, name: SubPipeline, params: {Pipeline: inner, InputData: '${ vars }'}}]")
        .publish(
            "inner",
            "input: {properties: {n: {default: 1}}}\npipeline: [{task: a, name: A, params: {n: '${ n }'}}]",
        )
        .on("A", "fail x | ok")
        .start()
        .ask("retry {data: {n: 2}}")
        .sent("A", "params.n", "[1, 2]");
}
