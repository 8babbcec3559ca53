//! Costly runs, slow hosts and a shortage of descriptors hold up or fail nothing else.

use std::{net::Ipv4Addr, process::Command, time::Duration};

use serde_json::{Value, json};
use tokio::{net::TcpSocket, time::sleep};

use super::{Bank, TRIFLE, place_orders};
use crate::support::{
    database::Database,
    mock::Mock,
    server::{Server, weir},
};

/// Hours of work in all, though each expression is within its limits.
const COSTLY: &str = "
name: costly
pipeline:
  - task: search
    name: Loop
    params:
      Items: ${ lists.range(100000) }
      Keep: last
      Pipeline:
        pipeline:
          - task: compare
            name: Set
            params: {found: '${ lists.range(200).exists(x, lists.range(200).exists(y, x * y < 0)) }'}";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn beside_costly_runs_a_cheap_one_ends_and_they_can_be_cancelled() {
    let database = Database::sqlite();
    let server = Server::start(&database).await;
    server.publish(TRIFLE).await;
    server.publish(COSTLY).await;
    let mut costly = Vec::new();
    for _ in 0..4 {
        costly.push(server.begin("costly", json!({})).await);
    }

    server.get("/healthz").await.expect(200);
    server.until_status(&server.begin("trifle", json!({})).await, "success").await;
    for id in &costly {
        server.post(&format!("/runs/{id}/cancel"), json!({})).await.ok();
        server.until_status(id, "cancelled").await;
    }
}

/// `options` are those of the shell's `ulimit`.
async fn start_under_ulimit(database: &Database, options: &str) -> Server {
    let (weir, mut shell) = (weir(), Command::new("sh"));
    shell.arg("-c").arg(format!(r#"ulimit {options} && exec "$0" "$@""#)).arg(weir.get_program());
    for (removed, _) in weir.get_envs() {
        shell.env_remove(removed);
    }
    let mut server = Server::spawn_from(shell, database.url(), &[]);
    server.ready().await;
    server
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_low_soft_limit_on_descriptors_is_raised() {
    let database = Database::sqlite();
    let server = start_under_ulimit(&database, "-S -n 64").await;
    let bank = Bank::closed(&server).await;
    place_orders(&server, 100).await;
    bank.mock.until_received(100).await;
    bank.charges_once(&server, 100).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_take_turns_under_a_low_hard_limit_on_descriptors() {
    let database = Database::sqlite();
    let server = start_under_ulimit(&database, "-n 128").await;
    let bank = Bank::closed(&server).await;
    place_orders(&server, 150).await;
    bank.charges_once(&server, 150).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_slow_host_holds_up_no_other() {
    /// More than one host is ever sent at once.
    const CALLS: u32 = 1100;
    let database = Database::sqlite();
    let server = Server::start(&database).await;
    // The kernel completes the connections, and nobody ever reads them.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let (slow, quick) = (socket.listen(CALLS).unwrap(), Mock::start(async |_| "here").await);
    let begin = async |name: &str, url: &str, calls: u32| {
        let get =
            |n| json!({"task": format!("get{n}"), "name": "Http", "timeout": "1h", "params": {"Url": url}});
        let tasks = Value::from_iter((0..calls).map(get));
        server.publish(&json!({"name": name, "concurrency": calls, "pipeline": tasks}).to_string()).await;
        server.begin(name, json!({})).await
    };

    let held_up = begin("slow", &format!("http://{}", slow.local_addr().unwrap()), CALLS).await;
    let has_begun_all = |run: &Value| run["tasks"][format!("get{}", CALLS - 1)]["status"] == "running";
    server.until_run(&held_up, "every call to be due", has_begun_all).await;
    // Again and again, since the first could slip in before the slow host has filled up.
    for _ in 0..10 {
        server.until_status(&begin("quick", quick.url(), 1).await, "success").await;
        sleep(Duration::from_millis(300)).await;
    }
    let run = server.run(&held_up).await;
    assert_eq!(run["tasks"].as_object().unwrap().values().find(|task| task["status"] != "running"), None);
}
