//! Loading runs in bulk, and whether the memory budget is true.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use weir::{client::worker::Worker, model::Time};

use crate::{
    definitions::start,
    heading,
    rig::Rig,
    scaled,
    support::{
        database::Database,
        worker::{Crew, Journal},
    },
};

pub async fn recovery() {
    let definition = "{name: bench, pipeline: [{task: a, name: Set}]}";
    let (mut rig, count) = (Rig::on_postgres(definition).await, scaled(200_000));
    let start_at = Time::now() + Duration::from_secs(24 * 3600);
    rig.start_many(count, |_| start(&format!(r#","start_at":{}"#, json!(start_at)))).await;
    rig.until_parked().await;
    rig.server.kill();
    // Idle runs are parked too soon for so many to be in memory at once, so they are given to the dead node.
    let own = "UPDATE weir_runs SET owner = (SELECT id FROM weir_leases), wake_at = NULL";
    sqlx::query(own).execute(&mut rig.sql().await).await.unwrap();

    let (began, mut sql) = (Instant::now(), rig.sql().await);
    rig.server.restart().await;
    let ready = began.elapsed().as_secs_f64();
    // A run that has been loaded writes its row again, or is parked until tomorrow.
    let is_left = "SELECT EXISTS (SELECT FROM weir_runs WHERE wake_at = 0)
                       OR EXISTS (SELECT FROM weir_runs WHERE owner IS NOT NULL AND batch IS NULL)";
    rig.until("all runs to be loaded", async || {
        !sqlx::query_scalar::<_, bool>(is_left).fetch_one(&mut sql).await.unwrap()
    })
    .await;
    heading("Runs of the killed node | Ready after, s | All loaded and written after, s | Peak MiB");
    println!("| {count} | {ready:.1} | {:.1} | {} |", began.elapsed().as_secs_f64(), rig.peak_mebibytes());
}

pub async fn timers() {
    let definition = "{name: bench, pipeline: [{task: a, name: Wait, params: {Until: '${ due }'}}]}";
    let (rig, count) = (Rig::on_postgres(definition).await, scaled(100_000));
    let due = Time::now() + Duration::from_secs(30);
    rig.start_many(count, |_| start(&format!(r#","input":{}"#, json!({"due": due})))).await;
    rig.until_parked().await;
    assert!(due.since(Time::now()) > Duration::from_secs(3), "the starts took too long");
    sleep(due.since(Time::now())).await;
    rig.until_settled().await;
    heading("Timers due at once | All fired and stored after, s | Peak MiB");
    println!("| {count} | {:.1} | {} |", Time::now().since(due).as_secs_f64(), rig.peak_mebibytes());
}

pub async fn budget() {
    heading("Work | Budget MiB | Estimated MiB | Growth of resident MiB | Peak MiB | Allowed MiB");
    let lines = Vec::from_iter((0..200).map(|n| json!({"sku": format!("A{n}"), "count": 1})));
    payloads("200 order lines", json!({"lines": lines})).await;
    payloads("100 kB of text", json!({"text": "x".repeat(100_000)})).await;
    payloads("No input", json!({})).await;
    readers().await;
}

async fn with_budget(mebibytes: u64, definition: &str) -> Rig {
    let bytes = (mebibytes << 20).to_string();
    Rig::new(Database::postgres().await, &[("WEIR_LIMITS_MEMORY_BYTES", &bytes)], definition).await
}

/// Fills the budget with runs whose calls are with a worker, which keeps them in memory.
async fn payloads(name: &str, input: Value) {
    let budget = scaled(256).max(16);
    let rig = with_budget(budget, "{name: bench, pipeline: [{task: a, name: Stuck}]}").await;
    let stuck = Journal::default().component("Stuck", Duration::from_secs(3600));
    let _worker = Crew::start(Worker::new([rig.server.url()]).slots(1_000_000).serve(stuck));
    let (before, body) = (rig.mebibytes(), json!({"pipeline": "bench", "input": input}));
    // No run takes less than a KiB.
    for _ in 0..(budget << 10) / 16 {
        let replies = join_all((0..16).map(|_| rig.server.post("/runs", body.clone()))).await;
        if replies.iter().any(|reply| reply.status == 429) {
            break;
        }
    }
    row(name, &rig, budget, before).await;
}

async fn readers() {
    const BUDGET: u64 = 1024;
    let passes = scaled(100_000);
    let definition = format!(
        "name: bench\npipeline:\n  - task: each\n    name: Loop\n    params:\n      Items: ${{ lists.range({passes}) }}
      Keep: last\n      Pipeline: {{pipeline: [{{task: a, name: Set, params: {{n: '${{ loop_item }}'}}}}]}}"
    );
    let mut rig = with_budget(BUDGET, &definition).await;
    let id = rig.server.begin("bench", json!({})).await;
    rig.until_settled().await;
    rig.server.restart().await;
    let (before, page) = (rig.mebibytes(), format!("/runs/{id}/history?limit=1"));
    let began = Instant::now();
    join_all((0..24).map(|_| async { rig.server.get(&page).await.ok() })).await;
    let first = began.elapsed();
    rig.server.get(&page).await.ok();
    let name = format!(
        "24 readers of {passes} passes, in {first:.0?}, then a page in {:.1?}",
        began.elapsed() - first
    );
    row(&name, &rig, BUDGET, before).await;
}

async fn row(name: &str, rig: &Rig, budget: u64, before: u64) {
    let estimated = rig.gauge("weir_memory_used_bytes").await as u64 >> 20;
    let (growth, peak) = (rig.mebibytes().saturating_sub(before), rig.peak_mebibytes());
    println!("| {name} | {budget} | {estimated} | {growth} | {peak} | {} |", budget * 3 / 2 + 100);
}
