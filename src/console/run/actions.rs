//! What an operator can do to a run: the buttons, their dialogs, and what those send.

use axum::{extract::Path, response::IntoResponse};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    console::{
        fields::{Fields, misfit},
        link::Link,
        view::{form, icon, page::Reply},
        visit::Visit,
    },
    model::{
        Cancel, Event, Failure, Options, Outcome, Result, Resume, Retry, Role, RunRef, RunStatus, RunSummary,
        TokenAction, WaitKind, codes,
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Resume,
    Event,
    Resolve,
    Retry,
    Cancel,
}

pub async fn act(visit: Visit, Path((id, action)): Path<(String, Action)>, form: Fields) -> Reply {
    let (Visit { service, caller, .. }, run, options) = (&visit, RunRef::from_id(&id)?, Options::default());
    let (data, version) = (form.data("data")?.unwrap_or_default(), form.parsed("version")?);
    let reply = match action {
        Action::Resume => {
            service.resume(caller, run, Resume { data, task: form.text("task"), version }, options).await
        }
        Action::Event => {
            let event = Event { event: form.text("event").unwrap_or_default(), data };
            service.send_event(caller, run, event, options).await
        }
        Action::Resolve => {
            service
                .resolve(caller, run, form.text("task").unwrap_or_default(), outcome(&form)?, options)
                .await
        }
        Action::Retry => {
            service.retry(caller, run, Retry { data, from: form.text("from"), version }, options).await
        }
        Action::Cancel => {
            service
                .cancel(
                    caller,
                    run,
                    Cancel { reason: form.text("reason"), force: form.has("force") },
                    options,
                )
                .await
        }
    };
    Ok(Link::run(reply?.run.summary.id).into_response())
}

fn outcome(form: &Fields) -> Result<Outcome> {
    match form.get("status") {
        Some("success") => {
            Ok(Outcome::success(Outcome::output_from(form.json("output")?.unwrap_or_default())))
        }
        Some("failure") => {
            let failure = Failure::new(
                form.get("code").unwrap_or(codes::ERROR),
                form.get("message").unwrap_or_default(),
            );
            Ok(Outcome { retry: Some(form.has("retry")), ..failure.into() })
        }
        _ => Err(misfit("status", "it must be success or failure")),
    }
}

pub fn can_be_retried(run: &RunSummary) -> bool {
    matches!(run.status, RunStatus::Failure | RunStatus::Cancelled)
}

pub fn buttons(visit: &Visit, run: &RunSummary) -> Markup {
    let may = |action| visit.caller.may_do(action);
    let waits_for = |kind| run.waiting.iter().any(|wait| wait.kind == kind);
    html! {
        div.actions {
            @if may(TokenAction::Resume) && waits_for(WaitKind::Resume) {
                button.primary data-opens="resume" { (icon::PLAY) "Resume" }
            }
            @if may(TokenAction::Retry) && can_be_retried(run) { button.primary data-opens="retry" { (icon::REPEAT) "Retry" } }
            @if !run.status.has_ended() {
                @if may(TokenAction::Send) {
                    button.primary[waits_for(WaitKind::Event)] data-opens="event" { (icon::BOLT) "Send event" }
                }
                @if may(TokenAction::Cancel) { button data-opens="cancel" { (icon::BARRED) "Cancel" } }
            }
        }
    }
}

/// All of them whatever the run's status, so that one that is open outlasts a change of it.
pub fn dialogs(visit: &Visit, run: &RunSummary) -> Markup {
    let dialog = |action, title, class, fields| {
        form::dialog(
            action,
            title,
            &Link::run(run.id).then(action),
            fields,
            html! { button.(class) { (title) } },
        )
    };
    let resume = html! {
        (form::resume_data())
        div.pair { (form::text("Task", "task", "Empty: every blocked task.")) (form::version()) }
    };
    let event = html! {
        label { "Event" input name="event" required autocomplete="off"; }
        (form::json("Data", "data", "JSON, for whatever takes the event."))
    };
    html! {
        @if visit.caller.role().includes(Role::Operator) {
            (dialog("resume", "Resume the run", "primary", resume))
            (dialog("event", "Send the event", "primary", event))
            (dialog("resolve", "Resolve the task", "primary", resolve_fields()))
            (dialog("retry", "Retry the run", "primary", form::retry_fields()))
            (dialog("cancel", "Cancel the run", "danger", form::cancel_fields()))
        }
    }
}

fn resolve_fields() -> Markup {
    html! {
        div.pair {
            label { "Task" input name="task" readonly; }
            label { "Outcome" select name="status" { option value="success" { "success" } option value="failure" { "failure" } } }
        }
        div.if-success { (form::json("Output", "output", "JSON, as if its component had answered with it.")) }
        div.if-failure.stack {
            div.pair { (form::text("Error code", "code", "")) (form::text("Message", "message", "")) }
            label.check { input type="checkbox" name="retry"; "Let the task use the retries that it has left" }
        }
    }
}
