//! The order of waiting attempts, backlogs, and holds.

use serde_json::{Value, json};
use weir::client::worker::Worker;

use crate::support::{
    database::{Database, on_both_stores},
    server::Server,
    until,
    worker::{Crew, Desk, echo},
};

on_both_stores!(
    attempts_go_by_priority_and_then_tenants_take_turns,
    a_parked_backlog_comes_back_in_order,
    parked_runs_come_back_by_priority,
    a_new_limit_holds_the_calls_that_wait_already,
    no_permit_is_taken_without_a_slot,
    each_tenant_has_its_own_share,
    a_held_run_keeps_its_undo_back,
    a_held_pipeline_is_held_where_it_is_nested,
);

const SHOP: &str = "
name: shop
tenant: ${ customer }
pipeline: [{task: work, name: Work, limit: partner, params: {n: '${ n }'}}]";

fn one_slot(server: &Server, desk: &Desk) -> Crew {
    Crew::start(Worker::new([server.url()]).slots(1).serve(desk.component("Work")))
}

async fn order(server: &Server, customer: &str, n: usize) -> String {
    server.begin("shop", json!({"customer": customer, "n": n})).await
}

async fn pass(desk: &Desk, count: usize) -> Vec<Value> {
    let mut served = Vec::new();
    for _ in 0..count {
        let call = desk.next().await;
        served.push(call.param("n"));
        call.pass();
    }
    served
}

async fn attempts_go_by_priority_and_then_tenants_take_turns(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = one_slot(&server, &desk);
    server.publish(SHOP).await;
    order(&server, "first", 0).await;
    let first = desk.next().await;
    for (n, (customer, priority)) in
        (1..).zip([("a", "low"), ("a", "normal"), ("a", "normal"), ("b", "normal"), ("b", "high")])
    {
        let start =
            json!({"pipeline": "shop", "priority": priority, "input": {"customer": customer, "n": n}});
        assert_eq!(server.post("/runs", start).await.expect(201)["tenant"], customer);
    }
    first.pass();
    assert_eq!(pass(&desk, 5).await, [5, 2, 4, 3, 1]);
    server
        .post("/runs", json!({"pipeline": "shop", "input": {"customer": []}}))
        .await
        .refused(422, "invalid_input");
}

async fn a_parked_backlog_comes_back_in_order(database: &Database) {
    const RUNS: usize = 60;
    let mut server = Server::start_with(database, &[("WEIR_LIMITS_MEMORY_BYTES", "60000")]).await;
    server.put("/limits/partner", json!({"concurrency": 1})).await.ok();
    server.publish(SHOP).await;
    let mut runs = Vec::new();
    for n in 0..RUNS {
        runs.push(order(&server, "large", n).await);
    }
    runs.push(order(&server, "small", RUNS).await);
    server.post(&format!("/runs/{}/cancel", runs.remove(30)), json!({})).await.ok();
    for run in &runs {
        until("a run to be parked", async || database.is_parked(run).await).await;
    }

    server.restart().await;
    let desk = Desk::default();
    let _worker = one_slot(&server, &desk);
    let mut served = pass(&desk, RUNS).await;
    let small = served.iter().position(|n| *n == RUNS).unwrap();
    served.remove(small);
    assert!(small < 10, "the small tenant was served at place {small}");
    assert_eq!(served, (0..RUNS).filter(|&n| n != 30).collect::<Vec<_>>());
}

async fn parked_runs_come_back_by_priority(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    server.publish(SHOP).await;
    let mut runs = Vec::new();
    for (n, priority) in ["low", "high", "normal", "high"].into_iter().enumerate() {
        let start = json!({"pipeline": "shop", "priority": priority, "input": {"customer": "a", "n": n}});
        runs.push(server.post("/runs", start).await.id());
    }
    for run in &runs {
        until("a run to be parked", async || database.is_parked(run).await).await;
    }
    let _worker = one_slot(&server, &desk);
    assert_eq!(pass(&desk, 4).await, [1, 3, 2, 0]);
}

