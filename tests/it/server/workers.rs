//! Workers made with the SDK, against a real server.

use std::time::Duration;

use serde_json::json;
use weir::{
    client::worker::{Component, Context, Halt, Worker},
    model::Map,
};

use super::JOB;
use crate::support::{
    database::{Database, on_both_stores},
    server::Server,
    until,
    worker::{Crew, Desk, Journal, echo, peak},
};

on_both_stores!(
    values_cross_the_wire_and_the_store_unchanged,
    a_large_value_that_every_task_passes_on_survives_restarts,
    a_component_that_asks_for_vars_can_look_names_up,
    a_worker_gets_no_more_tasks_than_it_has_slots,
    a_task_that_is_no_longer_wanted_is_stopped,
    a_stopping_worker_finishes_its_task_and_takes_no_more,
    a_failure_is_retried_with_the_same_key_and_a_block_is_resumed,
    an_outcome_past_a_limit_fails_its_task_alone,
);

async fn values_cross_the_wire_and_the_store_unchanged(database: &Database) {
    let mut server = Server::start(database).await;
    let _worker = Crew::serving(&[&server], [echo("Work")]);
    server.publish(JOB).await;
    let value = json!([u64::MAX, i64::MIN, 0.1 + 0.2, "nul\u{0} ✓ ${ input }", null, {"": []}]);
    let id = server.begin("job", json!({"n": value})).await;
    let run = server.until_status(&id, "success").await;
    assert_eq!(run["tasks"]["work"]["output"]["n"], value);
    server.restart().await;
    assert_eq!(server.run(&id).await, run);
}

async fn a_large_value_that_every_task_passes_on_survives_restarts(database: &Database) {
    let mut server = Server::start(database).await;
    let _worker = Crew::serving(&[&server], [echo("Work")]);
    server
        .publish(
            "name: relay
pipeline:
  - {task: first, name: Work, params: {load: '${ load }'}}
  - {task: gate, name: Pause, depends: [first]}
  - {task: second, name: Work, params: {load: '${ tasks.first.output.load }'}, depends: [gate]}",
        )
        .await;
    let load: String = std::iter::repeat_with(fastrand::alphanumeric).take(200_000).collect();
    let id = server.begin("relay", json!({"load": load})).await;
    server.until_status(&id, "blocked").await;
    server.restart().await;
    server.post(&format!("/runs/{id}/resume"), json!({})).await.ok();
    let run = server.until_status(&id, "success").await;
    assert!(run["tasks"]["second"]["output"]["load"] == load);
    server.restart().await;
    assert!(server.run(&id).await == run);
}

async fn a_component_that_asks_for_vars_can_look_names_up(database: &Database) {
    let server = Server::start(database).await;
    let look_up =
        |name| Component::new(name, async |_: Map, context: Context| Ok(context.var("city").cloned()));
    let _worker = Crew::serving(&[&server], [look_up("Curious").with_vars(), look_up("Plain")]);
    server
        .publish("{name: look, pipeline: [{task: curious, name: Curious}, {task: plain, name: Plain}]}")
        .await;
    let id = server.begin("look", json!({"city": "Oslo"})).await;
    let tasks = &server.until_status(&id, "success").await["tasks"];
    assert_eq!(
        (&tasks["curious"]["output"], &tasks["plain"]["output"]),
        (&json!({"result": "Oslo"}), &json!({}))
    );
}

async fn a_worker_gets_no_more_tasks_than_it_has_slots(database: &Database) {
    let server = Server::start(database).await;
    server.publish(JOB).await;
    for _ in 0..20 {
        server.begin("job", json!({})).await;
    }
    let journal = Journal::default();
    let work = journal.component("Work", Duration::from_millis(20));
    let _worker = Crew::start(Worker::new([server.url()]).name("packer").slots(3).serve(work));
    server.until_ended("status=success", 20).await;
    assert_eq!(journal.visits().len(), 20);
    assert!(peak(&journal.visits()) <= 3);
    let listed = &server.list("/workers").await[0];
    assert_eq!(
        (&listed["name"], &listed["slots"], &listed["busy"]),
        (&json!("packer"), &json!(3), &json!(0))
    );
}

async fn a_task_that_is_no_longer_wanted_is_stopped(database: &Database) {
    let server = Server::start(database).await;
    let desk = Desk::default();
    let _worker = Crew::start(Worker::new([server.url()]).slots(1).serve(desk.component("Work")));
    server.publish(JOB).await;
    server.publish("{name: hasty, pipeline: [{task: work, name: Work, timeout: 100ms}]}").await;

    let cancelled = server.begin("job", json!({})).await;
    let call = desk.next().await;
    server.post(&format!("/runs/{cancelled}/cancel"), json!({})).await.ok();
    call.stopped().await;

    let timed_out = server.begin("hasty", json!({})).await;
    assert_eq!(server.until_status(&timed_out, "failure").await["error"]["code"], "timeout");
    until("the slot to be free", async || server.list("/workers").await[0]["busy"] == 0).await;
}

async fn a_stopping_worker_finishes_its_task_and_takes_no_more(database: &Database) {
    let server = Server::start(database).await;
    let desk = Desk::default();
    let worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(JOB).await;
    let taken = server.begin("job", json!({})).await;
    let call = desk.next().await;

    let stopped = tokio::spawn(worker.stop());
    until("it to drain", async || server.list("/workers").await[0]["draining"] == true).await;
    let left = server.begin("job", json!({})).await;
    call.pass();
    stopped.await.unwrap().unwrap();
    assert_eq!(server.run(&taken).await["status"], "success");
    assert_eq!(server.run(&left).await["waiting"][0]["for"], "worker");
    assert!(desk.is_clear());
}

async fn a_failure_is_retried_with_the_same_key_and_a_block_is_resumed(database: &Database) {
    let server = Server::start(database).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server
        .publish("{name: job, pipeline: [{task: work, name: Work, retry: {attempts: 2, delay: 10ms}}]}")
        .await;
    let id = server.begin("job", json!({})).await;

    let first = desk.next().await;
    let key = first.task().idempotency_key;
    first.halt(Halt::fail("busy", "later"));
    let second = desk.next().await;
    assert_eq!((second.task().attempt, second.task().idempotency_key), (2, key));
    second.halt(Halt::block("needs a signature"));
    assert_eq!(server.until_status(&id, "blocked").await["waiting"][0]["reason"], "needs a signature");

    server.post(&format!("/runs/{id}/resume"), json!({})).await.ok();
    let third = desk.next().await;
    assert_eq!(third.task().idempotency_key, key);
    third.pass();
    server.until_status(&id, "success").await;
}

async fn an_outcome_past_a_limit_fails_its_task_alone(database: &Database) {
    let server = Server::start_with(database, &[("WEIR_LIMITS_OUTCOME_BYTES", "10000")]).await;
    let padded =
        Component::new("Work", async |params: Map, _| Ok("x".repeat(params["n"].as_u64().unwrap() as usize)));
    let _worker = Crew::serving(&[&server], [padded]);
    server.publish(JOB).await;
    let (large, small) =
        (server.begin("job", json!({"n": 20_000})).await, server.begin("job", json!({"n": 2})).await);
    assert_eq!(server.until_status(&large, "failure").await["error"]["code"], "limit_exceeded");
    assert_eq!(server.until_status(&small, "success").await["tasks"]["work"]["output"]["result"], "xx");
}
