//! Blocked tasks, and what a resume touches.

use super::case::{action, case};
use crate::{
    engine::{Input, Request, RequestKey},
    model::Code,
};

#[test]
fn a_resume_merges_its_data_and_runs_only_blocked_tasks() {
    case("pipeline: [{task: a, name: A}, {task: b, name: B, depends: a}]")
        .on("A", "ok {n: 1}")
        .on("B", "{status: blocked, reason: needs a person} | ok")
        .start()
        .is("blocked")
        .waits("b=resume")
        .has("waiting.0.reason", "needs a person")
        .crash()
        .ask("resume {data: {by: Ada}}")
        .is("success")
        .called("A B B")
        .keys("B", "aa")
        .has("data", "{by: Ada}")
        .has("tasks.a.output", "{n: 1}")
        .refuses("resume", Code::RunEnded)
        .refuses("cancel", Code::RunEnded)
        .refuses("event any", Code::RunEnded);
}

#[test]
fn spent_retries_block_and_a_resume_gives_fresh_ones() {
    case("pipeline: [{task: a, name: A, retry: {attempts: 2, then: block}}]")
        .on("A", "fail x")
        .start()
        .after("1m")
        .is("blocked")
        .has("tasks.a.error.code", "x")
        .ask("resume")
        .after("1m")
        .is("blocked")
        .keys("A", "aaaa");
}

#[test]
fn then_block_covers_every_failure_but_a_fatal_one() {
    let task =
        || case("pipeline: [{task: a, name: A, retry: {attempts: 2, then: block}, params: {n: '${ n }'}}]");
    task()
        .start()
        .is("blocked")
        .has("tasks.a.error.code", "expression_error")
        .ask("resume {data: {n: 1}}")
        .is("success");
    task().input("{n: 1}").on("A", "{status: failure, retry: false}").start().is("blocked");
    task().input("{n: 1}").on("A", "{status: failure, fatal: true}").start().is("failure error a");
}

#[test]
fn a_recheck_runs_the_task_again_by_itself() {
    case("pipeline: [{task: a, name: A}]")
        .on("A", "{status: blocked, recheck: 30s} | ok")
        .start()
        .after("29s")
        .is("blocked")
        .after("1s")
        .is("success")
        .keys("A", "aa");
}

#[test]
fn a_resume_never_releases_two_pauses_nor_one_that_awaits_an_event() {
    case(
        "
        pipeline:
          - {task: a, name: Pause}
          - {task: b, name: Pause, params: {Reason: why}}
          - {task: c, name: Pause, params: {Event: paid}}
          - {task: d, name: D}",
    )
    .on("D", "block | ok")
    .start()
    .waits("a=resume b=resume c=event d=resume")
    .has("tasks.b.reason", "why")
    .refuses("resume", Code::AmbiguousResume)
    .ask("resume {task: a, data: {n: 1}}")
    .waits("b=resume c=event d=resume")
    .has("tasks.a.output", "{n: 1}")
    .has("data", "{}")
    .refuses("resume {task: a}", Code::NotBlocked)
    .refuses("resume {task: z}", Code::NotFound)
    .ask("resume")
    .waits("c=event")
    .refuses("resume", Code::NotBlocked)
    .ask("resume {task: c}")
    .is("success");
}

#[test]
fn a_resume_in_bulk_releases_a_pause_only_by_name() {
    case("pipeline: [{task: a, name: Pause}]")
        .start()
        .refuses("bulk-resume", Code::NotBlocked)
        .ask("bulk-resume {task: a}")
        .is("success");
}

#[test]
fn a_resume_is_accepted_while_the_run_is_running() {
    case("pipeline: [{task: a, name: A}, {task: gate, name: Pause}]")
        .on("A", "silent")
        .start()
        .is("running")
        .ask("resume")
        .tasks("gate=success")
        .refuses("resume", Code::NotBlocked);
}

#[test]
fn a_pause_checks_its_schema_and_its_timeout_counts_time_blocked() {
    case("pipeline: [{task: gate, name: Pause, timeout: 1h, params: {Schema: {required: [ok]}}}]")
        .start()
        .refuses("resume", Code::InvalidInput)
        .after("1h")
        .is("failure timeout gate");
}

#[test]
fn the_timeout_of_a_call_does_not_count_time_blocked() {
    case("pipeline: [{task: a, name: A, timeout: 1s}]").on("A", "block").start().after("1h").is("blocked");
}

#[test]
fn a_repeat_with_the_same_key_is_harmless() {
    let mut trial = case("pipeline: [{task: a, name: Pause}, {task: b, name: Pause, depends: a}]").start();
    let mut resume = |digest: &str| {
        let key = Some(RequestKey { key: "k".to_owned(), digest: digest.to_owned() });
        let request = Request {
            action: action("resume"),
            by: "op".into(),
            key,
            if_seq: None,
            move_to: None,
            matched: None,
        };
        trial.sandbox.feed(Input::Request(request)).err().map(|refusal| refusal.code)
    };
    assert_eq!(["same", "same", "other"].map(&mut resume), [None, None, Some(Code::IdempotencyConflict)]);
    trial.waits("b=resume");
}

#[test]
fn a_task_is_settled_by_hand() {
    case(
        "
        pipeline:
          - {task: a, name: A}
          - {task: b, name: B, depends: a, retry: {attempts: 3, then: block}}",
    )
    .on("A", "silent")
    .unserved("B")
    .start()
    .refuses("resolve b ok", Code::NotResolvable)
    .ask("resolve a ok {n: 1}")
    .stopped("a")
    .has("tasks.a.output", "{n: 1}")
    .refuses("resolve a ok", Code::NotResolvable)
    .ask("resolve b fail x")
    .is("failure x b");
}
