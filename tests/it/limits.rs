//! Shared limits, on one server and across nodes.

use std::time::Duration;

use serde_json::{Value, json};
use weir::model::Time;

use crate::{
    cluster::{LONG_GRACE, SHORT_LEASE, nodes},
    support::{
        database::{Database, on_both_stores},
        server::Server,
        until,
        worker::{Crew, Desk, Journal, peak},
    },
};

on_both_stores!(a_limit_is_defined_changed_and_deleted_live, a_place_is_free_again_after_a_crash);

const CALL: &str = "{name: call, pipeline: [{task: call, name: Partner, limit: partner}]}";
const LIMIT: &str = "/limits/partner";

async fn limit(server: &Server, spec: Value) {
    server.put(LIMIT, spec).await.ok();
}

async fn in_flight(server: &Server) -> Value {
    server.get_when_served(LIMIT).await["in_flight"].take()
}

async fn a_limit_is_defined_changed_and_deleted_live(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Partner")]);
    server.publish(CALL).await;
    let begin = async || server.begin("call", json!({})).await;
    for spec in [json!({}), json!({"concurrency": 0}), json!({"rate": 10})] {
        server.put(LIMIT, spec).await.refused(422, "invalid_request");
    }
    begin().await;
    desk.next().await.pass();

    server.put(LIMIT, json!({"concurrency": 1})).await.expect(201);
    let ids = [begin().await, begin().await, begin().await, begin().await, begin().await];
    let next = async |place: usize| {
        let call = desk.next().await;
        assert_eq!(call.task().run_id.to_string(), ids[place]);
        call
    };
    let _first = next(0).await;
    server.until_waiting(&ids[1], "limit").await;
    assert_eq!(
        server.list("/limits").await,
        [json!({"name": "partner", "rate": null, "concurrency": 1, "in_flight": 1})]
    );

    for id in &ids[..2] {
        server.post(&format!("/runs/{id}/cancel"), json!({})).await.ok();
    }
    server.put(LIMIT, json!({"concurrency": 2})).await.expect(200);
    server.until_waiting(&ids[3], "outcome").await;
    assert_eq!(server.run(&ids[4]).await["waiting"][0]["for"], "limit");
    server.delete(LIMIT).await.expect(204);
    server.until_waiting(&ids[4], "outcome").await;
}

