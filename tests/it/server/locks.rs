//! A definition's `lock`.

use serde_json::{Value, json};

use crate::support::{
    database::{Database, on_both_stores},
    server::Server,
    worker::{Crew, Desk},
};

on_both_stores!(
    a_queue_keeps_its_order_across_a_crash,
    a_cancelled_waiter_frees_nothing,
    a_list_names_the_holders,
    an_active_lock_is_given_up_while_blocked_and_queued_for_again,
);

async fn act(server: &Server, id: &str, action: &str) -> Value {
    server.post(&format!("/runs/{id}/{action}"), json!({})).await.ok()
}

async fn a_queue_keeps_its_order_across_a_crash(database: &Database) {
    let mut server = Server::start(database).await;
    server.publish("{name: till, lock: '${ account }', pipeline: [{task: wait, name: Pause}]}").await;
    let mut queue = Vec::new();
    for _ in 0..4 {
        queue.push(server.begin("till", json!({"account": 7})).await);
    }
    let elsewhere = server.begin("till", json!({"account": 8})).await;
    server.until_status(&elsewhere, "blocked").await;
    server.post("/runs", json!({"pipeline": "till"})).await.refused(422, "invalid_input");

    for (place, id) in queue.iter().enumerate() {
        server.until_status(id, "blocked").await;
        for behind in &queue[place + 1..] {
            let run = server.run(behind).await;
            assert_eq!((&run["status"], &run["waiting"][0]["holders"]), (&json!("queued"), &json!([id])));
        }
        act(&server, id, "resume").await;
        if place == 1 {
            server.restart().await;
        }
    }
}

async fn a_cancelled_waiter_frees_nothing(database: &Database) {
    let server = Server::start(database).await;
    server
        .publish("{name: lift, lock: {key: '${ 1 }', limit: 2}, pipeline: [{task: wait, name: Pause}]}")
        .await;
    let begin = async || server.begin("lift", json!({})).await;
    let (first, second, impatient, last) = (begin().await, begin().await, begin().await, begin().await);
    server.until_status(&second, "blocked").await;
    assert_eq!(act(&server, &impatient, "cancel").await["status"], "cancelled");
    assert_eq!(act(&server, &impatient, "retry").await["status"], "queued");
    assert_eq!(server.run(&last).await["waiting"][0]["holders"], json!([first, second]));

    act(&server, &first, "cancel").await;
    server.until_status(&last, "blocked").await;
    assert_eq!(server.run(&impatient).await["waiting"][0]["holders"], json!([second, last]));
}

async fn an_active_lock_is_given_up_while_blocked_and_queued_for_again(database: &Database) {
    let server = Server::start(database).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    let review = "
name: review
lock: {key: '${ 1 }', hold: active}
pipeline: [{task: wait, name: Pause}, {task: work, name: Work, depends: wait}]";
    server.publish(review).await;
    let (first, second) = (server.begin("review", json!({})).await, server.begin("review", json!({})).await);
    server.until_status(&second, "blocked").await;

    act(&server, &second, "resume").await;
    let holding = desk.next().await;
    assert_eq!(holding.task().run_id.to_string(), second);
    let queued = act(&server, &first, "resume").await;
    assert_eq!((&queued["status"], &queued["waiting"][0]["holders"]), (&json!("queued"), &json!([second])));
    assert!(desk.is_clear());
    holding.pass();
    desk.next().await.pass();
    server.until_status(&first, "success").await;
}

async fn a_list_names_the_holders(database: &Database) {
    let server = Server::start(database).await;
    server.publish("{name: p, lock: '${ 1 }', pipeline: [{task: wait, name: Pause}]}").await;
    let holder = server.begin("p", json!({})).await;
    server.until_status(&holder, "blocked").await;
    server.begin("p", json!({})).await;
    assert_eq!(server.list("/runs?waiting=lock").await[0]["waiting"][0]["holders"], json!([holder]));
}
