//! `--all`: one action on every run that matches the filters.

use std::{fmt::Write, process::ExitCode};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::{connection::Connection, selection::Selection};
use crate::{
    cli::terminal::plain,
    model::{BulkAction, BulkReply, Code, Refused, RunFilter},
};

/// `fields` are the body that the action has for one run.
pub async fn execute(
    server: &Connection,
    action: BulkAction,
    fields: &impl Serialize,
    selection: Selection,
) -> Result<ExitCode> {
    let mut body = json!(fields);
    body["action"] = json!(action);
    body["filter"] = json!(RunFilter::from(selection.filter));
    body["dry_run"] = selection.dry_run.into();

    let mut all = BulkReply::default();
    loop {
        let page = server.ask::<BulkReply>(server.post(&["runs", "bulk"], &body)?).await;
        let page = match all.done.len() {
            0 => page?,
            done => page.with_context(|| format!("stopped after {done} runs"))?,
        };
        all.done.extend(page.done);
        all.refused.extend(page.refused);
        let Some(next) = page.next else { break };
        body["cursor"] = next.into();
    }
    server.print(&all, account(action, selection.dry_run, &all))?;

    // A broad filter also finds runs that the action is not for, which is no failure if it finds others.
    let is_beside =
        |run: &Refused| matches!(run.code, Code::RunEnded | Code::NotBlocked | Code::NotRetryable);
    let went_well = all.refused.iter().all(|run| is_beside(run) && !all.done.is_empty());
    Ok(if went_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn account(action: BulkAction, dry_run: bool, reply: &BulkReply) -> String {
    let verb = match action {
        _ if dry_run => &format!("would {action}"),
        BulkAction::Resume => "resumed",
        BulkAction::Cancel => "cancelled",
        BulkAction::Retry => "retried",
    };
    let mut text =
        format!("{verb} {} {}", reply.done.len(), if reply.done.len() == 1 { "run" } else { "runs" });
    let mut by_code = IndexMap::new();
    for refused in &reply.refused {
        by_code.entry(refused.code.to_string()).or_insert((0, refused)).0 += 1;
    }
    for (code, (count, first)) in by_code {
        let _ = write!(text, "\nleft {count} alone ({code}), such as {}: {}", first.id, plain(&first.detail));
    }
    text
}
