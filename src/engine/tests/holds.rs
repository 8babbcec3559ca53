//! Holds, and the clocks that they stop.

use std::{mem, sync::Arc, time::Duration};

use super::case::case;
use crate::{
    engine::{Action, Effect, Input, Request, sandbox::Rig},
    model::{Hold, HoldHistory, HoldRequest, Time, WaitKind, codes},
};

const QUEUED: &str = "pipeline: [{task: a, name: A, queue_timeout: 10s}]";

fn at(seconds: u64) -> Time {
    Time::default() + Duration::from_secs(seconds)
}

fn waiting(source: &str) -> Rig {
    case(source).with(|setup| _ = setup.world.busy.insert("A".into())).rig()
}

fn ask_at(rig: &mut Rig, seconds: u64, action: fn(HoldRequest) -> Action) {
    rig.world.now = at(seconds);
    let action = action(HoldRequest::default());
    rig.step(Input::Request(Request {
        action,
        by: "kim".into(),
        key: None,
        if_seq: None,
        move_to: None,
        matched: None,
    }))
    .unwrap();
}

fn error_at(rig: &mut Rig, seconds: u64) -> Option<String> {
    rig.world.now = at(seconds);
    rig.step(Input::Tick).unwrap();
    rig.run().summary().error.map(|error| error.code)
}

#[test]
fn a_hold_takes_a_waiting_call_back_until_the_release() {
    let mut rig = waiting(QUEUED);
    let Some(Effect::Call(call)) = rig.effects.pop() else { panic!("it made no call") };
    ask_at(&mut rig, 1, Action::Hold);
    assert!(matches!(mem::take(&mut rig.effects)[..], [Effect::Withdraw(_)]));
    assert!(rig.admit(call.clone()).is_none());
    rig.crash();
    assert!(rig.effects.is_empty() && rig.run().unsent_calls().next().is_none());
    assert_eq!(rig.run().summary().waiting[0].kind, WaitKind::Hold);

    ask_at(&mut rig, 2, Action::Release);
    assert!(
        matches!(&rig.effects[..], [Effect::Call(again)] if (again.attempt, again.since) == (call.attempt, call.since))
    );
}

#[test]
fn timeouts_count_only_the_time_off_hold() {
    for (source, code) in
        [(QUEUED, codes::NO_WORKER), ("timeout: 10s\npipeline: [{task: a, name: A}]", codes::RUN_TIMEOUT)]
    {
        let mut rig = waiting(source);
        ask_at(&mut rig, 4, Action::Hold);
        assert_eq!(error_at(&mut rig, 20), None);
        ask_at(&mut rig, 24, Action::Release);
        assert_eq!([error_at(&mut rig, 29), error_at(&mut rig, 30)], [None, Some(code.to_owned())]);
    }
}

#[test]
fn holds_of_the_run_and_of_its_pipeline_that_overlap_count_once() {
    let (mut rig, mut holds) = (waiting(QUEUED), HoldHistory::default());
    holds.current = Some(Hold { since: at(1), by: "kim".into(), reason: None });
    holds.release(at(5));
    rig.world.holds.insert(rig.run().origin().pins.pipeline.clone(), Arc::new(holds));
    ask_at(&mut rig, 3, Action::Hold);
    ask_at(&mut rig, 7, Action::Release);
    assert_eq!([error_at(&mut rig, 15), error_at(&mut rig, 16)], [None, Some(codes::NO_WORKER.to_owned())]);
}
