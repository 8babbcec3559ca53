use super::*;
use crate::model::Time;

#[test]
fn a_wait_ends_after_a_duration_or_at_a_time() {
    let now: Time = "2027-01-01T00:00:00Z".parse().unwrap();
    let until = |params| wait_until(&map(params), now).map_err(|failure| failure.code);
    let later = Ok("2027-01-01T01:30:00Z".parse().unwrap());
    assert_eq!(until(json!({"WaitingTime": "1h30m", "Until": null})), later);
    assert_eq!(until(json!({"Until": "2027-01-01T02:30:00+01:00"})), later);
    for params in
        [json!({}), json!({"WaitingTime": 5}), json!({"WaitingTime": "1s", "Until": "2027-01-01T00:00:00Z"})]
    {
        assert_eq!(until(params), Err("invalid_params".to_owned()));
    }
}

#[test]
fn a_loop_has_defaults() {
    let defaults = LoopParams {
        items: None,
        item_key: "loop_item",
        index_key: "loop_index",
        input: None,
        max_loop: None,
        break_on_error: true,
        concurrency: 1,
        keep_last: false,
    };
    assert_eq!(LoopParams::read(&map(json!({"MaxLoop": null}))), Ok(defaults));
    let given =
        map(json!({"Items": [], "ItemKey": "x", "MaxLoop": 3.0, "BreakOnError": "false", "Keep": "last"}));
    let expected = LoopParams {
        items: Some(&[]),
        item_key: "x",
        max_loop: Some(3),
        break_on_error: false,
        keep_last: true,
        ..defaults
    };
    assert_eq!(LoopParams::read(&given), Ok(expected));
    for params in [
        json!({"Items": null}),
        json!({"Items": "abc"}),
        json!({"Concurrency": -1}),
        json!({"InputData": []}),
    ] {
        assert_eq!(LoopParams::read(&map(params)).unwrap_err().code, "invalid_params");
    }
}

#[test]
fn the_other_readers() {
    assert_eq!(AnyParams::read(&map(json!({}))), Ok(AnyParams { need: 1, cancel_rest: false }));
    assert_eq!(
        AnyParams::read(&map(json!({"Need": 2, "CancelRest": true}))),
        Ok(AnyParams { need: 2, cancel_rest: true })
    );
    assert_eq!(
        PauseParams::read(&map(json!({"Event": 7}))),
        Ok(PauseParams { event: Some("7".into()), reason: None })
    );
    assert_eq!(
        SubParams::read(&map(json!({"InputData": {"a": 1}}))).unwrap().input,
        Some(&map(json!({"a": 1})))
    );
}
