//! Schedules with `cron`, on the real clock.

use std::time::Duration;

use serde_json::json;
use weir::model::Time;

use super::{Bench, SCHEDULE};
use crate::support::{
    database::{Database, on_both_stores},
    rest::time,
};

on_both_stores!(
    a_time_is_skipped_while_the_last_run_is_unfinished,
    an_outage_is_caught_up,
    an_ambiguous_cron_is_refused
);

const EACH_SECOND: &str = "* * * * * *";

async fn a_time_is_skipped_while_the_last_run_is_unfinished(database: &Database) {
    let bench = Bench::start(database).await;
    bench.put(json!({"cron": EACH_SECOND})).await;
    let (call, _) = bench.tick(1).await;
    assert!(!call.task().exclusive);
    let schedule = bench.until_schedule("a skip", |schedule| schedule["skipped"] != 0).await;
    assert_eq!(schedule["series"][0]["tick"], 1);

    bench.put(json!({"cron": EACH_SECOND, "overlap": "allow"})).await;
    assert_eq!(bench.tick(2).await.1["previous"]["status"], "running");
}

async fn an_outage_is_caught_up(database: &Database) {
    let mut bench = Bench::start(database).await;
    bench.put(json!({"cron": EACH_SECOND, "overlap": "queue", "catch_up": "all"})).await;
    let (call, first) = bench.tick(1).await;
    call.pass();
    bench
        .until_schedule("its end", |it| {
            it["series"][0]["last_run"]["status"] == "success" || it["series"][0]["tick"] != 1
        })
        .await;
    bench.server.kill();
    tokio::time::sleep(Duration::from_secs(3)).await;
    bench.server.restart().await;

    for later in 1..=3 {
        let (call, input) = bench.tick(1 + later).await;
        assert_eq!(time(&input["scheduled_at"]), time(&first["scheduled_at"]) + Duration::from_secs(later));
        call.pass();
    }
}

#[tokio::test]
async fn a_schedule_shows_its_next_times_or_is_refused_with_the_cause() {
    let database = Database::sqlite();
    let bench = Bench::start(&database).await;
    for (mut spec, cause) in [
        (json!({}), "either `every` or `cron`"),
        (json!({"every": "1s", "cron": EACH_SECOND}), "either `every` or `cron`"),
        (json!({"every": 5}), "5s"),
        (json!({"every": "1s", "overlap": "allow"}), "goes with `cron`"),
        (json!({"every": "1s", "tenants": [true]}), "a tenant is"),
        (json!({"cron": "* * *"}), "five fields"),
        (json!({"cron": "0 0 30 2 *"}), "never fires"),
        (json!({"cron": EACH_SECOND, "timezone": "Berlin"}), "Europe/Berlin"),
    ] {
        spec["pipeline"] = json!("tick");
        let detail = bench.server.put(SCHEDULE, spec).await.refused(422, "invalid_request");
        assert!(detail.contains(cause), "{detail}");
    }
    bench.server.put(SCHEDULE, json!({"pipeline": "tock", "every": "1s"})).await.refused(404, "not_found");
    bench.server.post(&format!("{SCHEDULE}/trigger"), json!({})).await.refused(404, "not_found");

    let before = Time::now();
    bench.put(json!({"cron": "0 9 1 1 *", "timezone": "Asia/Kolkata"})).await;
    let listed = &bench.server.list("/schedules").await[0];
    let next: Vec<_> = listed["next"].as_array().unwrap().iter().map(time).collect();
    assert!(next.len() == 5 && next.is_sorted() && next[0] > before, "{next:?}");
    assert!(next.iter().all(|time| time.to_string().contains("-01-01T03:30:00")), "{next:?}");
}

async fn an_ambiguous_cron_is_refused(database: &Database) {
    let bench = Bench::start(database).await;
    let reply = bench.server.put(SCHEDULE, json!({"pipeline": "tick", "cron": "0 0 12 ? * 2-6"})).await;
    assert!(reply.refused(422, "invalid_request").contains("`0 0 12 ? * MON-FRI`"));
    assert_eq!(bench.put(json!({"cron": "0 0 12 ? * MON-FRI"})).await, 201);
}
