//! Workers, the limits that their tasks share, and the catalogue of components.

use axum::{Router, routing::get};
use maud::{Markup, html};

use super::{
    link::Link,
    view::{
        icon,
        page::{Page, Reply, Section},
        parts::{self, LONG_TEXT, SHORT_TEXT},
        words,
    },
    visit::Visit,
};
use crate::{
    model::{Component, Field, Paging, ServedBy, SharedLimit, Worker},
    service::Service,
};

const PAGE: usize = 200;
const MOST_LIMITS: usize = 50;
const MOST_NAMES: usize = 20;

pub fn routes() -> Router<Service> {
    Router::new().route("/console/workers", get(workers)).route("/console/components", get(components))
}

async fn workers(visit: Visit) -> Reply {
    let workers = visit.service.workers(&visit.caller, visit.query.paging(PAGE)).await?;
    let limits =
        visit.service.limits(&visit.caller, Paging { limit: Some(MOST_LIMITS), cursor: None }).await?;
    let content = html! {
        header.heading { h1 { "Workers" } }
        section.card {
            @if workers.items.is_empty() {
                (parts::empty("No worker is connected", "A worker dials this server and serves components. Their tasks wait until one does."))
            } @else {
                (parts::table(&["Status", "Name", "Components", "Slots in use", ">Connected"], html! { @for it in &workers.items { (worker(it)) } }))
            }
        }
        (parts::pager(&visit, &Link::to("workers"), workers.next))
        @if !limits.items.is_empty() {
            section.card {
                header { h2 { "Shared limits" } @if limits.next.is_some() { span.hint { "The first " (MOST_LIMITS) "." } } }
                (parts::table(&["Name", "Rate", "In flight"], html! { @for it in &limits.items { (limit(it)) } }))
            }
        }
    };
    Page::new(Section::Workers, "Workers").live(2).show(&visit, content)
}

fn worker(worker: &Worker) -> Markup {
    html! {
        tr {
            td {
                @if worker.draining { span.badge.blocked { (icon::PAUSE) "draining" } }
                @else { span.badge.success { (icon::CHECK) "connected" } }
            }
            td.strong.narrow title=(worker.id) { (worker.name) }
            td.fill.wrap { (names(&worker.components)) }
            td { (usage(worker.busy as usize, worker.slots as usize)) }
            td.right.muted { (parts::relative_time(worker.connected_at)) }
        }
    }
}

fn limit(SharedLimit { name, spec, in_flight, .. }: &SharedLimit) -> Markup {
    html! {
        tr {
            td.strong { (name) }
            td.fill { @if let Some(rate) = spec.rate { (rate) } }
            td { @if let Some(most) = spec.concurrency { (usage(*in_flight, most as usize)) } }
        }
    }
}

fn names(names: &[impl ToString]) -> Markup {
    html! {
        @for name in names.iter().take(MOST_NAMES) { span.tag { (name.to_string()) } " " }
        @if names.len() > MOST_NAMES { span.muted { "and " (words::number(names.len() - MOST_NAMES)) " more" } }
    }
}

fn usage(used: usize, most: usize) -> Markup {
    html! { span.usage { (parts::meter(&[("running", used)], most)) (used) " / " (most) } }
}

async fn components(visit: Visit) -> Reply {
    let components = visit.service.components(&visit.caller, visit.query.paging(PAGE)).await?;
    let (built_in, own): (Vec<_>, Vec<_>) =
        components.items.iter().partition(|it| it.served_by == ServedBy::Builtin);
    let content = html! {
        header.heading { h1 { "Components" } }
        @for (title, group) in [("Workers and webhooks", own), ("Built in", built_in)] {
            @if !group.is_empty() {
                section.card id=(title.replace(' ', "-")) { header { h2 { (title) } } @for it in group { (component(it)) } }
            }
        }
        (parts::pager(&visit, &Link::to("components"), components.next))
    };
    Page::new(Section::Components, "Components").show(&visit, content)
}

fn component(Component { registration, served_by, url, workers, .. }: &Component) -> Markup {
    let description = registration.description.as_deref().unwrap_or_default();
    html! {
        details.component {
            summary {
                strong.mono { (registration.name) }
                span.muted { (words::clip(description, SHORT_TEXT)) }
                @match served_by {
                    ServedBy::Worker => span.tag { (words::count(workers.len(), "worker")) },
                    ServedBy::Webhook => span.tag { "webhook" },
                    ServedBy::Builtin => {}
                }
            }
            div.stack {
                p { (words::clip(description, LONG_TEXT)) }
                @if *served_by != ServedBy::Builtin {
                    dl.facts {
                        (parts::fact_if("Address", url.as_ref()))
                        (parts::fact_if("Workers", (!workers.is_empty()).then(|| names(workers))))
                        (parts::fact_if("Timeout", registration.timeout.map(|timeout| timeout.to_string())))
                        (parts::fact("Runs", html! { a href=(Link::to("runs").with("component", &registration.name)) { "Those that wait for it" } }))
                    }
                }
                (fields("Input", &registration.inputs))
                (fields("Output", &registration.outputs))
            }
        }
    }
}

fn fields(side: &str, fields: &[Field]) -> Markup {
    let rows = html! {
        @for field in fields {
            tr {
                td.mono { (field.name) }
                td.muted { (field.kind.as_deref().unwrap_or_default()) }
                td.narrow {
                    @if let Some(default) = &field.default { code { (words::clip(&default.to_string(), SHORT_TEXT)) } }
                    @else if field.required { span.tag { "required" } }
                }
                td.fill.wrap { (words::clip(field.description.as_deref().unwrap_or_default(), LONG_TEXT)) }
            }
        }
    };
    html! { @if !fields.is_empty() { div.card { (parts::table(&[side, "Type", "Default", "Description"], rows)) } } }
}
