//! Deleting a workspace.

use super::*;
use crate::support::worker::echo;

on_both_stores!(it_waits_for_runs_and_the_next_of_its_name_inherits_nothing);

const NOTE: &str = "a-note-of-the-north";

async fn furnish(north: &Rest) -> Value {
    north.publish(&GATE.replace("{name", &format!("{{description: {NOTE}, name"))).await;
    north.publish("{name: tick, pipeline: [{task: a, name: Set}]}").await;
    north.put("/secrets/KEY", json!({"value": NOTE})).await.expect(201);
    north.put("/limits/bank", json!({"concurrency": 1})).await.expect(201);
    north.put("/components/Hook", json!({"url": format!("http://127.0.0.1:1/{NOTE}")})).await.expect(201);
    let schedule = json!({"pipeline": "tick", "every": "1h", "input": {"note": NOTE}, "tenants": [NOTE]});
    north.put("/schedules/hourly", schedule).await.expect(201);
    let tick = north.until_ended("schedule=hourly", 1).await.remove(0);
    assert_eq!(north.run(tick["id"].as_str().unwrap()).await["input"]["tick"], 1);
    let start = json!({"pipeline": "gate", "key": NOTE, "input": {"note": NOTE}});
    north.request("POST", "/runs").header("Idempotency-Key", "once").body(start).send().await.expect(201)
}

async fn it_waits_for_runs_and_the_next_of_its_name_inherits_nothing(database: &Database) {
    let server = guarded(database).await;
    let north = server.make_workspace("north").await;
    let path = format!("/runs/{}", furnish(&north).await["id"].as_str().unwrap());
    let kim = north.make_caller(json!({"name": NOTE, "role": "admin"})).await;
    let _worker = worker_of(&north, echo("Work"));
    until("the worker", async || north.list("/workers").await.len() == 1).await;

    server.delete("/workspaces/north").await.refused(409, "workspace_in_use");
    kim.post(&format!("{path}/cancel"), json!({})).await.ok();
    server.delete("/workspaces/north").await.expect(204);
    server.delete("/workspaces/north").await.refused(404, "not_found");
    north.get("/runs").await.refused(404, "not_found");
    if database.is_postgres() {
        let is_erased = async || memchr::memmem::find(&database.dump().await, NOTE.as_bytes()).is_none();
        until("every row to be gone", is_erased).await;
    }

    server.make_workspace("north").await;
    kim.get("/runs").await.refused(401, "unauthenticated");
    north.get(&path).await.refused(404, "not_found");
    for list in ["/runs", "/pipelines", "/secrets", "/limits", "/schedules", "/tokens", "/audit"] {
        assert_eq!(north.list(list).await, [json!(null); 0], "{list}");
    }
    assert!(!metrics(&north).await.contains("weir_runs_total"));
    assert_eq!(furnish(&north).await["version"], 1);
}