async fn a_place_is_free_again_after_a_crash(database: &Database) {
    let (mut server, desk) = (Server::start_with(database, &[LONG_GRACE]).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Partner")]);
    server.publish(CALL).await;
    limit(&server, json!({"concurrency": 1})).await;
    let first = server.begin("call", json!({})).await;
    let call = desk.next().await;

    server.restart().await;
    assert_eq!(in_flight(&server).await, 1);
    call.pass();
    server.until_status(&first, "success").await;
    assert_eq!(in_flight(&server).await, 0);
    server.begin("call", json!({})).await;
    desk.next().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrency_and_rate_hold_across_nodes() {
    const RUNS: usize = 30;
    let database = Database::postgres().await;
    let nodes: [_; 3] = nodes(&database, &[]).await;
    let journal = Journal::default();
    let partner = || journal.component("Partner", Duration::from_millis(20));
    let _workers = nodes.each_ref().map(|node| Crew::serving(&[node], [partner()]));
    nodes[0].publish(CALL).await;
    let flood = async || {
        for node in nodes.iter().cycle().take(RUNS) {
            node.begin("call", json!({})).await;
        }
    };

    limit(&nodes[1], json!({"concurrency": 2})).await;
    flood().await;
    nodes[0].until_ended("status=success", RUNS).await;
    assert!(peak(&journal.visits()) <= 2);
    until("every place to be free", async || in_flight(&nodes[2]).await == 0).await;

    limit(&nodes[2], json!({"rate": "1/h"})).await;
    flood().await;
    journal.until_visits(RUNS + 1).await;
    assert_eq!(journal.visits().len(), RUNS + 1);
    let raised_at = Time::now();
    limit(&nodes[0], json!({"rate": "20/s"})).await;
    // A call may begin late, and never early.
    for (place, visit) in (0..).zip(&journal.until_visits(2 * RUNS).await[RUNS + 1..]) {
        let earliest = Duration::from_millis(50) * place;
        assert!(
            visit.began.since(raised_at) + Duration::from_millis(25) >= earliest,
            "call {place} came early"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dead_nodes_place_is_freed_while_the_limit_is_busy() {
    let database = Database::postgres().await;
    let [mut doomed, survivor] = nodes(&database, &[SHORT_LEASE, LONG_GRACE]).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&survivor], [desk.component("Partner")]);
    survivor.publish(CALL).await;
    limit(&survivor, json!({"concurrency": 2})).await;
    let first = doomed.begin("call", json!({})).await;
    let orphan = desk.next().await;
    doomed.kill();
    orphan.pass();
    survivor.until_status(&first, "success").await;

    // Each round keeps one call waiting and ends another, so the limit's record never stands still.
    survivor.begin("call", json!({})).await;
    until("two calls at once", async || {
        survivor.begin("call", json!({})).await;
        let call = desk.next().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        let is_joined = !desk.is_clear();
        call.pass();
        is_joined
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_that_wait_on_a_stopping_node_do_not_count_as_delivered() {
    let database = Database::postgres().await;
    let [mut leaving, staying] = nodes(&database, &[LONG_GRACE]).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&staying], [desk.component("Partner")]);
    staying.publish(CALL).await;
    limit(&staying, json!({"concurrency": 1})).await;
    leaving.begin("call", json!({})).await;
    let holder = desk.next().await;
    let waiter = leaving.begin("call", json!({})).await;
    leaving.until_waiting(&waiter, "limit").await;

    assert!(leaving.terminate().await.success());
    holder.pass();
    assert_eq!(desk.next().await.task().delivery, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dead_nodes_holder_is_taken_over_though_its_waiters_fill_the_memory() {
    let database = Database::postgres().await;
    let [mut doomed, full] =
        nodes(&database, &[SHORT_LEASE, ("WEIR_WORKER_GRACE", "1s"), ("WEIR_LIMITS_MEMORY_BYTES", "100000")])
            .await;
    let desk = Desk::default();
    let first_worker = Crew::serving(&[&doomed], [desk.component("Partner")]);
    full.publish(CALL).await;
    limit(&full, json!({"concurrency": 1})).await;
    let holder = doomed.begin("call", json!({})).await;
    desk.next().await;
    let _worker = Crew::serving(&[&full], [desk.component("Partner")]);
    until("both workers", async || full.list("/workers").await.len() == 2).await;
    full.begin("call", json!({"load": "x".repeat(100_000)})).await;

    doomed.kill();
    drop(first_worker);
    // Its permit is free once it is lost, so the waiter may go first.
    for _ in 0..2 {
        desk.next().await.pass();
    }
    full.until_status(&holder, "success").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_call_that_only_waited_does_not_time_out_in_the_grace_after_a_crash() {
    let (database, desk) = (Database::sqlite(), Desk::default());
    let mut server = Server::start_with(&database, &[("WEIR_WORKER_GRACE", "3s")]).await;
    let _worker = Crew::serving(&[&server], [desk.component("Partner")]);
    server.publish(&CALL.replace("limit:", "timeout: 2s, limit:")).await;
    limit(&server, json!({"rate": "1/h"})).await;
    server.begin("call", json!({})).await;
    desk.next().await.pass();
    let waiter = server.begin("call", json!({})).await;
    server.until_waiting(&waiter, "limit").await;

    server.restart().await;
    server.delete(LIMIT).await.ok();
    while desk.next().await.task().run_id.to_string() != waiter {}
}
