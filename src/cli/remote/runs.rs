//! `weir runs`.

use std::{num::NonZeroUsize, process::ExitCode};

use anyhow::Result;
use reqwest::RequestBuilder;

use super::{connection::Connection, selection::Filter, verbatim::Verbatim};
use crate::{
    cli::{
        summary,
        table::Table,
        terminal::{self, plain},
        values,
    },
    model::{GroupBy, Page, RunFilter, RunSummary, Summary, json},
};

#[derive(clap::Args)]
pub struct Args {
    /// The most runs to list, newest first
    #[arg(long, value_name = "N", default_value = "50")]
    limit: NonZeroUsize,
    /// Count the runs by their pipeline, status, error, waiting, task, component, tenant, label:NAME, minute, hour or day
    #[arg(long, value_name = "FIELD", value_parser = values::word::<GroupBy>, conflicts_with = "limit")]
    by: Option<GroupBy>,
    #[command(flatten)]
    filter: Filter,
}

pub async fn execute(server: &Connection, args: Args) -> Result<ExitCode> {
    let filter = RunFilter::from(args.filter);
    if let Some(by) = args.by {
        return count(server, filtered(server.get(&["runs", "summary"])?, &filter), by).await;
    }
    let runs: Page<Verbatim<RunSummary>> =
        server.list(filtered(server.get(&["runs"])?, &filter), args.limit.get()).await?;
    if runs.items.is_empty() {
        return server.print(&runs, "No run matches.");
    }
    let titles = ["ID", "PIPELINE", "KEY", "STATUS", "CREATED", "DETAIL"];
    server.print(&runs, Table::new(titles, runs.items.iter().map(|run| row(run))))?;
    if runs.next.is_some() && !server.wants_json {
        terminal::note("There may be more; raise --limit or add a filter.");
    }
    Ok(ExitCode::SUCCESS)
}

fn filtered(request: RequestBuilder, filter: &RunFilter) -> RequestBuilder {
    request.query(&filter.pairs())
}

fn row(run: &RunSummary) -> [String; 6] {
    let detail = match (run.waiting.as_slice(), &run.error) {
        ([only], _) => summary::wait(only),
        ([first, rest @ ..], _) => format!("{}, and {} more", summary::wait(first), rest.len()),
        ([], Some(error)) => error.to_string(),
        ([], None) => String::new(),
    };
    let state = run.state.as_ref().map(|state| format!("[{state}] ")).unwrap_or_default();
    [
        run.id.to_string(),
        plain(&run.pipeline),
        terminal::optional(run.key.as_ref()),
        summary::run_status(run.status),
        terminal::time(run.created_at),
        plain(&json::excerpt(&(state + &detail))),
    ]
}

async fn count(server: &Connection, request: RequestBuilder, by: GroupBy) -> Result<ExitCode> {
    let counts: Summary = server.ask(request.query(&[("by", &by)])).await?;
    let rows = counts.items.iter().map(|count| [plain(&count.value), count.count.to_string()]);
    server.print(&counts, Table::new([&by.to_string().to_uppercase(), "RUNS"], rows))?;
    if counts.partial && !server.wants_json {
        terminal::note("Runs from before the upgrade are still being indexed, so some may be missing.");
    }
    Ok(ExitCode::SUCCESS)
}
