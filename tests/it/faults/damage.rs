//! A damaged run harms only itself, and any run can be erased by force.

use serde_json::json;

use crate::support::{
    database::{Database, on_both_stores},
    rest::{Reply, column},
    server::Server,
    until, until_some,
    worker::{Crew, Desk},
};

on_both_stores!(
    a_run_with_a_damaged_log_is_erased_and_frees_its_lock_and_keys,
    a_damaged_summary_breaks_no_list,
    a_damaged_run_keeps_no_place_under_a_limit,
    a_damaged_run_stops_no_series_whose_runs_may_overlap,
    erasing_a_live_run_stops_its_call_and_undoes_nothing,
);

const TRUNCATE_LOG: &str = "UPDATE weir_log SET facts = substr(facts, 1, 9) WHERE run = $1";
const AUDIT: &str = "{name: audit, lock: '${ shop }', pipeline: [{task: sign, name: Pause}]}";

/// `key` is both its business key and its idempotency key.
async fn start_audit(server: &Server, key: &str, shop: &str) -> Reply {
    let start = json!({"pipeline": "audit", "key": key, "input": {"shop": shop}});
    server.request("POST", "/runs").header("Idempotency-Key", key).body(start).send().await
}

/// Applies `update` to a blocked run while the server is stopped, so that no copy in memory hides it.
async fn damage(server: &mut Server, database: &Database, id: &str, update: &'static str) {
    server.until_status(id, "blocked").await;
    until("the run to be parked", async || database.is_parked(id).await).await;
    damage_at_once(server, database, id, update).await;
}

async fn damage_at_once(server: &mut Server, database: &Database, id: &str, update: &'static str) {
    assert!(server.terminate().await.success());
    assert!(database.update_run(update, id).await > 0);
    server.restart().await;
}

async fn a_run_with_a_damaged_log_is_erased_and_frees_its_lock_and_keys(database: &Database) {
    let mut server = Server::start(database).await;
    server.publish(AUDIT).await;
    let damaged = start_audit(&server, "first", "north").await.id();
    damage(&mut server, database, &damaged, TRUNCATE_LOG).await;
    server.post(&format!("/runs/{damaged}/cancel"), json!({})).await.expect(500);
    let behind = start_audit(&server, "second", "north").await.id();
    server.until_waiting(&behind, "lock").await;

    server.delete("/pipelines/audit/keys/first?force=true").await.expect(204);
    server.get(&format!("/runs/{damaged}")).await.refused(404, "not_found");
    server.delete(&format!("/runs/{damaged}?force=true")).await.refused(404, "not_found");
    server.until_status(&behind, "blocked").await;
    assert_ne!(start_audit(&server, "first", "south").await.expect(201)["id"], damaged);
}

async fn a_damaged_summary_breaks_no_list(database: &Database) {
    let mut server = Server::start(database).await;
    server.publish(AUDIT).await;
    let healthy = start_audit(&server, "first", "north").await.id();
    server.until_status(&healthy, "blocked").await;
    let damaged = start_audit(&server, "second", "south").await.id();
    damage(
        &mut server,
        database,
        &damaged,
        "UPDATE weir_runs SET summary = substr(summary, 1, 9) WHERE id = $1",
    )
    .await;

    for list in ["/runs", "/runs?limit=1", "/runs?pipeline=audit&status=blocked"] {
        let ids = column(&server.list(list).await, "id");
        assert!(ids.as_array().unwrap().contains(&json!(healthy)), "{list}: {ids}");
    }
    assert_eq!(server.get("/runs/summary?by=pipeline").await.ok()["items"][0]["value"], "audit");
    server.post("/runs/bulk", json!({"action": "cancel", "filter": {"pipeline": "audit"}})).await.ok();
    server.until_status(&healthy, "cancelled").await;
}

async fn a_damaged_run_keeps_no_place_under_a_limit(database: &Database) {
    let (mut server, desk) = (Server::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.put("/limits/one", json!({"concurrency": 1})).await.ok();
    server.publish("{name: job, pipeline: [{task: work, name: Work, limit: one}]}").await;
    let damaged = server.begin("job", json!({})).await;
    let _call = desk.next().await;
    damage_at_once(&mut server, database, &damaged, TRUNCATE_LOG).await;

    let healthy = server.begin("job", json!({})).await;
    desk.next().await.pass();
    server.until_status(&healthy, "success").await;
}

async fn a_damaged_run_stops_no_series_whose_runs_may_overlap(database: &Database) {
    let mut server = Server::start(database).await;
    server.publish("{name: nap, pipeline: [{task: nap, name: Pause}]}").await;
    let schedule = json!({"pipeline": "nap", "cron": "* * * * * *", "overlap": "allow"});
    server.put("/schedules/naps", schedule).await.ok();
    let first = until_some("a tick", async || server.list("/runs").await.pop()).await;
    damage_at_once(&mut server, database, first["id"].as_str().unwrap(), TRUNCATE_LOG).await;

    let before = server.list("/runs").await.len();
    until("more ticks", async || server.list("/runs").await.len() > before + 1).await;
}

async fn erasing_a_live_run_stops_its_call_and_undoes_nothing(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    let trip = "
name: trip
lock: traveller
pipeline:
  - {task: seat, name: Set, compensate: Work}
  - {task: meal, name: Work, depends: seat, compensate: Work}";
    server.publish(trip).await;
    let erased = server.begin("trip", json!({})).await;
    let call = desk.next().await;
    let behind = server.begin("trip", json!({})).await;

    server.client().erase_run(call.task().run_id).await.unwrap();
    call.stopped().await;
    server.get(&format!("/runs/{erased}")).await.refused(404, "not_found");
    let next = desk.next().await;
    assert_eq!(next.task().run_id.to_string(), behind);
    next.pass();
    server.until_status(&behind, "success").await;
    assert!(desk.is_clear());
}
