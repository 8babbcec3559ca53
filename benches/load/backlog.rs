//! Whether runs that queue cost more than their rows, and how fast a queue drains.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::json;
use weir::client::worker::Worker;

use crate::{
    definitions::{CHAIN_RESULT, chain, plain, start},
    generator::{Amount, drive},
    heading,
    rig::{CLIENTS, ROUND, Rig, drive_chain},
    scaled,
    support::worker::{Crew, Journal, Visit, echo},
};

const SUCCESS: &str = r#""status":"success""#;
const NAP: &str = "{name: nap, pipeline: [{task: nap, name: Wait, params: {WaitingTime: 100ms}}]}";
const QUEUED: &str = r#"{"pipeline":"queued"}"#;

fn slow_worker(rig: &Rig, journal: &Journal, takes: Duration) -> Crew {
    Crew::start(Worker::new([rig.server.url()]).slots(4).serve(journal.component("Queued", takes)))
}

fn fast_worker(rig: &Rig) -> Crew {
    Crew::start(Worker::new([rig.server.url()]).slots(4096).serve(echo("Queued")))
}

pub async fn backlog() {
    heading(
        "Behind | Runs | Peak MiB | Others' p99 ms, empty | With the backlog | A 100 ms timer's p99 ms, empty | \
         With the backlog | Fresh runs a second | Drained a second | Ratio",
    );
    for limit in [None, Some("bank")] {
        let (rig, count) = (Rig::on_postgres(&plain()).await, scaled(1_000_000));
        let task = limit.map_or(String::new(), |limit| format!(", limit: {limit}"));
        let set_limit = async |spec| rig.server.put("/limits/bank", spec).await.ok();
        set_limit(json!({"rate": "1000000/s"})).await;
        rig.server.publish(NAP).await;
        rig.server.publish(&format!("{{name: queued, pipeline: [{{task: a, name: Queued{task}}}]}}")).await;
        let (urls, fast) = ([rig.server.url()], fast_worker(&rig));
        let fresh =
            drive(&urls, CLIENTS, ROUND, async |http, _| _ = http.start(QUEUED.into(), SUCCESS).await).await;
        let empty = bystanders(&rig).await;

        fast.stop().await.unwrap();
        set_limit(json!({"rate": "4/s"})).await;
        let takes = if limit.is_some() { Duration::ZERO } else { Duration::from_secs(1) };
        let _slow = slow_worker(&rig, &Journal::default(), takes);
        rig.start_many(count, |_| QUEUED.into()).await;
        let (loaded, peak) = (bystanders(&rig).await, rig.peak_mebibytes());

        let (left, began) = (rig.unsettled().await, Instant::now());
        let _fast = fast_worker(&rig);
        set_limit(json!({"rate": "1000000/s"})).await;
        rig.until_settled().await;
        let drained = left as f64 / began.elapsed().as_secs_f64();
        println!(
            "| {} | {count} | {peak} | {:.1} | {:.1} | {:.0} | {:.0} | {:.0} | {drained:.0} | {:.2} |",
            if limit.is_some() { "A limit" } else { "A 4-slot worker" },
            empty.0,
            loaded.0,
            empty.1,
            loaded.1,
            fresh.rate(),
            drained / fresh.rate()
        );
    }
}

/// The p99 of another pipeline's runs, and of runs that only sleep.
async fn bystanders(rig: &Rig) -> (f64, f64) {
    let urls = [rig.server.url()];
    let others = drive_chain(&urls, 8).await;
    let nap = r#"{"pipeline":"nap"}"#;
    let naps = drive(&urls, 8, ROUND, async |http, _| _ = http.start(nap.into(), SUCCESS).await).await;
    (others.percentile_ms(99), naps.percentile_ms(99))
}

pub async fn turns() {
    const DEFINITION: &str = "
name: bench
tenant: ${ customer }
pipeline: [{task: a, name: Queued, params: {customer: '${ customer }'}}]";
    let (rig, journal) = (Rig::on_postgres(DEFINITION).await, Journal::default());
    let (large, small) = (scaled(100_000), scaled(500));
    let of = |customer: String| start(&format!(r#","input":{{"customer":"{customer}"}}"#));
    rig.start_many(large, |_| of("large".into())).await;
    rig.start_many(2 * small, |number| of(format!("small-{}", number % small))).await;
    rig.until_parked().await;

    let _worker = slow_worker(&rig, &journal, Duration::from_millis(2));
    let mut turns = [None; 2];
    rig.until("the small tenants to be served", async || {
        turns = [1, 2].map(|calls| turns_until(&journal.visits(), small, calls));
        turns[1].is_some()
    })
    .await;
    heading("Calls of the large tenant | Small tenants | Turns in a round | Until each had one call | Both");
    println!("| {large} | {small} | {} | {} | {} |", small + 1, turns[0].unwrap(), turns[1].unwrap());
}

/// How many attempts had left once each small tenant had had this many.
fn turns_until(visits: &[Visit], tenants: u64, calls: u32) -> Option<usize> {
    let (mut counts, mut served) = (HashMap::<_, u32>::new(), 0);
    let is_last = |visit: &Visit| {
        let customer = visit.task.params["customer"].to_string();
        let is_small = customer.contains("small");
        let count = counts.entry(customer).or_default();
        *count += 1;
        served += u64::from(is_small && *count == calls);
        served == tenants
    };
    visits.iter().position(is_last).map(|index| index + 1)
}

pub async fn hot_lock() {
    let gated = chain("demo/Echo", "lock: one", "")
        .replace("params: {n: 1, }", "params: {n: 1}, depends: gate")
        + "\n  - {task: gate, name: Pause, skip_execution: '!has(input.first)'}";
    let (rig, count) = (Rig::on_postgres(&gated).await, scaled(30_000));
    let in_a_row = drive_chain(&[rig.server.url()], 1).await.rate();
    let first = rig.server.begin("bench", json!({"first": true})).await;
    rig.start_many(count, |_| start("")).await;
    rig.until_parked().await;

    let began = Instant::now();
    drive(&[rig.server.url()], 1, Amount::Count(1), async |http, _| {
        http.post(&format!("/runs/{first}/resume?wait=60s"), None, String::new(), CHAIN_RESULT).await;
    })
    .await;
    rig.until_settled().await;
    let drained = count as f64 / began.elapsed().as_secs_f64();
    heading("Queued | One client's runs a second | Drained a second | Ratio");
    println!("| {count} | {in_a_row:.0} | {drained:.0} | {:.2} |", drained / in_a_row);
}
