//! Getting at a run wherever it is: in memory, parked, settled, or with another node.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Node,
    cell::{Cell, Conditions, PANICKED, Turn},
    commit::{Pending, Receipt, Verdict},
    keys,
    node::{lost, until_answered},
    peers::{Patience, Peer, Question, Reply},
    waiting::{Answer, Goal},
};
use crate::{
    engine::{self, Action, Context, Input, LogError, Output, Packer, Request, RequestKey, Run},
    model::{AttemptId, Code, Error, Failure, Name, Outcome, Result, RunId, RunView, Time, codes},
    store::{Claim, ClaimScope, Location, StoreError, UniqueKey},
};

/// A shorter log than this is read on the reactor.
const LITTLE_BYTES: usize = 32 << 10;

/// Input for a run, in a form that can travel to its owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Request { action: Action, by: Name, key: Option<RequestKey> },
    Outcome { attempt: AttemptId, outcome: Box<Outcome> },
    Lost { attempt: AttemptId },
    LockGranted { turn: u32 },
}

impl Command {
    fn is_retry(&self) -> bool {
        matches!(self, Self::Request { action: Action::Retry(_), .. })
    }

    /// Gives a request an idempotency key, since one that is forwarded may have to be sent again.
    fn make_repeatable(&mut self) {
        if let Self::Request { key, .. } = self {
            key.get_or_insert_with(|| RequestKey {
                key: RunId::generate().to_string(),
                digest: String::new(),
            });
        }
    }
}

/// Where a run is.
pub(super) enum Found {
    Here(Arc<Cell>),
    Settled,
    /// With its owner, unless that has gone and the run is yet to be taken over.
    Elsewhere(Option<Arc<Peer>>),
}

/// A run as the store has it.
struct Loaded {
    home: Location,
    run: Run,
    stored_bytes: usize,
}

enum Applied<T> {
    Here(T),
    Elsewhere(Option<Arc<Peer>>),
}

pub(super) fn refusal(error: engine::StepError) -> Error {
    match error {
        engine::StepError::Refused(refusal) => refusal,
        other => Code::Internal.because(other.to_string()),
    }
}

pub(super) fn no_such_run(id: RunId) -> Error {
    Code::NotFound.because(format!("there is no run {id}"))
}

