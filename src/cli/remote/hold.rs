//! `weir hold` and `weir release`.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    connection::Connection,
    selection::{RUN_HELP, RunPath},
    verbatim::Verbatim,
};
use crate::{
    cli::{summary::Headline, terminal::plain},
    model::{HoldRequest, PipelineHold, RunView},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = RUN_HELP, required_unless_present = "pipeline")]
    run: Option<RunPath>,
    /// A whole pipeline in place of one run, wherever it is nested too
    #[arg(long, value_name = "NAME", conflicts_with = "run")]
    pipeline: Option<String>,
    /// Kept in the run's history, or in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub async fn hold(server: &Connection, args: Args) -> Result<ExitCode> {
    send(server, "hold", args).await
}

pub async fn release(server: &Connection, args: Args) -> Result<ExitCode> {
    send(server, "release", args).await
}

async fn send(server: &Connection, verb: &str, Args { run, pipeline, reason }: Args) -> Result<ExitCode> {
    let (request, state) = (HoldRequest { reason }, |is_held| if is_held { "on hold" } else { "released" });
    if let Some(run) = run {
        let run: Verbatim<RunView> = server.ask(server.post(&run.join(&[verb]), &request)?).await?;
        return server.print(&run, format_args!("{}  {}", Headline(&run.summary), state(run.hold.is_some())));
    }
    let path = ["pipelines", pipeline.as_deref().unwrap_or_default(), verb];
    let reply: Verbatim<PipelineHold> = server.ask(server.post(&path, &request)?).await?;
    server.print(&reply, format_args!("{} is {}", plain(&reply.name), state(reply.hold.is_some())))
}
