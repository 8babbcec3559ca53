//! Workspaces and the audit, from the command line and the Rust SDK.

use std::time::Duration;

use serde_json::json;
use weir::{
    client::{Client, Credentials, worker::Worker},
    model::{Options, RunStatus, Start},
};

use super::Shell;
use crate::support::{
    database::Database,
    server::Server,
    worker::{Crew, echo},
};

#[tokio::test]
async fn workspaces_the_audit_and_expected_versions() {
    let database = Database::sqlite();
    let (shell, _server) = Shell::before_empty(&database).await;
    shell.ok("weir workspace put north --member cn=finance=viewer").await.prints("cn=finance=viewer");
    assert_eq!(shell.json("weir workspace put north").await["members"], json!({"cn=finance": "viewer"}));
    assert_eq!(shell.json("weir workspace put north --no-members").await["members"], json!({}));
    shell.ok("weir workspace list").await.prints("north").prints("default");

    shell.write("job.yaml", "{name: job, pipeline: [{task: t, name: Set}]}");
    let publish = "weir publish job.yaml --workspace north --expect-version";
    shell.run(&format!("{publish} 1")).await.exits(1).complains("(version_conflict)");
    shell.ok(&format!("{publish} 0")).await.prints("job version 1");
    shell.ok("weir pipelines").await.prints("There are no pipelines.");
    shell
        .ok("weir audit --workspace north --since 1h --action pipeline.publish")
        .await
        .prints("pipeline.publish job");
    shell.ok("weir audit --workspace north --by nobody").await.prints("No entry matches.");

    shell.ok("weir workspace delete north").await;
    shell.run("weir workspace show north").await.exits(1).complains("(not_found)");
}

#[tokio::test]
async fn the_rust_client_and_worker_name_a_workspace() {
    let database = Database::sqlite();
    let server = Server::start(&database).await;
    server.put("/workspaces/north", json!({})).await.expect(201);
    let north = Credentials::default().workspace("north").unwrap();
    let _worker = Crew::start(Worker::new([server.url()]).credentials(north.clone()).serve(echo("Echo")));
    let start =
        Start { definition: Some("{name: a, pipeline: [{task: t, name: Echo}]}".into()), ..Start::default() };
    let options = Options { wait: Some(Duration::from_secs(60)), ..Options::default() };
    let reply = Client::new(server.url(), north).unwrap().start_run(start, options).await.unwrap();
    assert_eq!(reply.run.summary.status, RunStatus::Success);
    assert!(server.list("/runs").await.is_empty() && server.list("/workers").await.is_empty());
}
