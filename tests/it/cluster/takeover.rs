//! Nodes are killed, frozen and replaced under load.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use axum::Json;
use futures_util::{StreamExt, stream};
use serde_json::json;
use weir::{client::worker::Worker, model::RunId};

use super::{LONG_LEASE, SHORT_GRACE, SHORT_LEASE, nodes};
use crate::support::{
    database::Database,
    mock::Mock,
    rest::Rest,
    server::Server,
    until,
    worker::{Crew, Journal},
};

const RUNS: usize = 150;

const CHAIN: &str = "
name: chain
result: [n]
pipeline:
  - {task: a, name: Step, params: {n: '${ n + 1 }'}}
  - {task: b, name: Step, params: {n: '${ n + 1 }'}, depends: a}
  - {task: c, name: Step, params: {n: '${ n + 1 }'}, depends: b}
";

/// Runs chains through all the nodes while `upset` does its worst, and checks that each did every step in
/// order, with no retry spent. `upset` must leave the last node serving.
pub async fn under_load<const N: usize>(
    nodes: &mut [Server; N],
    upset: impl AsyncFnOnce(&mut [Server; N], &Journal),
) {
    nodes[0].publish(CHAIN).await;
    let (journal, doors) = (Journal::default(), nodes.each_ref().map(|node| Rest::clone(node)));
    // So few slots that there is a backlog for some seconds.
    let worker = || Worker::new(doors.iter().map(Rest::url)).slots(3);
    let _workers =
        [(); 2].map(|()| Crew::start(worker().serve(journal.component("Step", Duration::from_millis(40)))));
    let load = stream::iter(0..RUNS).for_each_concurrent(8, async |n| {
        Rest::insist(&doors, &n.to_string(), &json!({"pipeline": "chain", "input": {"n": n}})).await;
    });
    tokio::join!(load, upset(nodes, &journal));

    let survivor = &nodes[N - 1];
    survivor.until_ended("pipeline=chain", RUNS).await;
    let mut steps = BTreeMap::<RunId, Vec<_>>::new();
    for visit in journal.visits() {
        steps.entry(visit.task.run_id).or_default().push((
            visit.task.task,
            visit.task.attempt,
            visit.task.idempotency_key,
        ));
    }
    let mut results = BTreeSet::new();
    for (id, mut steps) in steps {
        // A step may be repeated if its outcome was lost, as the same attempt with the same key.
        steps.dedup();
        assert!(
            steps.iter().map(|(task, attempt, _)| (&**task, *attempt)).eq([("a", 1), ("b", 1), ("c", 1)]),
            "{steps:?}"
        );
        assert!(
            results.insert(survivor.run(&id.to_string()).await["result"]["n"].as_u64().unwrap() as usize)
        );
    }
    assert_eq!(results, (3..RUNS + 3).collect());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_of_three_nodes_are_killed() {
    let database = Database::postgres().await;
    let mut nodes: [_; 3] = nodes(&database, &[SHORT_LEASE, SHORT_GRACE]).await;
    under_load(&mut nodes, async |nodes, journal| {
        for (node, visits) in nodes.iter_mut().zip([30, 60]) {
            journal.until_visits(visits).await;
            node.kill();
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_is_frozen_past_its_lease_and_comes_back() {
    let database = Database::postgres().await;
    let mut nodes: [_; 2] = nodes(&database, &[SHORT_LEASE, SHORT_GRACE]).await;
    under_load(&mut nodes, async |[awake, sleeper], journal| {
        journal.until_visits(50).await;
        sleeper.freeze();
        until("the takeover", async || awake.process.log().contains("whose lease ran out")).await;
        sleeper.thaw();
        sleeper.ready().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nodes_are_restarted_in_turn_and_one_is_taken_away() {
    let database = Database::postgres().await;
    let mut nodes: [_; 3] = nodes(&database, &[LONG_LEASE, SHORT_GRACE]).await;
    under_load(&mut nodes, async |nodes, journal| {
        for (node, visits) in nodes.iter_mut().zip([30, 90, 150]) {
            journal.until_visits(visits).await;
            assert!(node.terminate().await.success());
            node.restart().await;
        }
        // Its lease is long, so only a hand-over can move its runs.
        journal.until_visits(210).await;
        assert!(nodes[0].terminate().await.success());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thawed_node_stores_and_calls_nothing_more_for_its_old_runs() {
    let database = Database::postgres().await;
    let [mut sleeper, awake] = nodes(&database, &[SHORT_LEASE]).await;
    let (frozen, is_frozen) = tokio::sync::watch::channel(false);
    let hook = Mock::start(move |request| {
        let mut is_frozen = is_frozen.clone();
        async move {
            is_frozen.wait_for(|&is_frozen| is_frozen).await.unwrap();
            let n = if request.body["task"] == "a" {
                &request.body["delivery"]
            } else {
                &request.body["params"]["n"]
            };
            Json(json!({"status": "success", "output": {"n": n}}))
        }
    })
    .await;
    awake.put("/components/Step", json!({"url": hook.url()})).await.ok();
    awake.publish(CHAIN).await;
    let id = sleeper.begin("chain", json!({"n": 0})).await;
    hook.until_received(1).await;

    sleeper.freeze();
    // The answer to the first delivery now lies in the sleeper's socket.
    frozen.send_replace(true);
    let run = awake.until_status(&id, "success").await;
    assert_eq!(run["tasks"]["a"]["output"], json!({"n": 2}));
    let calls = hook.received().len();

    sleeper.thaw();
    until("it to join again", async || sleeper.process.log().contains("joined the database again")).await;
    assert_eq!(sleeper.run(&id).await, run);
    assert_eq!(hook.received().len(), calls);
}
