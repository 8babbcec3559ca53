//! Clients take the statuses, waits, entry types and codes of a newer server. A server takes only its own.

use axum::{Json, Router, http::StatusCode, routing::get};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use weir::model::{Code, Entry, EntryKind, Error, RunReply, RunStatus, TaskStatus, Time, WaitKind, proto};

use super::Shell;
use crate::support::{database::Database, server::Server};

const ID: &str = "01900000-0000-7000-8000-000000000000";
const AT: &str = "2027-01-31T15:04:05Z";

fn run() -> Value {
    json!({
        "id": ID, "pipeline": "order", "version": 1, "status": "sunk", "labels": {}, "depth": 40,
        "waiting": [{"for": "tide", "since": AT}], "created_at": AT, "finished_at": AT, "input": {}, "data": {},
        "tasks": {"ship": {"status": "adrift", "attempts": 1}},
    })
}

fn entry() -> Value {
    json!({"seq": 1, "at": AT, "type": "tide_turned", "task": "ship", "status": "adrift"})
}

async fn shell_with_a_newer_server() -> Shell {
    let refusal = json!({"code": "too_wet", "detail": "it rains"});
    let routes = Router::new()
        .route("/runs", get(async || Json(json!({"items": [run()]}))))
        .route("/runs/{id}", get(async || Json(run())))
        .route("/runs/{id}/history", get(async || format!("data: {}\n\n", entry())))
        .fallback(async || (StatusCode::CONFLICT, Json(refusal)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    Shell { url, ..Shell::new() }
}

#[tokio::test]
async fn the_command_line_shows_them() {
    let shell = shell_with_a_newer_server().await;
    shell.ok(&format!("weir show {ID}")).await.prints("ship unknown").prints("waits for something");
    assert_eq!(shell.json(&format!("weir show {ID}")).await, run());
    assert_eq!(shell.json("weir runs").await["items"], json!([run()]));
    shell.run(&format!("weir show {ID} --wait")).await.exits(1);
    shell.run(&format!("weir watch {ID}")).await.exits(1).prints("tide_turned ship");
    assert_eq!(shell.run(&format!("weir watch {ID} --json")).await.json(), entry());
    shell.run(&format!("weir cancel {ID}")).await.exits(1).complains("it rains");
}

#[test]
fn the_rust_client_reads_them_as_unknown() {
    let at = Some(Time::default().into());
    let run = proto::Run {
        id: ID.into(),
        status: "sunk".into(),
        reply: "done".into(),
        created_at: at,
        waiting: vec![proto::Waiting { kind: "tide".into(), since: at, ..Default::default() }],
        tasks: vec![proto::TaskState { status: "adrift".into(), ..Default::default() }],
        ..Default::default()
    };
    let run = RunReply::try_from(run).unwrap().run;
    assert_eq!(
        (run.summary.status, run.summary.waiting[0].kind, run.tasks[0].status),
        (RunStatus::Unknown, WaitKind::Unknown, TaskStatus::Unknown)
    );

    let (kind, status) = ("tide_turned".into(), Some("adrift".into()));
    let entry = Entry::try_from(proto::Entry { at, r#type: kind, status, ..Default::default() }).unwrap();
    assert_eq!((entry.kind, entry.status), (EntryKind::Unknown, Some(TaskStatus::Unknown)));

    let mut refusal = tonic::Status::failed_precondition("it rains");
    refusal.metadata_mut().insert("weir-code", "too_wet".parse().unwrap());
    assert_eq!(Error::from(refusal), Code::Unknown.because("it rains"));
}

#[tokio::test]
async fn requests_and_definitions_may_not_have_them() {
    let database = Database::sqlite();
    let server = Server::start(&database).await;
    for query in ["status=sunk", "status=unknown", "waiting=unknown"] {
        server.get(&format!("/runs?{query}")).await.refused(422, "invalid_request");
    }
    assert!("unknown".parse::<EntryKind>().is_err());
    assert!(!Shell::new().ok("weir schema").await.stdout.contains("\"unknown\""));
}
