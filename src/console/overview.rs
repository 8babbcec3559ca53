//! The first page: how runs have fared of late, what fails, and what waits for what.

use std::time::Duration;

use maud::{Markup, Render, html};

use super::{
    link::Link,
    view::{
        page::{Page, Reply, Section},
        parts::{self, SHORT_TEXT, percent},
        words,
    },
    visit::Visit,
};
use crate::{
    model::{RunStatus, Time, WaitKind, duration::Span},
    service::overview::{Activity, FailureGroup, MOST_ROWS, Tally, WaitGroup},
};

const PERIODS: [(&str, u64); 4] = [("15m", 900), ("1h", 3600), ("24h", 86_400), ("7d", 604_800)];
const USUAL_PERIOD: Duration = Duration::from_secs(3600);

pub async fn show(visit: Visit) -> Reply {
    let period = visit.query.parsed("period")?.map_or(USUAL_PERIOD, |Span(period)| period);
    let overview = visit.service.overview(&visit.caller, period).await?;
    let activity = &overview.activity;
    let periods =
        PERIODS.map(|(name, seconds)| (name, Link::home().with("period", name), seconds == period.as_secs()));
    let content = html! {
        header.heading { h1 { "Overview" } (parts::tabs("segments", periods)) }
        @if overview.is_partial { p.hint { "Partial: runs from before the upgrade are still being indexed." } }
        div.tiles {
            (activity_tiles(activity))
            @for (status, count) in &overview.unfinished {
                (tile(&format!("{status} now"), Link::to("runs").with("status", status), words::number(*count), parts::mark(*status)))
            }
        }
        section.card {
            header { h2 { "Runs started" } (legend()) }
            (chart(activity))
        }
        (waits(&overview.waits))
        div.columns { (failures(&overview.failures, activity.from)) (busiest(activity)) }
    };
    Page::new(Section::Overview, "Overview").live(5).show(&visit, content)
}

fn tile(name: &str, link: Link, value: String, aside: impl Render) -> Markup {
    html! { a.tile href=(link) { span.name { (name) } strong { (value) } span.aside { (aside) } } }
}

fn activity_tiles(activity: &Activity) -> Markup {
    let (total, runs) = (&activity.total, Link::to("runs").with("since", activity.from));
    let per_second = total.all() as f64 / activity.until.since(activity.from).as_secs_f64().max(0.001);
    let rate = match per_second {
        1.0.. => format!("{per_second:.1}/s"),
        _ if per_second * 60.0 >= 0.1 => format!("{:.1}/min", per_second * 60.0),
        _ => format!("{:.1}/h", per_second * 3600.0),
    };
    html! {
        (tile("started", runs.clone(), words::number(total.all()), rate))
        (tile("failure rate", runs.with("status", RunStatus::Failure), failure_rate(total), words::count(total.failure, "run")))
        (tile("mean success", runs.with("status", RunStatus::Success), mean_success(total), ""))
    }
}

fn mean_success(tally: &Tally) -> String {
    tally.mean_success().map_or("–".to_owned(), words::duration)
}

fn failure_rate(tally: &Tally) -> String {
    match tally.all() - tally.unfinished {
        0 => "–".to_owned(),
        ended => format!("{:.1}%", 100.0 * tally.failure as f64 / ended as f64),
    }
}

