//! What many workspaces cost a start, and a node with nothing to do.

use crate::{
    definitions::{CHAIN_RESULT, chain},
    generator::{Amount, Connection, Timings, drive},
    heading,
    rig::{CLIENTS, ROUND, Rig},
};

const PIPELINES: u64 = 20;
const ROUNDS: usize = 3;

/// A server whose workspaces each have the same pipelines, of built-ins alone.
struct Teams {
    rig: Rig,
    workspaces: u64,
}

pub async fn run() {
    let servers = [Teams::furnish(1).await, Teams::furnish(1000).await];
    let idle = tokio::join!(servers[0].rig.idle_statements(), servers[1].rig.idle_statements());
    // In turns, so that whatever else the machine does falls on both.
    let (mut alone, mut together) = ([const { Vec::new() }; 2], [const { Vec::new() }; 2]);
    for _ in 0..ROUNDS {
        for (index, teams) in servers.iter().enumerate() {
            alone[index].push(teams.start_runs(1, ROUND).await.percentile_ms(50));
            together[index].push(teams.start_runs(CLIENTS, ROUND).await.rate());
        }
    }
    let median = |mut samples: Vec<f64>| *samples.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1;
    let (alone, together) = (alone.map(median), together.map(median));
    heading("Workspaces | Idle statements a second | One client, p50 ms | Starts a second | Server MiB");
    for (index, (teams, idle)) in servers.iter().zip([idle.0, idle.1]).enumerate() {
        let (count, memory) = (teams.workspaces, teams.rig.mebibytes());
        println!("| {count} | {idle:.1} | {:.3} | {:.0} | {memory} |", alone[index], together[index]);
    }
}

impl Teams {
    async fn furnish(workspaces: u64) -> Self {
        let definition = chain("Set", "", "");
        let teams = Self { rig: Rig::on_postgres(&definition).await, workspaces };
        for number in 0..workspaces {
            teams.rig.server.put(&format!("/workspaces/team-{number}"), serde_json::json!({})).await.ok();
        }
        let each_pipeline = Amount::Count(workspaces * PIPELINES);
        drive(&[teams.rig.server.url()], 4, each_pipeline, async |http, number| {
            let text = |pipeline: &str| definition.replacen("bench", pipeline, 1);
            teams.post(http, number, "/pipelines", text, "version").await;
        })
        .await;
        // The first start of a pipeline links it.
        teams.start_runs(CLIENTS, each_pipeline).await;
        teams
    }

    /// Starts every pipeline of every workspace in turn.
    async fn start_runs(&self, clients: usize, amount: Amount) -> Timings {
        let start = |pipeline: &str| format!(r#"{{"pipeline":"{pipeline}"}}"#);
        let work =
            async |http: &mut _, number| self.post(http, number, "/runs?wait=60s", start, CHAIN_RESULT).await;
        drive(&[self.rig.server.url()], clients, amount, work).await
    }

    /// Posts something about the pipeline that `number` picks.
    async fn post(
        &self,
        http: &mut Connection,
        number: u64,
        path: &str,
        body: impl Fn(&str) -> String,
        expected: &str,
    ) {
        let workspace = format!("team-{}", number % self.workspaces);
        let pipeline = format!("bench-{}", number / self.workspaces % PIPELINES);
        http.post(path, Some(("weir-workspace", &workspace)), body(&pipeline), expected).await;
    }
}
