//! Runs go on when the server or a worker dies.

use axum::Json;
use serde_json::json;

use crate::support::{
    database::{Database, on_both_stores},
    mock::Mock,
    server::Server,
    worker::{Crew, Desk},
};

on_both_stores!(a_task_in_flight_outlives_its_server, a_webhook_call_lost_with_the_server_is_repeated);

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
