//! What Prometheus is told. Runs and tasks are counted once their endings are stored.

use std::{sync::atomic::Ordering, time::Duration};

use dashmap::DashMap;
use metrics::{Counter, Histogram, counter, gauge, histogram, with_local_recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};
use tokio::time::Instant;

use super::{Node, Runtime};
use crate::{
    engine::{Milestone, Subject},
    model::{Count, TaskStatus},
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

impl Runtime {
    /// `waiting` counts the cluster's runs that wait for a worker, by component.
    pub fn metrics(&self, waiting: &[Count]) -> String {
        // A fresh recorder, so that a gauge whose subject has gone goes too.
        let gauges = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&gauges, || {
            self.current.read().set_gauges();
            for Count { value, count } in waiting {
                gauge!("weir_runs_waiting_for_worker", "component" => value.clone()).set(*count as f64);
            }
        });
        self.shared.metrics.recorder.handle().render() + &gauges.handle().render()
    }
}

impl Node {
    fn set_gauges(&self) {
        let settings = &self.shared.settings;
        let lease_age = (Instant::now() + settings.cluster.lease.0) - *self.leased_until.lock();
        gauge!("weir_lease_age_seconds").set(lease_age);
        gauge!("weir_runs_in_memory").set(self.runs.len() as f64);
        gauge!("weir_memory_used_bytes").set(self.memory.load(Ordering::Relaxed) as f64);
        gauge!("weir_memory_budget_bytes").set(settings.limits.memory_bytes as f64);
        let workers = self.workers();
        gauge!("weir_workers").set(workers.len() as f64);
        gauge!("weir_worker_slots").set(workers.iter().map(|it| f64::from(it.worker.slots)).sum::<f64>());
        for (component, tasks) in self.workers.queue_lengths() {
            gauge!("weir_tasks_queued", "component" => component.to_string()).set(tasks as f64);
        }
    }
}
