//! Runs go on when the server or a worker dies.

use axum::Json;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use weir::model::{Options, Resume, RunId, RunStatus};

use crate::support::{
    PATIENCE,
    database::{Database, on_both_stores},
    mock::Mock,
    rest::column,
    server::Server,
    until,
    worker::{Crew, Desk},
};

on_both_stores!(
    a_task_in_flight_outlives_its_server,
    a_webhook_call_lost_with_the_server_is_repeated,
    a_dead_workers_task_goes_to_another_and_spends_no_retry,
    a_run_goes_on_when_its_server_and_its_worker_die_together,
    a_blocked_run_is_resumed_by_id_after_a_crash,
    listeners_hear_every_entry_in_order_across_a_crash,
    an_undo_is_finished_after_a_crash,
);

const SHORT_GRACE: (&str, &str) = ("WEIR_WORKER_GRACE", "500ms");

const TWO_STEPS: &str = "
name: order
result: [parcel]
pipeline:
  - {task: pick, name: Work}
  - {task: pack, name: Work, depends: pick}
";

async fn a_task_in_flight_outlives_its_server(database: &Database) {
    let mut server = Server::start_with(database, &[("WEIR_WORKER_GRACE", "10m")]).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(TWO_STEPS).await;
    let id = server.begin("order", json!({})).await;

    let pick = desk.next().await;
    server.kill();
    pick.succeed(json!({}));
    server.restart().await;

    let pack = desk.next().await;
    assert_eq!((&*pack.task().task, pack.task().delivery), ("pack", 1));
    server.restart().await;
    pack.succeed(json!({"parcel": 7}));
    assert_eq!(server.until_status(&id, "success").await["result"], json!({"parcel": 7}));
    assert!(desk.is_clear());
}

#[tokio::test]
async fn a_takeover_brings_a_stale_listing_up_to_date() {
    let database = Database::postgres().await;
    let mut server = Server::start_with(&database, &[("WEIR_WORKER_GRACE", "10m")]).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(TWO_STEPS).await;
    server.begin("order", json!({})).await;
    let lists_pack = async |server: &Server| server.list("/runs?task=pack").await.len() == 1;

    let mut sql = PgConnection::connect(database.url()).await.unwrap();
    let stale: Vec<u8> =
        sqlx::query_scalar("SELECT summary FROM weir_runs").fetch_one(&mut sql).await.unwrap();
    desk.next().await.pass();
    let _pack = desk.next().await;
    until("the listing", async || lists_pack(&server).await).await;
    server.kill();
    // As if it had died before the row was due.
    sqlx::query("UPDATE weir_runs SET summary = $1").bind(stale).execute(&mut sql).await.unwrap();

    server.restart().await;
    until("the listing after the takeover", async || lists_pack(&server).await).await;
}

async fn a_webhook_call_lost_with_the_server_is_repeated(database: &Database) {
    let mut server = Server::start_with(database, &[("WEIR_WORKER_GRACE", "10m")]).await;
    let hook = Mock::start(async |request| {
        if request.body["task"] == "pick" && request.body["delivery"] == 1 {
            std::future::pending::<()>().await;
        }
        Json(json!({"status": "success"}))
    })
    .await;
    server.put("/components/Work", json!({"url": hook.url()})).await.expect(201);
    server.publish(TWO_STEPS).await;
    let id = server.begin("order", json!({})).await;
    hook.until_received(1).await;

    server.restart().await;
    let run = server.until_status(&id, "success").await;
    let [lost, repeat, _] = &hook.received()[..] else { panic!("{:#?}", hook.received()) };
    assert_eq!((&repeat.body["attempt"], &repeat.body["delivery"]), (&json!(1), &json!(2)));
    assert_eq!(repeat.body["idempotency_key"], lost.body["idempotency_key"]);
    assert_eq!(run["tasks"]["pick"]["attempts"], 1);
}

async fn a_dead_workers_task_goes_to_another_and_spends_no_retry(database: &Database) {
    let server = Server::start_with(database, &[SHORT_GRACE]).await;
    let desk = Desk::default();
    let doomed = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(TWO_STEPS).await;
    let id = server.begin("order", json!({})).await;
    let lost = desk.next().await;

    drop(doomed);
    let _successor = Crew::serving(&[&server], [desk.component("Work")]);
    let repeat = desk.next().await;
    assert_eq!((&*repeat.task().task, repeat.task().attempt, repeat.task().delivery), ("pick", 1, 2));
    assert_eq!(repeat.task().idempotency_key, lost.task().idempotency_key);
    repeat.pass();
    desk.next().await.pass();
    assert_eq!(server.until_status(&id, "success").await["tasks"]["pick"]["attempts"], 1);
}