async fn a_new_limit_holds_the_calls_that_wait_already(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = one_slot(&server, &desk);
    server.publish(SHOP).await;
    let runs = [order(&server, "a", 0).await, order(&server, "a", 1).await, order(&server, "a", 2).await];
    let first = desk.next().await;
    server.put("/limits/partner", json!({"rate": "1/h"})).await.ok();
    order(&server, "a", 3).await;
    first.pass();
    assert_eq!(pass(&desk, 1).await, [1]);
    server.until_status(&runs[1], "success").await;
    assert!(desk.is_clear());
}

async fn no_permit_is_taken_without_a_slot(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = one_slot(&server, &desk);
    server.put("/limits/partner", json!({"concurrency": 5})).await.ok();
    server.publish(SHOP).await;
    for n in 0..3 {
        order(&server, "a", n).await;
    }
    let first = desk.next().await;
    assert_eq!(server.get("/limits/partner").await.ok()["in_flight"], 1);
    first.pass();
    assert_eq!(pass(&desk, 2).await, [1, 2]);
}

async fn each_tenant_has_its_own_share(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.put("/limits/partner", json!({"each": {}})).await.refused(422, "invalid_request");
    server.put("/limits/partner", json!({"each": {"concurrency": 1}})).await.ok();
    server.publish(SHOP).await;
    order(&server, "a", 0).await;
    let first = desk.next().await;
    order(&server, "a", 1).await;
    order(&server, "b", 2).await;
    assert_eq!(pass(&desk, 1).await, [2]);
    first.pass();
    assert_eq!(pass(&desk, 1).await, [1]);
}

async fn a_held_run_keeps_its_undo_back(database: &Database) {
    let (server, desk) = (Server::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Work"), echo("Undo")]);
    server
        .publish("{name: p, pipeline: [{task: a, name: Work, compensate: Undo}, {task: b, name: Work, depends: a}]}")
        .await;
    let run = server.begin("p", json!({})).await;
    let call = desk.next().await;
    let held = server.post(&format!("/runs/{run}/hold"), json!({"reason": "fraud"})).await.ok();
    assert_eq!(held["hold"]["reason"], "fraud");
    call.pass();
    server.until_waiting(&run, "hold").await;
    let cancelled = server.post(&format!("/runs/{run}/cancel"), json!({})).await.ok();
    assert_eq!(
        (&cancelled["waiting"][0]["task"], &cancelled["waiting"][0]["for"]),
        (&json!("a:undo"), &json!("hold"))
    );

    server.post(&format!("/runs/{run}/release"), json!({})).await.ok();
    server.until_status(&run, "cancelled").await;
    assert!(desk.is_clear());
    server.post(&format!("/runs/{run}/hold"), json!({})).await.refused(409, "run_ended");
}

async fn a_held_pipeline_is_held_where_it_is_nested(database: &Database) {
    let (mut server, desk) = (Server::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish("{name: inner, pipeline: [{task: a, name: Work}]}").await;
    server
        .publish("{name: outer, pipeline: [{task: sub, name: SubPipeline, params: {Pipeline: inner}}]}")
        .await;
    server.post("/pipelines/iner/hold", json!({})).await.refused(404, "not_found");
    server.post("/pipelines/inner/hold", json!({})).await.ok();
    let run = server.begin("outer", json!({})).await;
    server.until_waiting(&run, "hold").await;
    until("the run to be parked", async || database.is_parked(&run).await).await;

    server.restart().await;
    assert!(server.get("/pipelines/inner").await.ok()["hold"].is_object());
    assert_eq!(server.list("/runs?waiting=hold").await.len(), 1);
    assert!(desk.is_clear());
    server.post("/pipelines/inner/release", json!({})).await.ok();
    desk.next().await.pass();
    server.until_status(&run, "success").await;
}