impl Node {
    pub(super) fn context(&self, now: Time) -> Context<'_> {
        let limits = &self.shared.settings.limits;
        Context {
            now,
            seed: fastrand::u64(..),
            limits,
            budget: engine::Budget::HEAVY,
            interrupt: None,
            components: self,
        }
    }

    pub(super) fn cell(&self, id: RunId) -> Option<Arc<Cell>> {
        self.runs.get(&id).map(|entry| entry.clone())
    }

    /// Applies a command, and gives the run as it stands after that, or after `wait`.
    pub async fn ask(
        self: &Arc<Self>,
        id: RunId,
        mut command: Command,
        wait: Option<Duration>,
    ) -> Result<RunView> {
        let (until, mut patience) = (wait.map(|wait| Instant::now() + wait), Patience::default());
        loop {
            match self.apply(id, &command, |turn| Answer::prepare(turn, until), Answer::from_stored).await? {
                Applied::Here(answer) => match answer.collect(self, id).await? {
                    Some(view) => return Ok(*view),
                    None => self.explain_refusal(id, &command).await?,
                },
                Applied::Elsewhere(owner) => {
                    command.make_repeatable();
                    let question = Question::Ask {
                        run: id,
                        command: command.clone(),
                        wait: until.map(|until| until - Instant::now()),
                    };
                    match (self.forward(owner, question, &mut patience).await?, until) {
                        // An owner that stops answers early.
                        (Some(Reply::Run(view)), Some(until)) if !view.summary.status.is_at_rest() => {
                            return self.view_at(id, Goal::Rest, until).await;
                        }
                        (Some(Reply::Run(view)), _) => return Ok(*view),
                        _ => {}
                    }
                }
            }
        }
    }

    /// Applies a command, and waits only until that is stored.
    pub async fn tell(self: &Arc<Self>, id: RunId, mut command: Command) -> Result<()> {
        let mut patience = Patience::default();
        loop {
            match self.apply(id, &command, |turn| turn.receipt(), |_| Receipt::ready()).await? {
                Applied::Here(receipt) => match receipt.verdict().await? {
                    Verdict::Stored => return Ok(()),
                    Verdict::Refused => self.explain_refusal(id, &command).await?,
                },
                Applied::Elsewhere(owner) => {
                    command.make_repeatable();
                    if self
                        .forward(owner, Question::Tell { run: id, command: command.clone() }, &mut patience)
                        .await?
                        .is_some()
                    {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Says whether a command would be accepted, and changes nothing.
    pub async fn rehearse(self: &Arc<Self>, id: RunId, command: &Command) -> Result<()> {
        let mut run = self.load(id).await?.run;
        let input = self.input_for(command, &run.origin().pins.pipeline.clone()).await?;
        engine::step(&mut run, input, self.context(Time::now()), &mut Output::default()).map_err(refusal)
    }

    /// Steps a run with a command, and looks at it in the same turn. A refusal is given only once all
    /// that it saw is stored.
    async fn apply<T>(
        self: &Arc<Self>,
        id: RunId,
        command: &Command,
        then: impl FnOnce(&mut Turn) -> T,
        unchanged: impl FnOnce(&Run) -> T,
    ) -> Result<Applied<T>> {
        let mut reach = ClaimScope::Unsettled;
        loop {
            match self.find(id, reach).await? {
                Found::Here(cell) => {
                    let Some(pipeline) = self.pipeline_of(&cell).await? else { continue };
                    let input = self.input_for(command, &pipeline).await?;
                    let swap = if command.is_retry() { self.rejoin_series(id).await? } else { None };
                    let refusal = match Turn::take(self, &cell) {
                        None => continue,
                        Some(mut turn) => match self.step(&mut turn, input) {
                            Ok(()) => {
                                turn.depend_on(Conditions {
                                    swap,
                                    begins: command.is_retry(),
                                    ..Conditions::default()
                                });
                                return Ok(Applied::Here(then(&mut turn)));
                            }
                            Err(refusal) => (refusal, turn.receipt()),
                        },
                    };
                    if refusal.1.verdict().await? == Verdict::Stored {
                        return Err(refusal.0);
                    }
                }
                Found::Settled => {
                    // Nearly every command leaves such a run as it is, and then it need not be claimed.
                    let Loaded { home: Location::Settled, mut run, .. } = self.load(id).await? else {
                        continue;
                    };
                    let (input, mut out) = (
                        self.input_for(command, &run.origin().pins.pipeline.clone()).await?,
                        Output::default(),
                    );
                    engine::step(&mut run, input, self.context(Time::now()), &mut out).map_err(refusal)?;
                    if out.facts.is_empty() {
                        return Ok(Applied::Here(unchanged(&run)));
                    }
                    reach = ClaimScope::Any;
                }
                Found::Elsewhere(owner) => return Ok(Applied::Elsewhere(owner)),
            }
        }
    }

    /// The name of a run's pipeline, or `None` once the run, which was leaving memory, has left.
    async fn pipeline_of(self: &Arc<Self>, cell: &Arc<Cell>) -> Result<Option<Name>> {
        let pipeline = Turn::take(self, cell).map(|turn| turn.run().origin().pins.pipeline.clone());
        if pipeline.is_none() {
            self.left(cell).await?;
        }
        Ok(pipeline)
    }

    async fn input_for(&self, command: &Command, pipeline: &str) -> Result<Input> {
        Ok(match command.clone() {
            Command::Outcome { attempt, outcome } => Input::Outcome(attempt, outcome),
            Command::Lost { attempt } => Input::Lost(attempt, engine::Loss::WorkerDied),
            Command::LockGranted { turn } => Input::LockGranted { turn },
            Command::Request { action, by, key } => {
                let version = match &action {
                    Action::Resume(resume) | Action::ResumeInBulk(resume) => resume.version,
                    Action::Retry(retry) => retry.version,
                    _ => None,
                };
                let mut move_to = None;
                if version.is_some() {
                    self.shared.catalogue.refresh().await?;
                    move_to = Some(self.shared.catalogue.program(pipeline, version).await?.1);
                }
                Input::Request(Request { action, by, key, move_to })
            }
        })
    }

    /// The only write of an existing run that can be refused is a retry's, when its key has been taken
    /// or its series has moved on.
    async fn explain_refusal(self: &Arc<Self>, id: RunId, command: &Command) -> Result<()> {
        if command.is_retry() {
            let (pipeline, key) =
                self.read(id, |run| (run.origin().pins.pipeline.clone(), run.origin().key.clone())).await?;
            self.require_free_key(&pipeline, key.as_deref()).await?;
        }
        Ok(())
    }

    pub async fn require_free_key(&self, pipeline: &str, key: Option<&str>) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        match self.shared.store.key_holder(UniqueKey::Business(&keys::business(pipeline, key))).await? {
            Some(holder) => {
                let detail = format!("the unfinished run {holder} of {pipeline} has the key {key:?}");
                Err(Error { run: Some(holder), ..Code::KeyInUse.because(detail) })
            }
            None => Ok(()),
        }
    }

    /// Looks at a run without claiming it. What is seen is stored by the time it is returned.
    pub async fn read<T>(self: &Arc<Self>, id: RunId, look: impl Fn(&Run) -> T) -> Result<T> {
        if let Some(cell) = self.cell(id) {
            let seen = Turn::take(self, &cell).map(|mut turn| (look(turn.run()), turn.receipt()));
            match seen {
                Some((seen, receipt)) => {
                    if receipt.verdict().await? == Verdict::Stored {
                        return Ok(seen);
                    }
                }
                None => self.left(&cell).await?,
            }
        }
        Ok(look(&self.load(id).await?.run))
    }

    /// Waits until a run that is leaving memory has left.
    pub(super) async fn left(&self, cell: &Arc<Cell>) -> Result<()> {
        let (receipt, after) = Receipt::pending();
        self.queue.push(Pending::new(cell, None, vec![after]));
        receipt.verdict().await.map(drop)
    }

    /// Finds a run, and claims it if nobody has it.
    pub(super) async fn find(self: &Arc<Self>, id: RunId, reach: ClaimScope) -> Result<Found> {
        if let Some(cell) = self.cell(id) {
            return Ok(Found::Here(cell));
        }
        if self.is_draining() {
            return Err(Code::Unavailable.because("the server is stopping"));
        }
        // In a task of its own, so that a caller that goes away cannot leave the run claimed and not loaded.
        let node = self.clone();
        self.spawn(async move { node.claim(id, reach, None).await }).await.ok().flatten().ok_or_else(lost)?
    }

    async fn claim(self: &Arc<Self>, id: RunId, reach: ClaimScope, first: Option<Input>) -> Result<Found> {
        let _loading = self.loading[id.0.as_u128() as usize % self.loading.len()].lock().await;
        if let Some(cell) = self.cell(id) {
            return Ok(Found::Here(cell));
        }
        let claim = loop {
            match self.shared.store.claim(self.claimant(), id, reach).await {
                Err(StoreError::Busy) => {}
                claim => break claim.map_err(|error| self.doubt(error))?,
            }
        };
        match claim {
            Claim::Won => {}
            Claim::OwnedBy(lease, url) => return Ok(Found::Elsewhere(url.map(|url| self.peer(lease, url)))),
            Claim::Settled => return Ok(Found::Settled),
            Claim::Missing => return Err(no_such_run(id)),
        }
        let Loaded { run, stored_bytes, .. } = until_answered(|| self.load(id)).await?;
        let cell = Cell::loaded(run, stored_bytes);
        {
            let mut turn = Turn::take(self, &cell).ok_or_else(lost)?;
            self.runs.insert(id, cell.clone());
            turn.adopt(first, reach)?;
        }
        Ok(Found::Here(cell))
    }

    /// Loads a run that the store has given to this node.
    pub(super) async fn adopt_claimed(self: &Arc<Self>, id: RunId, first: Option<Input>) {
        let adopted = async {
            // It may have been claimed the moment that it was parked.
            if let Some(cell) = self.cell(id) {
                self.pipeline_of(&cell).await?;
            }
            self.claim(id, ClaimScope::Unsettled, first).await
        };
        if let Err(error) = adopted.await.map(drop)
            && !self.is_closed()
        {
            tracing::error!(run = %id, %error, "a run cannot be loaded");
        }
    }

    pub(super) fn adopt_soon(self: &Arc<Self>, id: RunId, first: Option<Input>) {
        let node = self.clone();
        self.spawn(async move { node.adopt_claimed(id, first).await });
    }

    pub(super) fn fail_soon(self: &Arc<Self>, id: RunId) {
        let failure = Failure::new(codes::INTERNAL_ERROR, PANICKED);
        self.adopt_soon(id, Some(Input::Fail(failure)));
    }

    async fn load(&self, id: RunId) -> Result<Loaded> {
        let stored = self.shared.store.load(id).await?.ok_or_else(|| no_such_run(id))?;
        let unreadable =
            |error: LogError| Code::Internal.because(format!("the run {id} cannot be loaded: {error}"));
        let stored_bytes = stored.log.iter().map(|(_, facts)| facts.len()).sum();
        let is_little = stored_bytes < LITTLE_BYTES
            && !stored.log.iter().any(|(_, facts)| Packer::may_have_packed(facts));
        let decode =
            move || engine::decode(stored.log.iter().map(|(format, facts)| (*format, facts.as_slice())));
        let log = off_reactor(is_little, decode).await?.map_err(unreadable)?;
        let mut programs = Vec::new();
        for pins in engine::pins(&log).cloned().collect::<Vec<_>>() {
            programs.push(self.shared.catalogue.pinned(&pins).await?);
        }
        let run = off_reactor(log.bytes() < LITTLE_BYTES, move || Run::replay(id, programs, log))
            .await?
            .map_err(unreadable)?;
        Ok(Loaded { home: stored.location, run, stored_bytes })
    }
}

/// Does work here if it is little, else on a thread that may block.
pub(super) async fn off_reactor<T: Send + 'static>(
    is_little: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let done = match is_little {
        true => catch_unwind(AssertUnwindSafe(work)).ok(),
        false => tokio::task::spawn_blocking(work).await.ok(),
    };
    done.ok_or_else(|| Code::Internal.because("weir failed; its log has the cause"))
}