/// Each count under the status whose colour it has.
fn colours(tally: &Tally) -> [(&'static str, usize); 4] {
    let Tally { success, failure, cancelled, unfinished, .. } = *tally;
    [("success", success), ("failure", failure), ("cancelled", cancelled), ("unfinished", unfinished)]
}

fn legend() -> Markup {
    html! { ul.legend { @for (name, _) in colours(&Tally::default()) { li.(name) { span.dot {} (name) } } } }
}

fn chart(activity: &Activity) -> Markup {
    let (span, slices) = (activity.until.since(activity.from), activity.slices.len() as f64);
    let time_at = |slice: f64| activity.from + activity.slice_length.mul_f64(slice);
    let format = if span.as_secs() > 86_400 {
        "%b %d %R"
    } else if span.as_secs() < 600 {
        "%T"
    } else {
        "%R"
    };
    let top = activity.slices.iter().map(Tally::all).max().unwrap_or(0).max(1).next_multiple_of(2);
    let column = |index: f64, tally: &Tally| {
        let (from, until) = (time_at(index), time_at(index + 1.0));
        let tops = colours(tally).into_iter().scan(0, |sum, (status, count)| {
            *sum += count;
            Some((status, count, top - *sum))
        });
        html! {
            a href=(Link::to("runs").with("since", from).with("until", until)) tabindex="-1" {
                title { (words::utc(from, format)) " UTC: " (words::count(tally.all(), "run")) ", " (tally.failure) " failed" }
                @for (status, count, y) in tops.filter(|(_, count, _)| *count > 0) {
                    rect class=(status) x=(percent(index + 0.12, slices)) width=(percent(0.76, slices))
                        y=(percent(y as f64, top as f64)) height=(percent(count as f64, top as f64)) {}
                }
            }
        }
    };
    html! {
        div.chart {
            div.scale { span { (words::number(top)) } span { (words::number(top / 2)) } span { "0" } }
            svg role="img" aria-label="Runs started over time, by status" {
                @for y in ["0%", "50%", "100%"] { line x1="0" x2="100%" y1=(y) y2=(y) {} }
                @for (index, tally) in activity.slices.iter().enumerate().filter(|(_, tally)| tally.all() > 0) {
                    (column(index as f64, tally))
                }
            }
            div.axis {
                @for quarter in 0..=4 {
                    span { (words::utc(time_at(slices * f64::from(quarter) / 4.0), format)) @if quarter == 4 { " UTC" } }
                }
            }
        }
    }
}

/// A card for the first of some groups, which says what it leaves out.
fn card(title: &str, groups: usize, content: Markup) -> Markup {
    html! {
        section.card {
            header {
                h2 { (title) }
                span.hint {
                    @if groups > MOST_ROWS { "The first " (MOST_ROWS) " of " (words::number(groups)) ". " }
                }
            }
            (content)
        }
    }
}

fn waits(groups: &[WaitGroup]) -> Markup {
    let row = |WaitGroup { pipeline, oldest: wait, runs }: &WaitGroup| {
        let link = Link::to("runs")
            .with("pipeline", pipeline)
            .with("waiting", wait.kind)
            .with_any("task", &wait.task);
        html! {
            tr {
                td { a.strong href=(link) { (words::count(*runs, "run")) } }
                td { span.badge.(if wait.kind == WaitKind::Worker { "failure" } else { "blocked" }) { (words::awaited(wait.kind)) } }
                td { (parts::pipeline_link(pipeline)) }
                td.mono { (wait.task.as_deref().unwrap_or_default()) }
                td.fill.muted {
                    @if let Some(reason) = &wait.reason { (words::clip(reason, SHORT_TEXT)) }
                    @else if !wait.events.is_empty() { (words::clip(&wait.events.join(", "), SHORT_TEXT)) }
                    @else if let Some(component) = &wait.component { code { (component) } }
                }
                td.right { (words::elapsed(wait.since, None)) }
            }
        }
    };
    let content = match groups {
        [] => parts::empty(
            "Nothing is waiting",
            "Runs that wait for a worker, a resume, an event or a lock show here.",
        ),
        groups => parts::table(
            &["Runs", "Wait for", "Pipeline", "Task", "Detail", ">Longest"],
            html! { @for group in groups.iter().take(MOST_ROWS) { (row(group)) } },
        ),
    };
    card("Waiting now", groups.len(), content)
}

fn failures(groups: &[FailureGroup], since: Time) -> Markup {
    let row = |FailureGroup { pipeline, newest: error, runs }: &FailureGroup| {
        let failed = Link::to("runs").with("status", RunStatus::Failure).with("since", since);
        html! {
            tr {
                td { a.strong href=(failed.with("pipeline", pipeline).with("error", &error.code)) { (words::count(*runs, "run")) } }
                td { (parts::pipeline_link(pipeline)) }
                td.fill { (parts::failure(error, SHORT_TEXT)) }
            }
        }
    };
    let content = match groups {
        [] => parts::empty("No failures", "No run that started in this period has failed."),
        groups => parts::table(
            &["Runs", "Pipeline", "Error"],
            html! { @for group in groups.iter().take(MOST_ROWS) { (row(group)) } },
        ),
    };
    card("Failures", groups.len(), content)
}

fn busiest(activity: &Activity) -> Markup {
    let rows = html! {
        @for (pipeline, tally) in activity.pipelines.iter().take(MOST_ROWS) {
            tr {
                td { (parts::pipeline_link(pipeline)) }
                td.fill { (parts::meter(&colours(tally), tally.all())) }
                td.right { a href=(Link::to("runs").with("pipeline", pipeline)) { (words::number(tally.all())) } }
                td.right { (failure_rate(tally)) }
                td.right { (mean_success(tally)) }
            }
        }
    };
    let content = match activity.pipelines.as_slice() {
        [] => parts::empty(
            "No runs in this period",
            html! { "Start one from a " a href=(Link::to("pipelines")) { "pipeline" } "." },
        ),
        _ => parts::table(&["Pipeline", "Statuses", ">Runs", ">Failed", ">Mean"], rows),
    };
    card("Busiest pipelines", activity.pipelines.len(), content)
}
