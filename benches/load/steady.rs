//! A steady rate, with retention deleting behind it and an old snapshot keeping vacuum from its work.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::{
    definitions::{CHAIN_RESULT, chain, start},
    generator::{Amount, Timings, drive},
    heading,
    rig::Rig,
};

const RATE: u32 = 2_000;
const MINUTE: Duration = Duration::from_secs(60);

pub async fn run() {
    let rig = Rig::on_postgres(&chain("demo/Echo", "retention: {success: 30s}", "")).await;
    let mut snapshot = rig.sql().await;
    let hold = sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM weir_runs");
    hold.execute(&mut snapshot).await.unwrap();

    heading("Minute | Runs a second | p50 ms | p99 ms | Server MiB");
    for minute in 1..=10 {
        let (began, samples) = (Instant::now(), parking_lot::Mutex::new(Vec::new()));
        let count = Amount::Count(u64::from(RATE) * MINUTE.as_secs());
        drive(&[rig.server.url()], 64, count, async |http, number| {
            // From when it was due, so that a stall counts against every run that it holds up.
            let due = began + Duration::from_secs(number) / RATE;
            sleep_until(due).await;
            http.start(start(""), CHAIN_RESULT).await;
            samples.lock().push(due.elapsed());
        })
        .await;
        println!(
            "| {minute} | {} | {} |",
            Timings::new(samples.into_inner(), began.elapsed()),
            rig.mebibytes()
        );
    }
}
