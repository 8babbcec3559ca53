//! Takes calls to whatever serves them, and their outcomes back.

use std::{sync::Arc, time::Duration};

use super::{
    Node,
    catalogue::mask,
    cell::{Cell, Turn},
};
use crate::{
    engine::{self, Call, Callee, Components, Input, Service},
    expr::Rendered,
    model::{AttemptId, Name, Registration, Result, Task},
};

/// A call that waits to be handed out.
pub struct Offer {
    pub cell: Arc<Cell>,
    pub call: Call,
}

impl Components for Node {
    fn grace(&self) -> Duration {
        self.shared.settings.worker.grace.0
    }

    fn service(&self, callee: &Callee) -> Service {
        let wants_vars = match callee {
            _ if self.is_draining() => None,
            Callee::Builtin(_) => Some(false),
            Callee::External(name) => match self.shared.catalogue.webhook(name) {
                Some(webhook) => Some(webhook.registration.vars),
                None => self.workers.wants_vars(name),
            },
        };
        match wants_vars {
            None => Service::Unserved,
            Some(false) => Service::Params,
            Some(true) => Service::ParamsAndVars,
        }
    }
}

impl Node {
    pub(super) fn dispatch(self: &Arc<Self>, cell: &Arc<Cell>, call: Call) {
        let offer = Offer { cell: cell.clone(), call };
        match offer.call.limit.clone().filter(|limit| self.shared.catalogue.limit(limit).is_some()) {
            Some(limit) => self.await_permit(limit, offer),
            None => self.send(offer),
        }
    }

    /// Sends a call that has had its turn. Under a limit on `concurrency` it holds a place until it is over.
    pub(super) fn send_with_permit(self: &Arc<Self>, concurrency: Option<Name>, offer: Offer) {
        if let Some(limit) = concurrency {
            match Turn::take(self, &offer.cell) {
                Some(mut turn) => turn.hold_permit(limit, offer.call.attempt),
                None => self.release_permit(limit, offer.call.attempt),
            }
        }
        self.send(offer);
    }

    fn send(self: &Arc<Self>, offer: Offer) {
        match &offer.call.callee {
            Callee::Builtin(builtin) => self.call_builtin(*builtin, offer),
            Callee::External(name) => match self.shared.catalogue.webhook(name) {
                Some(webhook) => self.call_webhook(webhook, offer),
                None => self.offer_to_workers(name.clone(), offer),
            },
        }
    }

    /// The task for an offer, with its secrets filled in. `None` when it is not to go.
    pub(super) fn task_for(
        self: &Arc<Self>,
        Offer { cell, call }: Offer,
        registration: &Registration,
    ) -> Option<Box<Task>> {
        let mut turn = Turn::take(self, &cell)?;
        let handed =
            turn.with_engine(|run, cx, out| engine::dispatch(run, call.clone(), registration, cx, out));
        let Ok(Some(engine::Dispatch { mut task, secrets })) = handed else {
            turn.flush();
            return None;
        };
        if !secrets.is_empty() {
            match (Rendered { values: task.params, secrets }).fill(|name| self.shared.catalogue.secret(name))
            {
                Ok(params) => task.params = params,
                Err(failure) => {
                    turn.step(Input::Outcome(call.attempt, Box::new(failure.into()))).ok();
                    return None;
                }
            }
        }
        Some(Box::new(task))
    }

    /// Steps a run, first masking in an outcome the secrets that its task was sent.
    pub(super) fn step(&self, turn: &mut Turn, mut input: Input) -> Result<()> {
        if let Input::Outcome(attempt, outcome) = &mut input {
            let secrets =
                turn.run().secrets_of(*attempt).flat_map(|name| self.shared.catalogue.secret_values(name));
            mask(outcome, secrets.collect());
        }
        turn.step(input)
    }

    /// Steps a run that is in memory. One that has left has no use for the input.
    pub(super) fn feed(self: &Arc<Self>, cell: &Arc<Cell>, input: Input) {
        if let Some(mut turn) = Turn::take(self, cell) {
            self.step(&mut turn, input).ok();
        }
    }

    pub(super) fn return_offers(self: &Arc<Self>, offers: impl IntoIterator<Item = Offer>) {
        for Offer { cell, call } in offers {
            self.feed(&cell, Input::Returned(call.attempt));
        }
    }

    pub(super) fn cancel_call(self: &Arc<Self>, attempt: AttemptId) {
        self.http_calls.cancel(attempt);
        self.cancel_with_workers(attempt);
    }

    /// An HTTP call died with the node that made it. A worker may still have its task.
    pub(super) fn recover_call(self: &Arc<Self>, cell: &Arc<Cell>, attempt: AttemptId, callee: &Callee) {
        match callee {
            Callee::External(name) if self.shared.catalogue.webhook(name).is_none() => {
                self.orphan(vec![attempt])
            }
            _ => self.feed(cell, Input::Lost(attempt, engine::Loss::WorkerDied)),
        }
    }

    pub(super) fn served_components(&self) -> Vec<Name> {
        let builtins = crate::builtins::ALL
            .iter()
            .filter(|builtin| matches!(builtin.kind, crate::builtins::Kind::Remote(_)));
        let mut served: Vec<_> = builtins.map(|builtin| builtin.name.into()).collect();
        served
            .extend(self.shared.catalogue.webhooks().iter().map(|webhook| webhook.registration.name.clone()));
        served.extend(self.workers.components());
        served
    }

    /// More is served than before, so runs that have shelved a call try again.
    pub(super) fn offer_again(self: &Arc<Self>) {
        self.recover_now.notify_one();
        let node = self.clone();
        self.spawn(async move {
            for cell in node.cells() {
                if let Some(mut turn) =
                    Turn::take(&node, &cell).filter(|turn| turn.run().has_unroutable_call())
                {
                    turn.step(Input::Tick).ok();
                }
                tokio::task::coop::consume_budget().await;
            }
        });
    }
}
