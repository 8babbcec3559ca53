//! `weir audit`.

use std::{num::NonZeroUsize, process::ExitCode};

use anyhow::Result;

use super::{connection::Connection, verbatim::Verbatim};
use crate::{
    cli::{
        table::Table,
        terminal::{self, plain},
        values,
    },
    model::{AuditEntry, Page, Time, Value, json},
};

#[derive(clap::Args, serde::Serialize)]
pub struct Args {
    /// The most entries to list, newest first
    #[arg(long, value_name = "N", default_value = "50")]
    #[serde(skip)]
    limit: NonZeroUsize,
    /// A token's name, or a person's
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Such as pipeline.publish or secret.put
    #[arg(long)]
    action: Option<String>,
    /// At or after this time, which may be a duration before now, such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::past_time)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = values::past_time)]
    until: Option<Time>,
}

pub async fn execute(server: &Connection, args: Args) -> Result<ExitCode> {
    let entries: Page<Verbatim<AuditEntry>> =
        server.list(server.get(&["audit"])?.query(&args), args.limit.get()).await?;
    if entries.items.is_empty() {
        return server.print(&entries, "No entry matches.");
    }
    let rows = entries.items.iter().map(|entry| row(entry));
    server.print(&entries, Table::new(["AT", "BY", "ACTION", "SUBJECT", "DETAIL"], rows))?;
    if entries.next.is_some() && !server.wants_json {
        terminal::note("There may be more; raise --limit or add a filter.");
    }
    Ok(ExitCode::SUCCESS)
}

fn row(AuditEntry { at, by, action, subject, detail }: &AuditEntry) -> [String; 5] {
    let detail = if detail.is_empty() { String::new() } else { Value::from(detail.clone()).to_string() };
    [terminal::time(*at), plain(by), plain(action), plain(subject), plain(&json::excerpt(&detail))]
}
