//! A node that cannot read the stored secrets does no harm, says why, and can be put right.

use std::time::Duration;

use serde_json::json;

use super::until_unready;
use crate::support::{
    database::Database,
    server::Server,
    worker::{Crew, Desk},
};

type Variables = &'static [(&'static str, &'static str)];

const RIGHT_KEY: Variables =
    &[("WEIR_SECRET_KEY", "1111111111111111111111111111111111111111111111111111111111111111")];
const WRONG_KEY: Variables =
    &[("WEIR_SECRET_KEY", "2222222222222222222222222222222222222222222222222222222222222222")];
const NO_KEY: Variables = &[];

/// Stores a secret, and leaves a run that waits for a worker to hand it to. Gives the run's id.
async fn leave_a_run_that_needs_a_secret(database: &Database) -> String {
    let mut server = Server::start_with(database, RIGHT_KEY).await;
    server.put("/secrets/PIN", json!({"value": "first-pin"})).await.expect(201);
    server
        .publish("{name: pay, pipeline: [{task: pay, name: Pay, params: {pin: '${ secrets.PIN }'}}]}")
        .await;
    let id = server.begin("pay", json!({})).await;
    assert!(server.terminate().await.success());
    id
}

async fn start_unready(database: &Database, key: Variables) -> Server {
    let mut server = Server::spawn(database, key);
    until_unready(&mut server, "key").await;
    server
}

async fn finish_with_pin(server: &Server, id: &str, pin: &str) {
    let desk = Desk::default();
    let _worker = Crew::serving(&[server], [desk.component("Pay")]);
    let call = desk.next().await;
    assert_eq!(call.param("pin"), pin);
    call.pass();
    server.until_status(id, "success").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_with_no_key_or_the_wrong_one_fails_no_run() {
    /// Longer than a worker takes to dial again.
    const CHANCE_TO_DO_HARM: Duration = Duration::from_secs(2);
    let (database, desk) = (Database::postgres().await, Desk::default());
    let id = leave_a_run_that_needs_a_secret(&database).await;
    for key in [NO_KEY, WRONG_KEY] {
        let mut server = start_unready(&database, key).await;
        let _worker = Crew::serving(&[&server], [desk.component("Pay")]);
        tokio::time::sleep(CHANCE_TO_DO_HARM).await;
        server.get("/healthz").await.expect(200);
        server.post("/runs", json!({"pipeline": "pay"})).await.refused(503, "unavailable");
        assert!(server.terminate().await.success() && desk.is_clear());
    }
    finish_with_pin(&Server::start_with(&database, RIGHT_KEY).await, &id, "first-pin").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_the_key_is_lost_a_node_serves_and_the_old_runs_wait_for_it_to_be_found() {
    let database = Database::postgres().await;
    let id = leave_a_run_that_needs_a_secret(&database).await;
    let mut server = start_unready(&database, WRONG_KEY).await;
    server.put("/secrets/PIN", json!({"value": "second-pin"})).await.expect(200);
    server.ready().await;
    finish_with_pin(&server, &server.begin("pay", json!({})).await, "second-pin").await;
    assert!(server.get(&format!("/runs/{id}")).await.refused(500, "internal").contains("WEIR_SECRET_KEY"));
    assert!(server.terminate().await.success());

    let both = format!("{},{}", WRONG_KEY[0].1, RIGHT_KEY[0].1);
    let server = Server::start_with(&database, &[("WEIR_SECRET_KEY", &both)]).await;
    // Brings it back now, ahead of the next try that was planned for it.
    server.post(&format!("/runs/{id}/resume"), json!({})).await.refused(409, "not_blocked");
    finish_with_pin(&server, &id, "second-pin").await;
}
