//! Every operation over gRPC, with the Rust client, and the standard services.

use futures_util::{TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::transport::Channel;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};
use weir::model::{Code, GroupBy, Options, Paging, ReplyKind, RunFilter, RunRef, RunStatus};

use super::GATE;
use crate::support::{
    PATIENCE,
    database::{Database, on_both_stores},
    server::Server,
};

on_both_stores!(pipelines_are_managed, a_run_is_steered_from_start_to_erasure);

const SHIPMENT: &str = "
name: shipment
result: [weight, carrier]
pipeline:
  - {task: approve, name: Pause}
  - {task: weigh, name: Pause, depends: approve, params: {Event: weighed}}
  - {task: ship, name: Ship, depends: weigh}
";

fn of<T: DeserializeOwned>(request: Value) -> T {
    serde_json::from_value(request).unwrap()
}

fn waiting() -> Options {
    Options { wait: Some(PATIENCE), ..Options::default() }
}

async fn pipelines_are_managed(database: &Database) {
    let server = Server::start(database).await;
    let client = server.client();
    client.publish(SHIPMENT, true).await.unwrap();
    for kind in [ReplyKind::Created, ReplyKind::Done] {
        let (published, actual) = client.publish(GATE, false).await.unwrap();
        assert_eq!((published.version, actual), (1, kind));
    }
    let names: Vec<_> =
        client.pipelines(Paging::default()).await.unwrap().items.into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["gate"]);
    assert_eq!(client.pipeline("gate", Some(1)).await.unwrap().source.as_deref(), Some(GATE));

    let refusal =
        client.publish("name: broken\npipeline:\n  - {task: a, nme: Set}", false).await.unwrap_err();
    assert_eq!((refusal.code, &json!(refusal.errors)[0]["line"]), (Code::InvalidDefinition, &json!(3)));

    let id = server.begin("gate", json!({})).await;
    client.delete_pipeline("gate").await.unwrap();
    let refusal = client.start_run(of(json!({"pipeline": "gate"})), Options::default()).await.unwrap_err();
    assert_eq!(refusal.code, Code::NotFound);
    assert_eq!(
        server.post(&format!("/runs/{id}/resume?wait=90s"), json!({})).await.ok()["status"],
        "success"
    );
}

async fn a_run_is_steered_from_start_to_erasure(database: &Database) {
    let server = Server::start(database).await;
    let (client, at_once, all) = (server.client(), Options::default, Paging::default);
    client.publish(SHIPMENT, false).await.unwrap();
    let start =
        json!({"pipeline": "shipment", "key": "S-1", "labels": {"dock": "4"}, "input": {"n": u64::MAX}});
    let started = client.start_run(of(start.clone()), waiting()).await.unwrap();
    let id = started.run.summary.id;
    assert_eq!((started.kind, started.run.summary.status), (ReplyKind::Created, RunStatus::Blocked));
    let rival = client.start_run(of(start), at_once()).await.unwrap_err();
    assert_eq!((rival.code, rival.run), (Code::KeyInUse, Some(id)));

    let by_key = RunRef::Key { pipeline: "shipment".into(), key: "S-1".into() };
    client.resume(by_key.clone(), of(json!({})), waiting()).await.unwrap();
    let unknown = client.send_event(id, of(json!({"event": "lost"})), at_once()).await.unwrap_err();
    assert_eq!((unknown.code, unknown.allowed), (Code::EventNotAllowed, Some(vec!["weighed".to_owned()])));
    client
        .send_event(by_key, of(json!({"event": "weighed", "data": {"weight": 2.5}})), at_once())
        .await
        .unwrap();
    let briefly = Options { wait: Some(std::time::Duration::from_millis(20)), ..at_once() };
    assert_eq!(client.run(id, briefly).await.unwrap().kind, ReplyKind::Pending);

    let cancelled = client.cancel(id, of(json!({"reason": "no van"})), waiting()).await.unwrap().run;
    assert_eq!(cancelled.summary.status, RunStatus::Cancelled);
    let rehearsal = of(json!({"action": "retry", "filter": {"label": "dock:4"}, "dry_run": true}));
    assert_eq!(client.bulk(rehearsal).await.unwrap().done, [id]);
    assert_eq!(
        client.retry(id, of(json!({})), at_once()).await.unwrap().run.summary.status,
        RunStatus::Running
    );
    assert_eq!(client.delete_run(id).await.unwrap_err().code, Code::RunNotEnded);
    let by_hand = of(json!({"status": "success", "output": {"carrier": "post"}}));
    let run = client.resolve(id, "ship", by_hand, waiting()).await.unwrap().run;
    assert_eq!(json!(run.result), json!({"weight": 2.5, "carrier": "post"}));

    let rest = async |path: &str| server.get(&path.replace("ID", &id.to_string())).await.ok();
    assert_eq!(json!(run), rest("/runs/ID").await);
    assert_eq!(json!(client.tasks(id, all()).await.unwrap()), rest("/runs/ID/tasks").await);
    assert_eq!(json!(client.task(id, "ship").await.unwrap()), rest("/runs/ID/tasks/ship").await);
    assert_eq!(json!(client.history(id, all()).await.unwrap()), rest("/runs/ID/history").await);
    assert_eq!(json!(client.runs(of(json!({"key": "S-1"})), all()).await.unwrap()), rest("/runs").await);
    let summary = client.summary(RunFilter::default(), GroupBy::Pipeline).await.unwrap();
    assert_eq!(json!(summary.items), json!([{"value": "shipment", "count": 1}]));

    client.delete_run(id).await.unwrap();
    assert_eq!(client.run(id, at_once()).await.unwrap_err().code, Code::NotFound);
    assert_eq!(client.erase_run(id).await.unwrap_err().code, Code::NotFound);
}

#[tokio::test]
async fn health_and_reflection_are_served() {
    let database = Database::sqlite();
    let server = Server::start(&database).await;
    let channel = Channel::from_shared(server.url().to_owned()).unwrap().connect().await.unwrap();

    let mut health = HealthClient::new(channel.clone());
    for service in ["", "weir.v1.Orchestrator", "weir.v1.Workers"] {
        let reply = health.check(HealthCheckRequest { service: service.into() }).await.unwrap();
        assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
    }
    let unknown = health.check(HealthCheckRequest { service: "other".into() }).await.unwrap_err();
    assert_eq!(unknown.code(), tonic::Code::NotFound);

    let message_request = Some(MessageRequest::ListServices(String::new()));
    let asked = stream::iter([ServerReflectionRequest { host: String::new(), message_request }]);
    let mut replies =
        ServerReflectionClient::new(channel).server_reflection_info(asked).await.unwrap().into_inner();
    let reply = replies.try_next().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(list)) = reply else { panic!("{reply:?}") };
    for name in ["weir.v1.Orchestrator", "weir.v1.Workers", "grpc.health.v1.Health"] {
        assert!(list.service.iter().any(|service| service.name == name), "{name} is not in {list:?}");
    }
}
