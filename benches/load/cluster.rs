//! What coordination costs: a second node, many series, and doing nothing.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use weir::{
    client::{
        Credentials,
        worker::{Component, Worker},
    },
    model::Time,
};

use crate::{
    definitions::plain,
    generator::Timings,
    heading,
    rig::{CLIENTS, Rig, drive_chain, echo_worker},
    support::{server::Server, worker::Crew},
};

pub async fn nodes() {
    let mut rates = [const { Vec::new() }; 3];
    for _ in 0..3 {
        let rig = Rig::on_postgres(&plain()).await;
        rates[0].push(drive_chain(&[rig.server.url()], CLIENTS).await.rate());
        let second = Server::start(&rig.database).await;
        let both = [rig.server.url(), second.url()];
        rates[2].push(drive_chain(&both, CLIENTS).await.rate());
        let _worker = echo_worker(second.url(), Credentials::default());
        rates[1].push(drive_chain(&both, CLIENTS).await.rate());
    }
    let medians = rates.map(|mut rates| *rates.select_nth_unstable_by(1, f64::total_cmp).1);
    heading("Cluster | Runs a second | Of one node");
    for (name, rate) in
        ["One node", "Two nodes, a worker on each", "Two nodes, a worker on one"].iter().zip(medians)
    {
        println!("| {name} | {rate:.0} | {:.0}% |", 100.0 * rate / medians[0]);
    }
}

/// The lag is from a tick's `scheduled_at` until its first task is with the worker.
pub async fn tenants() {
    const LENGTH: Duration = Duration::from_secs(20);
    #[derive(Deserialize)]
    struct Due {
        at: Time,
    }

    heading("Tenants | Ticks a second | Lag p50 ms | Lag p99 ms");
    for count in [200, 2_000] {
        let rig = Rig::on_postgres(
            "{name: bench, pipeline: [{task: a, name: Tick, params: {at: '${ scheduled_at }'}}]}",
        )
        .await;
        let lags = Arc::new(Mutex::new(Vec::new()));
        let noted = lags.clone();
        let tick = Component::new("Tick", move |Due { at }, _| {
            noted.lock().push(Time::now().since(at));
            async { Ok(()) }
        });
        let _worker = Crew::start(Worker::new([rig.server.url()]).slots(4096).serve(tick));
        let tenants: Vec<_> = (0..count).map(|tenant| tenant.to_string()).collect();
        rig.server
            .put("/schedules/bench", json!({"pipeline": "bench", "every": "2s", "tenants": tenants}))
            .await
            .ok();
        sleep(LENGTH).await;
        println!("| {count} | {} |", Timings::new(lags.lock().clone(), LENGTH));
    }
}

pub async fn idle() {
    let rate = Rig::on_postgres(&plain()).await.idle_statements().await;
    heading("Statements a second");
    println!("| {rate:.1} |");
}
