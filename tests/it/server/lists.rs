//! Many runs at once: filters, counts, bulk actions and retention.

use serde_json::{Value, json};

use super::{GATE, JOB};
use crate::support::{
    database::{Database, on_both_stores},
    rest::column,
    server::Server,
    until,
};

on_both_stores!(
    filters_and_counts_find_runs,
    bulk_actions_mend_many_runs,
    ended_runs_are_erased_after_their_retention
);

const CHECK: &str = "{name: check, pipeline: [{task: test, name: Expression, params: {Expr: fine}}]}";

async fn filters_and_counts_find_runs(database: &Database) {
    let server = Server::start(database).await;
    for definition in [GATE, JOB, CHECK] {
        server.publish(definition).await;
    }
    let start = async |start: Value| server.post("/runs", start).await.ok();
    start(json!({"pipeline": "check", "key": "good", "input": {"fine": true}, "labels": {"shop": "north"}}))
        .await;
    start(json!({"pipeline": "check", "key": "bad", "input": {"fine": false}})).await;
    let held =
        start(json!({"pipeline": "gate", "key": "held", "labels": {"shop": "north", "tier": "a:b"}})).await;
    server.publish(&JOB.replace("name: job", "name: job, description: newer")).await;
    start(json!({"pipeline": "job", "key": "unserved"})).await;

    let (id, at) = (held["id"].as_str().unwrap(), held["created_at"].as_str().unwrap());
    for query in ["id=1234567", "id=%2B1234567", "status=failure,", "label=shop"] {
        server.get(&format!("/runs?{query}")).await.refused(422, "invalid_request");
        server.get(&format!("/runs/summary?{query}")).await.refused(422, "invalid_request");
    }
    let metrics = server.get("/metrics").await.ok();
    for sample in [
        r#"weir_runs_unfinished{pipeline="gate",status="blocked"} 1"#,
        r#"weir_runs_waiting{pipeline="job",wait="worker"} 1"#,
        r#"weir_oldest_unfinished_run_age_seconds{pipeline="gate"}"#,
    ] {
        assert!(metrics.as_str().unwrap().contains(sample), "{sample} in {metrics}");
    }
    for (query, keys) in [
        ("limit=1", json!(["unserved", "held", "bad", "good"])),
        ("pipeline=check&limit=1", json!(["bad", "good"])),
        ("status=success", json!(["good"])),
        ("status=blocked", json!(["held"])),
        ("status=failure,blocked", json!(["held", "bad"])),
        (&format!("id={id}"), json!(["held"])),
        (&format!("id={}", id[28..].to_uppercase()), json!(["held"])),
        (&format!("id={id}&pipeline=job"), json!([])),
        (&format!("ended_until={at}"), json!(["bad", "good"])),
        (&format!("ended_since={at}"), json!([])),
        ("pipeline=gate&label=shop:north", json!(["held"])),
        ("key=bad", json!(["bad"])),
        ("version=2", json!(["unserved"])),
        ("label=shop:north", json!(["held", "good"])),
        ("label=shop:north&label=tier:a:b", json!(["held"])),
        ("error=not_true", json!(["bad"])),
        ("waiting=resume", json!(["held"])),
        ("task=work", json!(["unserved"])),
        ("component=Work", json!(["unserved"])),
        ("waiting=resume&task=work", json!([])),
        (&format!("since={at}"), json!(["unserved", "held"])),
        (&format!("until={at}"), json!(["bad", "good"])),
    ] {
        assert_eq!(column(&server.list(&format!("/runs?{query}")).await, "key"), keys, "{query}");
    }
    for (query, counts) in [
        ("by=pipeline", json!({"check": 2, "gate": 1, "job": 1})),
        ("by=status&pipeline=check", json!({"success": 1, "failure": 1})),
        ("by=label:shop", json!({"north": 2})),
        (&format!("by=pipeline&since={at}"), json!({"gate": 1, "job": 1})),
        (&format!("by=status&ended_until={at}"), json!({"success": 1, "failure": 1})),
        ("by=minute&key=held", json!({format!("{}:00.000000Z", &at[..16]): 1})),
        ("by=hour&pipeline=gate", json!({format!("{}:00:00.000000Z", &at[..13]): 1})),
        ("by=error", json!({"not_true": 1})),
        ("by=waiting", json!({"resume": 1, "worker": 1})),
        ("by=task&label=shop:north", json!({"wait": 1})),
        ("by=component&waiting=worker", json!({"Work": 1})),
    ] {
        let summary = server.get(&format!("/runs/summary?{query}")).await.ok();
        let items = summary["items"].as_array().unwrap().iter();
        let actual: Value =
            items.map(|item| (item["value"].as_str().unwrap(), item["count"].clone())).collect();
        assert_eq!((actual, &summary["partial"]), (counts, &json!(false)), "{query}");
    }
}

async fn bulk_actions_mend_many_runs(database: &Database) {
    let server = Server::start(database).await;
    for definition in [GATE, JOB, CHECK] {
        server.publish(definition).await;
    }
    for _ in 0..3 {
        for pipeline in ["gate", "job", "check"] {
            server.begin(pipeline, json!({"fine": false})).await;
        }
    }
    let bulk = async |request: Value| {
        let reply = server.post("/runs/bulk", request).await.ok();
        (reply["done"].as_array().unwrap().len(), column(reply["refused"].as_array().unwrap(), "code"))
    };
    let all_done = (3, json!([]));

    let retry = |dry_run| json!({"action": "retry", "filter": {"error": "not_true"}, "data": {"fine": true}, "dry_run": dry_run});
    assert_eq!(bulk(retry(true)).await, all_done);
    assert_eq!(server.list("/runs?status=failure").await.len(), 3);
    assert_eq!(bulk(retry(false)).await, all_done);

    let unnamed = bulk(json!({"action": "resume", "filter": {"pipeline": "gate"}})).await;
    assert_eq!(unnamed, (0, json!(vec!["not_blocked"; 3])));
    assert_eq!(
        bulk(json!({"action": "resume", "filter": {"pipeline": "gate"}, "task": "wait"})).await,
        all_done
    );
    assert_eq!(bulk(json!({"action": "cancel", "filter": {"component": "Work"}})).await, all_done);

    let counts = json!([{"value": "success", "count": 6}, {"value": "cancelled", "count": 3}]);
    assert_eq!(server.get("/runs/summary?by=status").await.ok()["items"], counts);
}

async fn ended_runs_are_erased_after_their_retention(database: &Database) {
    let mut server = Server::start_with(database, &[("WEIR_RETENTION_SUCCESS", "1ms")]).await;
    server.publish(CHECK).await;
    server.publish(&CHECK.replace("name: check", "name: own, retention: {success: 1d, failure: 1ms}")).await;
    for pipeline in ["check", "own"] {
        for fine in [true, false] {
            server.post("/runs", json!({"pipeline": pipeline, "key": format!("{pipeline} {fine}"), "input": {"fine": fine}})).await.ok();
        }
    }
    // A server sweeps as it starts, which spares the wait for the next sweep.
    server.restart().await;
    until("two runs to be erased", async || server.list("/runs").await.len() <= 2).await;
    assert_eq!(column(&server.list("/runs").await, "key"), json!(["own true", "check false"]));
    server.get("/pipelines/check/keys/check%20true").await.refused(404, "not_found");
}
