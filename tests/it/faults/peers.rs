//! A node that holds its lease, and that its peers cannot reach.

use serde_json::json;

use crate::{
    cluster::{LONG_LEASE, SHORT_GRACE},
    server::JOB,
    support::{
        database::Database,
        server::{Port, Server},
        until,
        worker::{Crew, Desk},
    },
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dead_workers_task_moves_on_and_the_unreachable_peer_is_reported() {
    let (database, desk, closed) = (Database::postgres().await, Desk::default(), Port::reserve());
    let address = closed.address.to_string();
    let _peer = Server::start_with(&database, &[LONG_LEASE, SHORT_GRACE, ("WEIR_ADVERTISE", &address)]).await;
    let server = Server::start_with(&database, &[LONG_LEASE, SHORT_GRACE]).await;
    let doomed = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(JOB).await;
    let id = server.begin("job", json!({})).await;
    desk.next().await;

    drop(doomed);
    let _successor = Crew::serving(&[&server], [desk.component("Work")]);
    desk.next().await.pass();
    server.until_status(&id, "success").await;

    until("the metric", async || {
        let metrics = server.get("/metrics").await.ok();
        metrics.as_str().unwrap().lines().any(|line| line == "weir_peers_unreachable 1")
    })
    .await;
    let is_warning = |line: &str| line.contains("WARN") && line.contains(&address);
    until("the warning", async || server.process.log().lines().any(is_warning)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_run_that_is_waited_for_moves_to_the_node_that_has_its_worker() {
    let (database, desk, closed) = (Database::postgres().await, Desk::default(), Port::reserve());
    let address = closed.address.to_string();
    let unreachable = Server::start_with(&database, &[LONG_LEASE, ("WEIR_ADVERTISE", &address)]).await;
    let server = Server::start_with(&database, &[LONG_LEASE]).await;
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    unreachable.publish(JOB).await;
    tokio::select! {
        _ = unreachable.post("/runs?wait=60s", json!({"pipeline": "job"})) => panic!("no worker got the task"),
        _ = desk.next() => {}
    }
}
