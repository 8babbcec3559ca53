//! A tick starts one run, whichever nodes come and go.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use super::{SHORT_GRACE, SHORT_LEASE, nodes};
use crate::{
    schedules::TICK,
    support::{
        database::Database,
        mock::Mock,
        server::Server,
        until,
        worker::{Crew, Desk, Journal, Visit, peak},
    },
};

const TENANTS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// The visits of each tenant.
fn series(journal: &Journal) -> BTreeMap<String, Vec<Visit>> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for visit in journal.visits() {
        series
            .entry(visit.task.params["input"]["tenant"].as_str().unwrap().to_owned())
            .or_default()
            .push(visit);
    }
    series
}

async fn until_each_ticks_again(journal: &Journal) {
    let count = |series: &BTreeMap<_, Vec<_>>, tenant: &str| series.get(tenant).map_or(0, Vec::len);
    let before = series(journal);
    until("every tenant to tick", async || {
        let now = series(journal);
        TENANTS.iter().all(|tenant| count(&now, tenant) >= count(&before, tenant) + 3)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn ticks_have_no_gap_repeat_or_overlap() {
    let (database, journal) = (Database::postgres().await, Journal::default());
    let mut nodes: [_; 3] = nodes(&database, &[SHORT_LEASE, SHORT_GRACE]).await;
    let work = || journal.component("Work", Duration::from_millis(30));
    let _workers = [(); 2].map(|()| Crew::serving(&nodes.each_ref(), [work()]));
    nodes[0].publish(TICK).await;
    let spec =
        json!({"pipeline": "tick", "every": "150ms", "error_delay": "150ms", "tenants": TENANTS, "keep": 2});
    nodes[0].put("/schedules/s", spec).await.ok();
    until_each_ticks_again(&journal).await;

    let [killed, frozen, stopped] = &mut nodes;
    killed.kill();
    until_each_ticks_again(&journal).await;
    killed.restart().await;
    frozen.freeze();
    until_each_ticks_again(&journal).await;
    frozen.thaw();
    assert!(stopped.terminate().await.success());
    until_each_ticks_again(&journal).await;

    for (tenant, visits) in series(&journal) {
        assert_eq!(peak(&visits), 1, "{tenant}");
        // A task whose outcome was lost is repeated, in the same run.
        let mut runs: Vec<_> = visits
            .iter()
            .map(|visit| (visit.task.params["input"]["tick"].as_u64().unwrap(), visit.task.run_id))
            .collect();
        runs.dedup();
        assert!(runs.iter().map(|(tick, _)| *tick).eq(1..=runs.len() as u64), "{tenant}: {runs:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_exclusive_task_is_stopped_before_another_worker_gets_it() {
    let (database, desk) = (Database::postgres().await, Desk::default());
    let mut first = Server::start_with(&database, &[SHORT_LEASE, SHORT_GRACE]).await;
    let _cut_off = Crew::serving(&[&first], [desk.component("Work")]);
    first.publish(TICK).await;
    first.put("/schedules/s", json!({"pipeline": "tick", "every": "1h"})).await.ok();
    let stale = desk.next().await;
    let second = Server::start_with(&database, &[SHORT_LEASE, SHORT_GRACE]).await;
    let _successor = Crew::serving(&[&second], [desk.component("Work")]);

    first.freeze();
    let repeat = desk.next().await;
    assert!(stale.is_stopped());
    assert_eq!((repeat.task().run_id, repeat.task().attempt), (stale.task().run_id, 1));
    assert!(repeat.task().delivery > stale.task().delivery);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_that_waits_for_a_call_before_it_stops_keeps_up_its_series_and_its_run() {
    let (database, journal) = (Database::postgres().await, Journal::default());
    let [mut leaving, staying] = nodes(&database, &[("WEIR_DRAIN", "10m")]).await;
    let hook = Mock::start(|_| std::future::pending::<()>()).await;
    staying.put("/components/Slow", json!({"url": hook.url()})).await.ok();
    staying.publish("{name: slow, pipeline: [{task: call, name: Slow}]}").await;
    let id = leaving.begin("slow", json!({})).await;
    hook.until_received(1).await;
    let _worker = Crew::serving(&[&staying], [journal.component("Work", Duration::ZERO)]);
    staying.publish(TICK).await;
    staying.put("/schedules/s", json!({"pipeline": "tick", "every": "100ms", "tenants": TENANTS})).await.ok();

    leaving.process.signal("TERM");
    until_each_ticks_again(&journal).await;
    staying.post(&format!("/runs/{id}/cancel"), json!({})).await.ok();
    assert!(leaving.process.exited().await.success());
}
