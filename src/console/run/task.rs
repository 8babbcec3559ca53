//! All that is known of one task.

use maud::{Markup, html};

use super::{actions, waits};
use crate::{
    console::{
        view::{
            icon, json,
            parts::{self, LONG_TEXT, SHORT_TEXT, fact, fact_if},
            words,
        },
        visit::Visit,
    },
    model::{AttemptView, RunSummary, TaskDetail, TaskLog, TaskStatus, TaskView, TokenAction},
};

const MOST_ATTEMPTS: usize = 20;
const MOST_LOGS: usize = 200;

pub fn show(visit: &Visit, run: &RunSummary, detail: &TaskDetail, extra: Markup) -> Markup {
    let TaskView { path, component, state } = &detail.task;
    let wait = run.waiting.iter().find(|wait| wait.task.as_ref() == Some(path));
    html! {
        div.actions {
            (parts::badge(state.status))
            span.spacer {}
            @if let Some(wait) = wait { (waits::remedies(visit, wait)) }
            @if matches!(state.status, TaskStatus::Running | TaskStatus::Blocked) {
                @if visit.caller.may_do(TokenAction::Resolve) {
                    button.small data-opens="resolve" data-task=(path) { (icon::CHECK) "Resolve" }
                }
            } @else if visit.caller.may_do(TokenAction::Retry) && actions::can_be_retried(run) && state.attempts > 0 {
                button.small data-opens="retry" data-from=(path) { (icon::REPEAT) "Retry from here" }
            }
        }
        @if let Some(wait) = wait {
            p.notice.(state.status) { (waits::sentence(run, wait)) }
        } @else if let Some(reason) = &state.reason {
            p.notice.(state.status) { strong { "Why it is " (state.status) ": " } (words::clip(reason, LONG_TEXT)) }
        }
        @if let Some(error) = &state.error { p.notice.failure { (parts::failure(error, LONG_TEXT)) } }
        dl.facts {
            (fact_if("Component", component.as_deref()))
            @if let Some(start) = state.started_at {
                (fact("Duration", words::elapsed(start, state.finished_at)))
                (fact("Started", parts::exact_time(start)))
                (fact_if("Idempotency key", detail.idempotency_key.map(|key| html! { span.mono { (key) } })))
            }
        }
        (extra)
        @let details = state.error.as_ref().and_then(|error| error.details.clone());
        @for (name, data) in [("Error details", &details), ("Parameters", &detail.params), ("Output", &state.output)] {
            @if let Some(data) = data { section aria-label=(name) { h3 { (name) } (json::block(data)) } }
        }
        (latest("Attempts", &detail.attempt_history, MOST_ATTEMPTS, attempt))
        (latest("Logs", &detail.logs, MOST_LOGS, log))
    }
}

fn latest<T>(title: &str, all: &[T], most: usize, row: fn(&T) -> Markup) -> Markup {
    html! {
        @if !all.is_empty() {
            section aria-label=(title) {
                h3 { (title) @if all.len() > most { ": the last " (most) " of " (words::number(all.len())) } }
                ol.lines { @for item in &all[all.len().saturating_sub(most)..] { li { (row(item)) } } }
            }
        }
    }
}

fn attempt(attempt: &AttemptView) -> Markup {
    html! {
        span.muted { "#" (attempt.attempt) }
        span {
            (parts::time_of_day(attempt.started_at))
            span.muted { " · " (words::elapsed(attempt.started_at, attempt.finished_at)) }
            @if let Some(error) = &attempt.error { br; (parts::failure(error, SHORT_TEXT)) }
        }
    }
}

fn log(TaskLog { attempt, line }: &TaskLog) -> Markup {
    html! {
        span.muted { "#" (attempt) }
        span.level data-level=(words::clip(&line.level, 10)) { (words::clip(&line.level, 10)) }
        span.message.mono { (words::clip(&line.message, LONG_TEXT)) }
    }
}
