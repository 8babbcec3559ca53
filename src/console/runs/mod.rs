//! The list of runs.

mod bulk;
mod filter;

use axum::{
    Router,
    routing::{get, post},
};
use maud::{Markup, html};

use super::{
    link::Link,
    view::{
        page::{Page, Reply, Section},
        parts::{self, SHORT_TEXT},
        words,
    },
    visit::Visit,
};
use crate::{
    model::{RunFilter, RunSummary},
    service::Service,
};

const PAGE: usize = 50;
const MOST_LABELS: usize = 3;

pub fn routes() -> Router<Service> {
    Router::new().route("/console/runs", get(list)).route("/console/bulk/{action}", post(bulk::act))
}

async fn list(visit: Visit) -> Reply {
    let filter = filter::read(&visit.query)?;
    let runs = visit.service.runs(&visit.caller, filter.clone(), visit.query.paging(PAGE)).await?;
    let is_filtered = filter != RunFilter::default();
    let content = html! {
        header.heading {
            h1 { "Runs" }
            (bulk::controls(&visit, &filter))
        }
        (filter::form(&filter))
        section.card {
            @if !runs.items.is_empty() {
                (table(&runs.items))
            } @else if runs.next.is_some() {
                (parts::empty("No match so far", "Runs from before the upgrade are still being indexed. The next page goes on with older ones."))
            } @else if is_filtered {
                (parts::empty("No run matches", html! { a href=(Link::to("runs")) { "Clear the filters" } }))
            } @else {
                (parts::empty("No runs yet", html! { "Start one from a " a href=(Link::to("pipelines")) { "pipeline" } "." }))
            }
        }
        (parts::pager(&visit, &filter::apply(&filter, &Link::to("runs")), runs.next))
    };
    Page::new(Section::Runs, "Runs").live(3).show(&visit, content)
}

pub fn table(runs: &[RunSummary]) -> Markup {
    let rows = html! {
        @for run in runs {
            tr id={ "run-" (run.id) } {
                td { (parts::badge(run.status)) }
                td { (parts::run_link(run.id)) }
                td { (parts::pipeline_link(&run.pipeline)) " " span.muted { "v" (run.version) } }
                td.narrow { (identity(run)) }
                td.fill { (standing(run)) }
                td.right.muted { (parts::relative_time(run.created_at)) }
                td.right { (words::elapsed(run.created_at, run.finished_at)) }
            }
        }
    };
    parts::table(&["Status", "Run", "Pipeline", "Key and labels", "Detail", ">Started", ">Duration"], rows)
}

fn identity(run: &RunSummary) -> Markup {
    html! {
        @if let Some(schedule) = &run.schedule {
            a href=(Link::schedule(schedule)) { (schedule) } " "
            @if let Some(tenant) = &run.tenant { span.tag { (tenant) } " " }
        } @else if let Some(key) = &run.key {
            (key) " "
        }
        @for (name, value) in run.labels.iter().take(MOST_LABELS) { (label(name, value)) " " }
    }
}

/// Leads to all runs that have it.
pub fn label(name: &str, value: &str) -> Markup {
    let label = format!("{name}:{value}");
    html! { a.tag href=(Link::to("runs").with("label", &label)) { (label) } }
}

fn standing(run: &RunSummary) -> Markup {
    html! {
        @if let Some(state) = &run.state { span.tag { (state) } " " }
        @if let Some(wait) = run.waiting.first() {
            @if let Some(task) = &wait.task { code { (task) } " " }
            span.muted {
                "waits for " (words::awaited(wait.kind))
                @if run.waiting.len() > 1 { ", and " (words::number(run.waiting.len() - 1)) " more" }
            }
        } @else if let Some(error) = &run.error {
            (parts::failure(error, SHORT_TEXT))
        }
    }
}
