//! A run's history.

use maud::{Markup, html};

use super::task_link;
use crate::{
    console::{
        link::Link,
        view::{
            json,
            parts::{self, SHORT_TEXT},
            words,
        },
        visit::Visit,
    },
    model::{Entry, EntryDetail, Result, RunSummary},
};

const PAGE: usize = 200;

pub async fn show(visit: &Visit, run: &RunSummary, link: &Link) -> Result<Markup> {
    let entries = visit.service.history(&visit.caller, run.id.into(), visit.query.paging(PAGE)).await?;
    let rows = html! {
        @for entry in &entries.items {
            tr {
                td.right.muted { (entry.seq) }
                td.muted { (parts::exact_time(entry.at)) }
                td.right.muted { (words::elapsed(run.created_at, Some(entry.at))) }
                td { (entry.kind) }
                td { @if let Some(task) = &entry.task { (task_link(run, task)) } }
                td.fill.wrap { (detail(entry)) }
            }
        }
    };
    Ok(html! {
        section.card { (parts::table(&[">#", "Time", ">Offset", "Entry", "Task", "Detail"], rows)) }
        (parts::pager(visit, link, entries.next))
    })
}

fn detail(entry: &Entry) -> Markup {
    let EntryDetail { error, reason, by, event, data, node, from, to, abandoned, version, force } =
        &entry.detail;
    html! {
        @if let Some(status) = entry.status { (parts::badge(status)) " " }
        @if let Some(attempt) = entry.attempt.filter(|&attempt| attempt > 1) { span.muted { "attempt " (attempt) } " " }
        @if let Some(Some(from)) = from { span.tag { (from) } " " }
        @if let Some(next) = to.as_ref().or(node.as_ref()) { "→ " span.tag { (next) } " " }
        @if let Some(event) = event { code.tag { (event) } " " }
        @if let Some(error) = error { (parts::failure(error, SHORT_TEXT)) " " }
        @if let Some(reason) = reason { (words::clip(reason, SHORT_TEXT)) " " }
        @if !abandoned.is_empty() { "abandoned " (words::clip(&abandoned.join(", "), SHORT_TEXT)) " " }
        @if *force { "forced " }
        @if let Some(version) = version { "version " (version) " " }
        @if let Some(by) = by { span.muted { "by " (by) } }
        @if let Some(data) = data.as_ref().filter(|data| !data.is_empty()) {
            details { summary { "Data" } (json::glimpse(data)) }
        }
    }
}
