//! The audit log, and the requests that it makes safe to repeat; owners and expected versions.

use serde_json::{Value, json};

use crate::{
    support::{
        database::{Database, on_both_stores},
        rest::{Reply, Rest, column},
    },
    workspaces::guarded,
};

on_both_stores!(
    every_change_is_recorded_once_with_who_made_it,
    a_repeat_of_a_bulk_action_keeps_to_the_runs_of_the_first,
    a_repeat_does_not_steer_a_schedule_or_erase_a_run_again,
    an_owner_stays_until_another_is_named,
);

const GATE: &str = "{name: gate, pipeline: [{task: wait, name: Pause}]}";

fn puts() -> [(&'static str, Value); 3] {
    [
        ("/limits/bank", json!({"concurrency": 1})),
        (
            "/schedules/yearly",
            json!({"pipeline": "gate", "cron": "0 0 1 1 *", "input": {"note": "unspoken"}}),
        ),
        (
            "/components/Hook",
            json!({"url": "http://127.0.0.1:1/?key=unspoken", "headers": {"X-Key": "unspoken"}}),
        ),
    ]
}

async fn with_key(caller: &Rest, method: &str, path: &str, key: &str, body: Value) -> Reply {
    caller.request(method, path).header("Idempotency-Key", key).body(body).send().await
}

async fn every_change_is_recorded_once_with_who_made_it(database: &Database) {
    let server = guarded(database).await;
    server.make_workspace("north").await;
    let kim = server.make_caller(json!({"name": "kim", "role": "admin"})).await;
    // The second time changes nothing.
    for _ in 0..2 {
        kim.publish(GATE).await;
        for (path, body) in puts() {
            kim.put(path, body).await.ok();
        }
    }
    kim.put("/limits/bank", json!({})).await.refused(422, "invalid_request");
    kim.put("/secrets/KEY", json!({"value": "unspoken"})).await.ok();
    let token = kim.post("/tokens", json!({"name": "lee", "role": "viewer"})).await.id();
    for step in ["pause", "resume"] {
        kim.post(&format!("/schedules/yearly/{step}"), json!({})).await.ok();
    }
    let run = kim.begin("gate", json!({})).await;
    kim.get(&format!("/runs/{run}?reveal=true")).await.ok();
    for dry_run in [true, false] {
        let (filter, data) = (json!({"pipeline": "gate"}), json!({"note": "unspoken"}));
        let bulk =
            json!({"action": "resume", "task": "wait", "filter": filter, "data": data, "dry_run": dry_run});
        kim.post("/runs/bulk", bulk).await.ok();
    }
    let (run_path, token_path) = (format!("/runs/{run}"), format!("/tokens/{token}"));
    for path in puts().map(|(path, _)| path).into_iter().chain([
        &run_path,
        &token_path,
        "/secrets/KEY",
        "/pipelines/gate",
    ]) {
        kim.delete(path).await.expect(204);
    }

    let entries = kim.list("/audit?by=kim&limit=3").await;
    let told = entries.iter().rev().map(|it| format!("{} {}", it["action"], it["subject"]).replace('"', ""));
    let expected = format!(
        "pipeline.publish gate, limit.put bank, schedule.put yearly, webhook.put Hook, secret.put KEY, token.create lee, \
         schedule.pause yearly, schedule.resume yearly, run.reveal {run}, run.bulk gate, limit.delete bank, \
         schedule.delete yearly, webhook.delete Hook, run.delete {run}, token.revoke lee, secret.delete KEY, \
         pipeline.delete gate"
    );
    assert_eq!(told.collect::<Vec<_>>().join(", "), expected);
    assert!(!json!(entries).to_string().contains("unspoken"));
    let bulk = json!({"action": "resume", "filter": {"pipeline": "gate"}, "matched": 1, "task": "wait"});
    assert_eq!(column(&kim.list("/audit?action=run.bulk").await, "detail"), json!([bulk]));
    let at = |index: usize| entries[index]["at"].as_str().unwrap();
    assert_eq!(kim.list(&format!("/audit?since={}&until={}", at(3), at(1))).await, entries[2..4]);

    // Only the server's admin learns of other workspaces.
    assert_eq!(column(&kim.list("/audit?by=admin").await, "subject"), json!(["kim"]));
    assert_eq!(column(&server.list("/audit?by=admin").await, "subject"), json!(["kim", "north"]));
}

async fn a_repeat_of_a_bulk_action_keeps_to_the_runs_of_the_first(database: &Database) {
    let server = guarded(database).await;
    server
        .publish("{name: gate, pipeline: [{task: a, name: Pause}, {task: b, name: Pause, depends: a}]}")
        .await;
    let first = server.begin("gate", json!({})).await;
    let cancel = json!({"action": "cancel", "filter": {"status": "blocked"}});
    let reply = with_key(&server, "POST", "/runs/bulk", "once", cancel.clone()).await.ok();
    assert_eq!(reply["done"], json!([first]));

    server.post(&format!("/runs/{first}/retry"), json!({})).await.ok();
    let later = server.begin("gate", json!({})).await;
    assert_eq!(with_key(&server, "POST", "/runs/bulk", "once", cancel).await.ok(), reply);
    for run in [first, later] {
        assert_eq!(server.run(&run).await["status"], "blocked");
    }
    assert_eq!(server.list("/audit?action=run.bulk").await.len(), 1);
    let other = json!({"action": "cancel", "filter": {"pipeline": "gate"}});
    with_key(&server, "POST", "/runs/bulk", "once", other).await.refused(409, "idempotency_conflict");
}

async fn a_repeat_does_not_steer_a_schedule_or_erase_a_run_again(database: &Database) {
    let server = guarded(database).await;
    server.publish("{name: job, pipeline: [{task: a, name: Set}]}").await;
    server.put("/schedules/yearly", json!({"pipeline": "job", "cron": "0 0 1 1 *"})).await.ok();
    let steer = async |step, key| {
        with_key(&server, "POST", &format!("/schedules/yearly/{step}"), key, json!({})).await
    };
    for (key, ticks) in [("first", 1), ("first", 1), ("second", 2)] {
        steer("trigger", key).await.ok();
        assert_eq!(server.until_ended("schedule=yearly", ticks).await.len(), ticks);
    }
    assert_eq!(server.list("/audit?action=schedule.trigger").await.len(), 2);
    steer("pause", "first").await.refused(409, "idempotency_conflict");
    steer("pause", "third").await.ok();
    steer("resume", "fourth").await.ok();
    assert_eq!(steer("pause", "third").await.ok()["paused"], false);

    for force in [false, true] {
        let start = async || server.post("/runs", json!({"pipeline": "job", "key": "A-17"})).await.id();
        let (older, newer) = (start().await, start().await);
        for _ in 0..2 {
            let path = format!("/pipelines/job/keys/A-17?force={force}");
            with_key(&server, "DELETE", &path, &force.to_string(), json!({})).await.expect(204);
        }
        server.get(&format!("/runs/{newer}")).await.expect(404);
        server.get(&format!("/runs/{older}")).await.expect(200);
    }
}

async fn an_owner_stays_until_another_is_named(database: &Database) {
    let mut server = guarded(database).await;
    for (query, owner) in
        [("", json!(null)), ("?owner=shop", json!("shop")), ("", json!("shop")), ("?owner=ops", json!("ops"))]
    {
        assert_eq!(
            server.request("POST", &format!("/pipelines{query}")).body(GATE).send().await.ok()["version"],
            1
        );
        assert_eq!(server.get("/pipelines/gate").await.ok()["owner"], owner);
        for (path, body) in puts() {
            assert_eq!(server.put(&format!("{path}{query}"), body).await.ok()["owner"], owner, "{path}");
        }
        // No PUT lifts this.
        server.post("/schedules/yearly/pause", json!({})).await.ok();
    }
    assert_eq!(server.list("/audit?action=schedule.pause").await.len(), 1);
    server.publish(&GATE.replace("wait", "rest")).await;
    server.restart().await;
    for list in ["/pipelines", "/limits", "/schedules", "/components"] {
        assert_eq!(server.list(list).await.iter().filter(|item| item["owner"] == "ops").count(), 1, "{list}");
    }
    server.put("/limits/bank?owner=", json!({"concurrency": 1})).await.refused(422, "invalid_request");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn of_two_publishers_who_expect_one_version_one_wins() {
    let database = Database::postgres().await;
    let (first, second) = (guarded(&database).await, guarded(&database).await);
    let kim = second.make_caller(json!({"name": "kim", "role": "admin"})).await;
    let publish = async |caller: &Rest, expected: u32, task: &str| {
        let text = GATE.replace("wait", &format!("{task}{expected}"));
        caller.request("POST", &format!("/pipelines?expect_version={expected}")).body(text).send().await
    };
    for expected in 0..5 {
        let (ours, theirs) = tokio::join!(publish(&first, expected, "a"), publish(&kim, expected, "b"));
        let (winner, loser) = if ours.status == 201 { ("admin", theirs) } else { ("kim", ours) };
        loser.refused(409, "version_conflict");
        assert_eq!(first.get(&format!("/pipelines/gate?version={}", expected + 1)).await.ok()["by"], winner);
    }
    first.delete("/pipelines/gate").await.expect(204);
    publish(&first, 5, "a").await.refused(409, "version_conflict");
    assert_eq!(publish(&first, 0, "a").await.expect(201)["version"], 6);
}
