//! A call that never left is not counted as lost, and is not undone.

use serde_json::json;

use super::{Bank, place_orders};
use crate::support::{
    database::{Database, on_both_stores},
    server::{Port, Server},
};

on_both_stores!(a_task_that_waits_under_a_limit_survives_seven_kills);

async fn a_task_that_waits_under_a_limit_survives_seven_kills(database: &Database) {
    let mut server = Server::start(database).await;
    let bank = Bank::opened(&server).await;
    server.put("/limits/bank", json!({"rate": "1/d"})).await.ok();
    let order = "{name: order, pipeline: [{task: charge, name: Charge, limit: bank, compensate: Refund}]}";
    server.publish(order).await;
    server.until_status(&server.begin("order", json!({})).await, "success").await;
    let waiting = server.begin("order", json!({})).await;

    for _ in 0..7 {
        server.until_waiting(&waiting, "limit").await;
        server.restart().await;
    }
    server.delete("/limits/bank").await.expect(204);
    bank.charges_once(&server, 2).await;
    assert_eq!(bank.mock.received()[1].body["delivery"], 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_call_whose_connection_is_refused_is_not_undone() {
    let (database, closed) = (Database::sqlite(), Port::reserve());
    let server = Server::start(&database).await;
    let (bank, url) = (Bank::opened(&server).await, format!("http://{}", closed.address));
    server.put("/components/Charge", json!({"url": url})).await.ok();
    place_orders(&server, 1).await;
    let post = json!({"task": "post", "name": "Http", "params": {"Url": url}, "compensate": "Refund"});
    server.publish(&json!({"name": "post", "pipeline": [post]}).to_string()).await;
    server.begin("post", json!({})).await;

    for run in server.until_ended("status=failure", 2).await {
        assert_eq!(run["error"]["code"], "http_error");
    }
    assert_eq!(bank.calls(), json!([]));
}
