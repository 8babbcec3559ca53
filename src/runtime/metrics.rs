//! What Prometheus is told. Runs and tasks are counted once their endings are stored.

use std::{collections::BTreeMap, time::Duration};

use dashmap::DashMap;
use metrics::{Counter, Histogram, counter, gauge, histogram, with_local_recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};

use super::Listing;
use crate::{
    engine::{Milestone, Subject},
    model::{Count, Name, TaskStatus},
};

const SECONDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0, 3600.0, 86400.0];
const WRITES: [f64; 7] = [1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0];

/// It has a recorder of its own, and leaves the global one to a program that embeds the server.
pub struct Metrics {
    recorder: PrometheusRecorder,
    endings: DashMap<(Subject, TaskStatus), (Counter, Histogram), foldhash::fast::RandomState>,
    commit_seconds: Histogram,
    commit_writes: Histogram,
    commit_bytes: Counter,
    pub leases: Counter,
    pub overloads: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let recorder = PrometheusBuilder::new()
            .set_buckets(&SECONDS)
            .and_then(|builder| builder.set_buckets_for_metric(Matcher::Suffix("writes".into()), &WRITES))
            .expect("there are buckets")
            .build_recorder();
        let (commit_seconds, commit_writes, commit_bytes, leases, overloads) =
            with_local_recorder(&recorder, || {
                (
                    histogram!("weir_commit_duration_seconds"),
                    histogram!("weir_commit_writes"),
                    counter!("weir_commit_bytes_total"),
                    counter!("weir_leases_total"),
                    counter!("weir_overloaded_total"),
                )
            });
        Self {
            recorder,
            endings: DashMap::default(),
            commit_seconds,
            commit_writes,
            commit_bytes,
            leases,
            overloads,
        }
    }

    pub fn committed(&self, writes: usize, bytes: usize, took: Duration) {
        self.commit_seconds.record(took);
        self.commit_writes.record(writes as f64);
        self.commit_bytes.increment(bytes as u64);
    }

    pub fn reached(&self, Milestone { subject, status, took }: Milestone) {
        let register = || {
            with_local_recorder(&self.recorder, || match &subject {
                Subject::Run { pipeline } => {
                    let labels = [("pipeline", pipeline.to_string()), ("status", status.to_string())];
                    (counter!("weir_runs_total", &labels), histogram!("weir_run_duration_seconds", &labels))
                }
                Subject::Task { component } => {
                    let labels = [("component", component.to_string()), ("status", status.to_string())];
                    (counter!("weir_tasks_total", &labels), histogram!("weir_task_duration_seconds", &labels))
                }
            })
        };
        let (count, seconds) = &*self.endings.entry((subject.clone(), status)).or_insert_with(register);
        count.increment(1);
        seconds.record(took);
    }

    /// Histograms keep every sample until this sorts them into buckets.
    pub fn tidy(&self) {
        self.recorder.handle().run_upkeep();
    }
}

/// How things stand at one moment.
pub struct Gauges<'a> {
    pub lease_age: Duration,
    pub runs_in_memory: usize,
    pub memory_used: usize,
    pub memory_budget: usize,
    pub unreachable_peers: usize,
    pub workers: Vec<Listing>,
    pub queued: BTreeMap<Name, usize>,
    /// The cluster's runs that wait for a worker, by component.
    pub waiting: &'a [Count],
}

pub fn render(metrics: &Metrics, gauges: &Gauges) -> String {
    // A fresh recorder, so that a gauge whose subject has gone goes too.
    let recorder = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&recorder, || {
        gauge!("weir_lease_age_seconds").set(gauges.lease_age);
        gauge!("weir_runs_in_memory").set(gauges.runs_in_memory as f64);
        gauge!("weir_memory_used_bytes").set(gauges.memory_used as f64);
        gauge!("weir_memory_budget_bytes").set(gauges.memory_budget as f64);
        gauge!("weir_peers_unreachable").set(gauges.unreachable_peers as f64);
        gauge!("weir_workers").set(gauges.workers.len() as f64);
        gauge!("weir_worker_slots")
            .set(gauges.workers.iter().map(|it| f64::from(it.worker.slots)).sum::<f64>());
        for (component, tasks) in &gauges.queued {
            gauge!("weir_tasks_queued", "component" => component.to_string()).set(*tasks as f64);
        }
        for Count { value, count } in gauges.waiting {
            gauge!("weir_runs_waiting_for_worker", "component" => value.clone()).set(*count as f64);
        }
    });
    metrics.recorder.handle().render() + &recorder.handle().render()
}
