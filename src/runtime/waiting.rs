//! Callers that wait for a run to come to rest, or for its history to grow.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use super::{
    Node,
    access::Found,
    cell::{Turn, Waiter},
    commit::{Receipt, Verdict},
};
use crate::{
    engine::Run,
    model::{Code, Result, RunId, RunView},
    store::Reach,
};

/// How often a run that another node has is looked at.
const POLL: Duration = Duration::from_millis(50);

/// The reply to a request, as far as the request's own turn could make it.
pub struct Answer {
    receipt: Receipt,
    view: View,
}

enum View {
    Now(Box<RunView>),
    AtRest(oneshot::Receiver<RunView>, Instant),
}

impl Answer {
    pub fn prepare(turn: &mut Turn, wait: Option<Duration>) -> Self {
        let view = match wait.filter(|_| !turn.run().status().is_at_rest()) {
            None => View::Now(Box::new(turn.run().view())),
            Some(wait) => {
                let (sender, receiver) = oneshot::channel();
                turn.add_waiter(Waiter::Rest(sender));
                View::AtRest(receiver, Instant::now() + wait)
            }
        };
        Self { receipt: turn.receipt(), view }
    }

    pub fn from_stored(run: &Run) -> Self {
        Self { receipt: Receipt::ready(), view: View::Now(Box::new(run.view())) }
    }

    /// `None` when the store refused the request's write.
    pub async fn collect(self, node: &Arc<Node>, id: RunId) -> Result<Option<RunView>> {
        let view = match self.view {
            View::Now(view) => Ok(*view),
            View::AtRest(receiver, until) => match timeout_at(until, receiver).await {
                // It is released after the receipt, so that need not be waited for.
                Ok(Ok(view)) => return Ok(Some(view)),
                _ => Err(until),
            },
        };
        match (self.receipt.verdict().await?, view) {
            (Verdict::Refused, _) => Ok(None),
            (Verdict::Stored, Ok(view)) => Ok(Some(view)),
            (Verdict::Stored, Err(until)) => node.at_rest(id, until).await.map(Some),
        }
    }
}

impl Node {
    /// The run once it is blocked or has ended, or as it stands at `until`.
    pub async fn at_rest(self: &Arc<Self>, id: RunId, until: Instant) -> Result<RunView> {
        loop {
            let may_wait = Instant::now() < until && !self.is_draining() && !self.is_closed();
            if let Some(view) =
                self.read(id, |run| (!may_wait || run.status().is_at_rest()).then(|| run.view())).await?
            {
                return Ok(view);
            }
            let (sender, receiver) = oneshot::channel();
            if let Ok(Ok(Some(view))) =
                timeout_at(until, self.await_waiter(id, Waiter::Rest(sender), receiver)).await
            {
                return Ok(view);
            }
        }
    }

    /// Returns when the run's history may have more than `seen` entries.
    pub async fn history_grown(self: &Arc<Self>, id: RunId, seen: usize) -> Result<()> {
        if self.is_draining() {
            return Err(Code::Unavailable.because("the server is stopping"));
        }
        let (sender, receiver) = oneshot::channel();
        self.await_waiter(id, Waiter::History(seen, sender), receiver).await.map(drop)
    }

    /// Brings the run into memory and waits there. `None` means: look again.
    async fn await_waiter<T>(
        self: &Arc<Self>,
        id: RunId,
        waiter: Waiter,
        answer: oneshot::Receiver<T>,
    ) -> Result<Option<T>> {
        match self.find(id, Reach::Unsettled).await? {
            Found::Here(cell) => {
                let added = Turn::take(self, &cell).map(|mut turn| turn.add_waiter(waiter));
                drop(cell);
                Ok(if added.is_some() { answer.await.ok() } else { None })
            }
            Found::Settled => Ok(None),
            Found::Elsewhere(_) => {
                sleep(POLL).await;
                Ok(None)
            }
        }
    }
}
