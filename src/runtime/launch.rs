//! Starting a run, which is speculative until it is stored.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    Node,
    cell::{Cell, Conditions, PANICKED, Turn},
    keys,
    node::lost,
    waiting::Answer,
};
use crate::{
    definition::Program,
    engine::{self, Origin, Output},
    model::{Code, Name, Result, RunId, RunView, Time},
    store::{CasWrite, Revision},
};

/// A run to be started.
pub struct Launch {
    pub id: RunId,
    /// The run is stored only while the catalogue is at this revision, and only if `swap` succeeds.
    pub revision: Revision,
    pub swap: Option<CasWrite>,
    pub program: Arc<Program>,
    pub origin: Origin,
    pub first_event: Option<Name>,
}

pub enum Started {
    Run(Box<RunView>),
    /// A unique key was taken, or the catalogue had changed.
    Refused,
}

impl Node {
    /// The run is queued for the store at once. The future, which every waiting caller holds, stays small.
    pub fn start(
        self: &Arc<Self>,
        launch: Launch,
        wait: Option<Duration>,
    ) -> impl Future<Output = Result<Started>> {
        let (id, answer) = (launch.id, self.launch(launch, wait));
        async move { Ok(answer?.collect(self, id).await?.map_or(Started::Refused, Started::Run)) }
    }

    fn launch(self: &Arc<Self>, launch: Launch, wait: Option<Duration>) -> Result<Answer> {
        let Launch { id, revision, swap, program, origin, first_event } = launch;
        if !self.has_room() || !self.queue.has_room() {
            self.shared.metrics.overloads.increment(1);
            let limit = self.shared.settings.limits.memory_bytes;
            return Err(Code::Overloaded.because(format!(
                "the server is at its limit of {limit} bytes for runs in memory, or its database is behind"
            )));
        }
        let mut out = Output { facts: Vec::with_capacity(384), effects: Vec::new() };
        let idempotency_key = origin.request.as_ref().map(|request| keys::idempotency(&request.key));
        let start = || engine::start(id, program, origin, first_event, self.context(Time::now()), &mut out);
        let run = catch_unwind(AssertUnwindSafe(start))
            .map_err(|_| Code::Internal.because(PANICKED))?
            .map_err(super::access::refusal)?;

        let cell = Cell::fresh(run);
        let mut turn = Turn::take(self, &cell).ok_or_else(lost)?;
        self.runs.insert(id, cell.clone());
        turn.begin(out, Conditions { revision: Some(revision), idempotency_key, swap, begins: true });
        Ok(Answer::prepare(&mut turn, wait.map(|wait| Instant::now() + wait)))
    }
}
