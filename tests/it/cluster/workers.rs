//! A worker on one node serves runs on all, and outlives its node.

use std::time::Duration;

use serde_json::json;
use weir::client::worker::Worker;

use super::{LONG_GRACE, SHORT_GRACE, SHORT_LEASE, nodes};
use crate::{
    server::JOB,
    support::{
        database::Database,
        server::Server,
        until,
        worker::{Crew, Desk, Journal, peak},
    },
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_workers_slots_hold_across_the_nodes_that_it_serves() {
    let database = Database::postgres().await;
    let nodes: [_; 3] = nodes(&database, &[]).await;
    nodes[0].publish(JOB).await;
    for node in nodes.iter().cycle().take(30) {
        node.begin("job", json!({})).await;
    }
    let journal = Journal::default();
    let work = journal.component("Work", Duration::from_millis(10));
    let _worker = Crew::start(Worker::new([nodes[0].url()]).name("packer").slots(2).serve(work));
    nodes[1].until_ended("status=success", 30).await;
    assert_eq!(journal.visits().len(), 30);
    assert!(peak(&journal.visits()) <= 2);
    for node in &nodes {
        until("it to be listed", async || {
            node.list("/workers").await.iter().any(|it| it["name"] == "packer")
        })
        .await;
    }
}

/// Two nodes, once the first knows of a worker that is attached to the second.
async fn owner_and_lender(
    database: &Database,
    desk: &Desk,
    variables: &[(&str, &str)],
) -> (Server, Server, Crew) {
    let [owner, lender] = nodes(database, variables).await;
    let worker = Crew::serving(&[&lender], [desk.component("Work")]);
    owner.publish(JOB).await;
    until("the worker to be lent", async || !owner.list("/workers").await.is_empty()).await;
    (owner, lender, worker)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lent_workers_task_is_cancelled_refused_or_repeated_like_any_other() {
    let (database, desk) = (Database::postgres().await, Desk::default());
    let (owner, lender, doomed) = owner_and_lender(&database, &desk, &[SHORT_GRACE]).await;

    let cancelled = owner.begin("job", json!({})).await;
    let call = desk.next().await;
    owner.post(&format!("/runs/{cancelled}/cancel"), json!({})).await.ok();
    call.stopped().await;

    // JSON this deep can be read alone, and not inside a message between nodes.
    let too_deep = owner.begin("job", json!({})).await;
    desk.next().await.succeed((0..126).fold(json!(1), |inner, _| json!({"in": inner})));
    assert_eq!(owner.until_status(&too_deep, "failure").await["error"]["code"], "limit_exceeded");

    let repeated = owner.begin("job", json!({})).await;
    desk.next().await;
    drop(doomed);
    let _successor = Crew::serving(&[&lender], [desk.component("Work")]);
    let repeat = desk.next().await;
    assert_eq!((repeat.task().attempt, repeat.task().delivery), (1, 2));
    repeat.pass();
    owner.until_status(&repeated, "success").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_outcome_waits_for_the_takeover_of_its_run() {
    let (database, desk) = (Database::postgres().await, Desk::default());
    let (mut owner, lender, _worker) = owner_and_lender(&database, &desk, &[SHORT_LEASE, LONG_GRACE]).await;
    let id = owner.begin("job", json!({})).await;
    let call = desk.next().await;
    owner.kill();
    call.succeed(json!({"parcel": 7}));
    assert_eq!(lender.until_status(&id, "success").await["tasks"]["work"]["output"], json!({"parcel": 7}));
    assert!(desk.is_clear());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_frozen_nodes_workers_are_given_up_with_its_lease() {
    let (database, desk) = (Database::postgres().await, Desk::default());
    let (owner, mut lender, _worker) = owner_and_lender(&database, &desk, &[SHORT_LEASE, SHORT_GRACE]).await;
    let id = owner.begin("job", json!({})).await;
    let _cut_off = desk.next().await;
    lender.freeze();
    until("the takeover", async || owner.process.log().contains("whose lease ran out")).await;
    assert!(owner.list("/workers").await.is_empty());

    let _successor = Crew::serving(&[&owner], [desk.component("Work")]);
    desk.next().await.pass();
    owner.until_status(&id, "success").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_long_task_runs_once_though_its_worker_loses_its_node() {
    const GRACE: Duration = Duration::from_secs(3);
    let (database, desk) = (Database::postgres().await, Desk::default());
    let variables = [SHORT_LEASE, ("WEIR_WORKER_GRACE", "3s")];
    let [mut first, mut second, third] = nodes(&database, &variables).await;
    // The worker can only begin on the first, and only move to the second.
    assert!(second.terminate().await.success());
    let _worker = Crew::serving(&[&first, &second], [desk.component("Work")]);
    first.publish(JOB).await;
    let id = first.begin("job", json!({})).await;
    let call = desk.next().await;
    second.restart().await;
    let _idle = Crew::serving(&[&third], [desk.component("Work")]);

    first.kill();
    let has_taken_over = |node: &Server| node.process.log().contains("whose lease ran out");
    until("the takeover", async || has_taken_over(&second) || has_taken_over(&third)).await;
    tokio::time::sleep(GRACE + Duration::from_secs(1)).await;
    assert!(desk.is_clear());
    call.succeed(json!({"parcel": 7}));
    assert_eq!(third.until_status(&id, "success").await["tasks"]["work"]["output"], json!({"parcel": 7}));
}