async fn a_run_goes_on_when_its_server_and_its_worker_die_together(database: &Database) {
    let mut server = Server::start_with(database, &[SHORT_GRACE]).await;
    let desk = Desk::default();
    let doomed = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(TWO_STEPS).await;
    let id = server.begin("order", json!({})).await;
    desk.next().await.succeed(json!({"shelf": 3}));
    let lost = desk.next().await;

    drop(doomed);
    server.restart().await;
    let _successor = Crew::serving(&[&server], [desk.component("Work")]);
    let repeat = desk.next().await;
    assert_eq!((&*repeat.task().task, repeat.task().idempotency_key), ("pack", lost.task().idempotency_key));
    repeat.pass();
    assert_eq!(server.until_status(&id, "success").await["tasks"]["pick"]["output"], json!({"shelf": 3}));
}

async fn a_blocked_run_is_resumed_by_id_after_a_crash(database: &Database) {
    let mut server = Server::start(database).await;
    let approval = "
name: approval
result: [number, by]
pipeline:
  - {task: draft, name: Set, params: {number: '${ uuid() }'}}
  - {task: sign, name: Pause, depends: draft}";
    server.publish(approval).await;
    let blocked = server.post("/runs?wait=90s", json!({"pipeline": "approval"})).await.expect(201);
    let id = blocked["id"].as_str().unwrap();

    server.restart().await;
    assert_eq!(server.run(id).await, blocked);
    let resume: Resume = serde_json::from_value(json!({"data": {"by": "desk 4"}})).unwrap();
    let options = Options { wait: Some(PATIENCE), ..Options::default() };
    let run = server.client().resume(id.parse::<RunId>().unwrap(), resume, options).await.unwrap().run;
    assert_eq!(run.summary.status, RunStatus::Success);
    assert_eq!(json!(run.result), json!({"number": blocked["data"]["number"], "by": "desk 4"}));
}

async fn listeners_hear_every_entry_in_order_across_a_crash(database: &Database) {
    let mut server = Server::start(database).await;
    let ear = Mock::start(async |request| {
        if request.body["params"]["seq"] == 2 && request.body["delivery"] == 1 {
            std::future::pending::<()>().await;
        }
        Json(json!({"status": "success"}))
    })
    .await;
    server.put("/components/Hear", json!({"url": ear.url()})).await.ok();
    let heard = "
name: heard
listeners: [{name: Hear, params: {seq: '${ entry.seq }'}}]
pipeline: [{task: only, name: Set}]";
    server.publish(heard).await;
    let id = server.begin("heard", json!({})).await;
    server.until_status(&id, "success").await;
    ear.until_received(2).await;
    server.delete(&format!("/runs/{id}")).await.refused(409, "run_not_ended");

    server.restart().await;
    let calls = ear.until_received(5).await;
    assert_eq!(column(calls.iter().map(|call| &call.body["params"]), "seq"), json!([1, 2, 2, 3, 4]));
    assert_eq!(server.list(&format!("/runs/{id}/history")).await.len(), 4);
}

async fn an_undo_is_finished_after_a_crash(database: &Database) {
    let mut server = Server::start_with(database, &[SHORT_GRACE]).await;
    let desk = Desk::default();
    let doomed = Crew::serving(&[&server], [desk.component("Release")]);
    let saga = "
name: saga
pipeline:
  - {task: seat, name: Set, compensate: {name: Release}}
  - {task: meal, name: Set, depends: seat, compensate: {name: Release}}
  - {task: pay, name: Fail, depends: meal, params: {Code: declined}}";
    server.publish(saga).await;
    let id = server.begin("saga", json!({})).await;
    assert_eq!(desk.next().await.task().task, "meal:undo");

    drop(doomed);
    server.restart().await;
    let _successor = Crew::serving(&[&server], [desk.component("Release")]);
    for path in ["meal:undo", "seat:undo"] {
        let undo = desk.next().await;
        assert_eq!(undo.task().task, path);
        undo.pass();
    }
    assert_eq!(server.until_status(&id, "failure").await["error"]["code"], "declined");
}
