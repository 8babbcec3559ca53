//! Callers that wait for a run to come to rest or to end, or for its history to grow.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::{
    Node,
    access::Found,
    cell::Turn,
    commit::{Receipt, Verdict},
    peers::{Patience, Question, Reply},
};
use crate::{
    engine::Run,
    model::{Code, Result, RunId, RunView},
    store::ClaimScope,
};

/// A wait with no end of its own is made of waits this long.
const ROUND: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// It is blocked or has ended.
    Rest,
    End,
    /// It has ended, or has more history entries than this.
    History(usize),
}

impl Goal {
    pub fn is_met(self, run: &Run) -> bool {
        match self {
            Self::Rest => run.status().is_at_rest(),
            Self::End => run.status().has_ended(),
            Self::History(seen) => run.history_len() > seen || run.status().has_ended(),
        }
    }

    /// What its waiter is given.
    pub fn prize(self, run: &Run) -> Option<Box<RunView>> {
        (!matches!(self, Self::History(_))).then(|| Box::new(run.view()))
    }
}

pub struct Waiter {
    pub goal: Goal,
    pub sender: oneshot::Sender<Option<Box<RunView>>>,
}

/// The reply to a request, as far as the request's own turn could make it.
pub struct Answer {
    receipt: Receipt,
    view: View,
}

enum View {
    Now(Box<RunView>),
    AtRest(oneshot::Receiver<Option<Box<RunView>>>, Instant),
}

impl Answer {
    pub fn prepare(turn: &mut Turn, until: Option<Instant>) -> Self {
        let view = match until.filter(|_| !Goal::Rest.is_met(turn.run())) {
            None => View::Now(Box::new(turn.run().view())),
            Some(until) => View::AtRest(turn.add_waiter(Goal::Rest), until),
        };
        Self { receipt: turn.receipt(), view }
    }

    pub fn from_stored(run: &Run) -> Self {
        Self { receipt: Receipt::ready(), view: View::Now(Box::new(run.view())) }
    }

    /// `None` when the store refused the request's write.
    pub async fn collect(self, node: &Arc<Node>, id: RunId) -> Result<Option<Box<RunView>>> {
        let view = match self.view {
            View::Now(view) => Ok(view),
            View::AtRest(receiver, until) => match timeout_at(until, receiver).await {
                // It is released after the receipt, so that need not be waited for.
                Ok(Ok(Some(view))) => return Ok(Some(view)),
                _ => Err(until),
            },
        };
        match (self.receipt.verdict().await?, view) {
            (Verdict::Refused, _) => Ok(None),
            (Verdict::Stored, Ok(view)) => Ok(Some(view)),
            (Verdict::Stored, Err(until)) => {
                Ok(Some(Box::pin(node.view_at(id, Goal::Rest, until)).await?.into()))
            }
        }
    }
}

impl Node {
    /// The run once it has met a goal, or as it stands at `until`.
    pub async fn view_at(self: &Arc<Self>, id: RunId, goal: Goal, until: Instant) -> Result<RunView> {
        loop {
            let may_wait = Instant::now() < until && !self.is_draining() && !self.is_closed();
            if let Some(view) =
                self.read(id, |run| (!may_wait || goal.is_met(run)).then(|| run.view())).await?
            {
                return Ok(view);
            }
            if let Ok(Some(view)) = self.await_change(id, goal, until).await {
                return Ok(view);
            }
        }
    }

    pub(super) async fn ended(self: &Arc<Self>, id: RunId) -> Result<RunView> {
        loop {
            let view = self.view_at(id, Goal::End, Instant::now() + ROUND).await?;
            if view.summary.status.has_ended() {
                return Ok(view);
            }
            self.require_serving()?;
        }
    }

    /// Returns when the run's history may have more than `seen` entries.
    pub async fn history_grown(self: &Arc<Self>, id: RunId, seen: usize) -> Result<()> {
        self.require_serving()?;
        self.await_change(id, Goal::History(seen), Instant::now() + ROUND).await.map(drop)
    }

    pub(super) fn require_serving(&self) -> Result<()> {
        if self.is_draining() || self.is_closed() {
            return Err(
                Code::Unavailable.because("the server is stopping, or has lost touch with its database")
            );
        }
        Ok(())
    }

    /// Waits where the run is, bringing it into memory if nobody has it. `None` means: look again.
    pub(super) async fn await_change(
        self: &Arc<Self>,
        id: RunId,
        goal: Goal,
        until: Instant,
    ) -> Result<Option<RunView>> {
        let wait = async {
            match self.find(id, ClaimScope::Unsettled).await? {
                Found::Here(cell) => {
                    let answer = Turn::take(self, &cell).map(|mut turn| turn.add_waiter(goal));
                    match answer {
                        Some(answer) => Ok(answer.await.ok().flatten()),
                        None => self.left(&cell).await.map(|()| None),
                    }
                }
                Found::Settled => Ok(None),
                Found::Elsewhere(owner) => {
                    let question = Question::Await { run: id, goal, patience: until - Instant::now() };
                    let reply = self.forward(owner, question, &mut Patience::default()).await?;
                    Ok(if let Some(Reply::Run(view)) = reply { Some(view) } else { None })
                }
            }
        };
        let waited = timeout_at(until, self.until_stopping(wait)).await;
        waited.ok().flatten().unwrap_or(Ok(None)).map(|view| view.map(|view| *view))
    }
}
