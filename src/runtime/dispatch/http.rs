//! Calls that the process makes itself: webhooks, `Http` and `ChatGPT`.

use std::sync::Arc;

use futures_util::future::Abortable;

use super::{Dispatcher, switchboard::HttpCall};
use crate::{
    catalogue::Workspace,
    engine::{Callee, Loss},
    model::{Outcome, Registration, Task, WorkspaceId},
    runtime::{
        core::dispatch::protocol::{Report, Slot, WorkerKey},
        network::HttpTarget,
        process::Process,
    },
};

/// `None` for a webhook that has been deleted, or cannot be decrypted.
pub fn registration(workspace: Workspace, callee: &Callee) -> Option<Arc<Registration>> {
    match callee {
        Callee::Builtin(_) => Some(Arc::default()),
        Callee::External(name) => {
            workspace.webhook(name).filter(|it| it.endpoint.is_some()).map(|it| it.registration.clone())
        }
    }
}

pub async fn call(dispatcher: Arc<Dispatcher>, HttpCall { attempt, task, callee, abort }: HttpCall) {
    let Ok(outcome) = Abortable::new(send(&dispatcher.process, &callee, &task), abort).await else { return };
    let slot = Slot { worker: WorkerKey::HTTP, attempt };
    let report = outcome.map(|outcome| Report::new(outcome.within_depth_ceiling()));
    dispatcher.update(|dispatch| match report {
        Some(report) => dispatch.lender.finish(slot, report, &mut dispatch.out),
        None => dispatch.lender.lose(slot, Loss::InTransit, &mut dispatch.out),
    });
}

/// `None` when the webhook has just gone.
async fn send(
    process: &Process,
    (workspace, callee): &(WorkspaceId, Callee),
    task: &Task,
) -> Option<Outcome> {
    let time_left = task.deadline.map(|deadline| deadline.since(process.clock.now()));
    match callee {
        Callee::Builtin(builtin) => {
            Some(process.network.call(HttpTarget::Builtin(*builtin), task, time_left).await)
        }
        Callee::External(name) => {
            let webhook = process.catalogue.of(*workspace).webhook(name)?;
            let endpoint = webhook.endpoint.as_ref()?;
            let outcome = process.network.call(HttpTarget::Webhook(endpoint), task, time_left).await;
            let credentials =
                if webhook.sends_secrets() { endpoint.secrets_in(&outcome) } else { Vec::new() };
            Some(Outcome { credentials, ..outcome })
        }
    }
}
