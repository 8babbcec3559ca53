use std::sync::atomic::Ordering;

use super::*;
use crate::expr::{
    Schema,
    budget::MAX_WORK,
    meter::{self, Meter},
    testing::map,
};

#[test]
fn an_interrupt_stops_a_loop_that_is_paid_for() {
    for range in ["items", "lists.range(1000)", "items.map(x, x)"] {
        for walk in ["all(x, uuid() != '')", "exists(x, uuid() == '')", "map(x, uuid())"] {
            let scope = TestScope::new(json!({"items": vec![0; 1000]}));
            let expression = Expression::compile(&format!("{range}.{walk}"), Dialect::Cel).unwrap();
            let (_meter, refusals) =
                (Meter::start(usize::MAX, Some(scope.has_drawn.clone())), meter::refusals());
            assert!(expression.evaluate(&scope).is_err() && meter::refusals() > refusals);
            assert_eq!(scope.draws.load(Ordering::Relaxed), 1, "{range}.{walk}");
        }
    }
}

#[test]
fn a_meter_refuses_nothing_once_it_is_dropped() {
    let expression = Expression::compile("n + 1", Dialect::Cel).unwrap();
    let meter = Meter::start(0, None);
    assert!(expression.evaluate(&scope()).is_err());
    drop(meter);
    assert_eq!(expression.evaluate(&scope()), Ok(json!(3)));
}

#[test]
fn a_schema_with_no_bound_on_its_cost_is_charged_the_most() {
    let doubling = |level: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (level.to_string(), if level < 14 { json!({"anyOf": [next, next]}) } else { json!({}) })
    };
    for (schema, is_bounded) in [
        (json!({"properties": {"a": {"pattern": "^a+$"}, "pattern": {"$ref": "#/properties/a"}}}), true),
        (json!({"properties": {"a": {"pattern": "^(?=a)(a+)+$"}}}), false),
        (json!({"properties": {"a": {"$ref": "#"}}}), false),
        (json!({"$ref": "#/$defs/0", "$defs": (0..=14).map(doubling).collect::<crate::model::Map>()}), false),
    ] {
        let (compiled, meter) = (Schema::compile(&schema).unwrap(), Meter::start(usize::MAX, None));
        assert_eq!(compiled.check(&map(json!({"a": "aa"}))), Ok(()));
        assert!(if is_bounded { meter.spent() < 1000 } else { meter.spent() >= MAX_WORK }, "{schema}");
    }
}

#[test]
fn decimal_work_is_charged() {
    let spent = |source: &str, item: f64| {
        let (expression, meter) =
            (Expression::compile(source, Dialect::Cel).unwrap(), Meter::start(usize::MAX, None));
        let item = crate::expr::number::Number::Float(item).to_json();
        expression.evaluate(&TestScope::new(json!({"items": vec![item; 100]}))).unwrap();
        meter.spent()
    };
    for source in ["items.sum()", "items.map(x, x * 3)", "items.map(x, math.pow(x, 3))"] {
        assert!(
            spent(source, 0.5) >= spent(source, 5.0) + 100 * crate::expr::arithmetic::DECIMAL_WORK,
            "{source}"
        );
    }
}
