//! Tokens for some pipelines, actions or components.

use weir::model::Code;

use super::*;
use crate::support::{patiently, worker::echo};

on_both_stores!(a_token_for_some_pipelines_learns_nothing_of_the_others);

async fn a_token_for_some_pipelines_learns_nothing_of_the_others(database: &Database) {
    let server = guarded(database).await;
    for (name, text) in [("shop1", GATE), ("shop-order", GATE)] {
        server.publish(&text.replace("gate", name)).await;
        server
            .put(&format!("/schedules/{name}"), json!({"pipeline": name, "cron": YEARLY}))
            .await
            .expect(201);
    }
    server
        .publish("{name: shop-nest, pipeline: [{task: a, name: SubPipeline, params: {Pipeline: shop1}}]}")
        .await;
    let till = server.make_caller(json!({"name": "till", "role": "operator", "pipelines": ["shop-*"]})).await;
    let (mut ours, mut hidden) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        ours.insert(0, till.begin("shop-order", json!({})).await);
        let start = server.request("POST", "/runs").header("Idempotency-Key", &format!("k{}", hidden.len()));
        hidden.push(
            start.body(json!({"pipeline": "shop1", "key": format!("k{}", hidden.len())})).send().await.id(),
        );
    }
    server.post(&format!("/runs/{}/cancel", hidden[1]), json!({})).await.ok();
    assert_eq!(column(&till.list("/runs?limit=1").await, "id"), json!(ours));
    assert_eq!(column(&till.list("/schedules").await, "name"), json!(["shop-order"]));

    let reuse =
        till.request("POST", "/runs").header("Idempotency-Key", "k0").body(json!({"pipeline": "shop-order"}));
    let cancel_all = json!({"action": "cancel", "filter": {"since": "2020-01-01T00:00:00Z"}});
    let replies = [
        (200, till.get("/runs?limit=1").await),
        (200, till.get("/runs/summary?by=pipeline").await),
        (200, till.get("/pipelines").await),
        (200, till.post("/runs/bulk", cancel_all).await),
        (200, till.get("/metrics").await),
        (404, till.post("/runs", json!({"pipeline": "shop-1"})).await),
        (404, till.get("/pipelines/shop-1").await),
        (409, reuse.send().await),
    ];
    for (status, reply) in replies {
        let text = reply.expect(status).to_string();
        assert!(!text.contains("shop1") && !hidden.iter().any(|id| text.contains(id)), "{text}");
    }
    let seen = metrics(&till).await;
    assert!(seen.contains(r#"weir_runs_total{pipeline="shop-order",status="cancelled"} 3"#), "{seen}");
    assert!(!seen.contains("weir_runs_in_memory"), "{seen}");

    till.post("/runs", json!({"pipeline": "shop1"})).await.refused(403, "forbidden");
    till.post("/schedules/shop1/trigger", json!({})).await.refused(404, "not_found");
    for run in [format!("/runs/{}", hidden[0]), "/pipelines/shop1/keys/k0".to_owned()] {
        till.get(&run).await.refused(404, "not_found");
        till.post(&format!("{run}/cancel"), json!({})).await.refused(404, "not_found");
    }
    assert_eq!(server.run(&hidden[0]).await["status"], "blocked");
    assert_eq!(till.post("/schedules/shop-order/pause", json!({})).await.ok()["paused"], true);
    till.until_waiting(&till.begin("shop-nest", json!({})).await, "event").await;
}

#[tokio::test]
async fn each_action_allows_only_its_own_requests() {
    let database = Database::sqlite();
    let server = guarded(&database).await;
    let run = format!("/runs/{}", weir::model::RunId::generate());
    let bulk = |action| ("/runs/bulk".to_owned(), json!({"action": action, "filter": {"key": "none"}}));
    let requests = [
        ("start", ("/runs".to_owned(), json!({"pipeline": "absent"}))),
        ("send", (format!("{run}/events"), json!({"event": "go"}))),
        ("resume", (format!("{run}/resume"), json!({}))),
        ("resume", bulk("resume")),
        ("cancel", (format!("{run}/cancel"), json!({}))),
        ("cancel", bulk("cancel")),
        ("retry", (format!("{run}/retry"), json!({}))),
        ("retry", bulk("retry")),
        ("resolve", (format!("{run}/tasks/a/resolve"), json!({"status": "success"}))),
        ("hold", (format!("{run}/hold"), json!({}))),
        ("hold", ("/pipelines/absent/release".to_owned(), json!({}))),
        ("schedule", ("/schedules/absent/trigger".to_owned(), json!({}))),
        ("schedule", ("/schedules/absent/pause".to_owned(), json!({}))),
        ("schedule", ("/schedules/absent/resume".to_owned(), json!({}))),
    ];
    for (allowed, _) in &requests {
        let caller =
            server.make_caller(json!({"name": "one", "role": "operator", "actions": [allowed]})).await;
        for (needed, (path, body)) in &requests {
            let status = caller.post(path, body.clone()).await.status;
            assert_eq!(status == 403, needed != allowed, "{path} with {allowed}: {status}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_worker_registers_only_its_components() {
    let database = Database::sqlite();
    let server = guarded(&database).await;
    let caller =
        server.make_caller(json!({"name": "mail", "role": "worker", "components": ["mail/*"]})).await;
    let greedy = Worker::new([server.url()])
        .credentials(caller.credentials())
        .serve(echo("mail/Send"))
        .serve(echo("Charge"));
    let refusal = patiently("a refusal", greedy.run(std::future::pending())).await.unwrap_err();
    assert!(refusal.code == Code::Forbidden && refusal.detail.contains("Charge"), "{refusal}");
    let _worker = worker_of(&caller, echo("mail/Send"));
    until("the worker", async || server.list("/workers").await.len() == 1).await;
}
