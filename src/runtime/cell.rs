//! A run in memory, and the turn that one caller at a time takes with it.
//!
//! A turn steps the run and, when it ends, queues the facts together with all that must wait for them.
//! Both happen under the run's lock, so the queue has each run's writes in order.

use std::{
    mem,
    ops::{Deref, DerefMut},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{
    Node,
    commit::{After, Pending, Receipt},
    listing,
    locks::lock_name,
    obituary::Obituary,
    waiting::{Goal, Waiter},
};
use crate::{
    engine::{self, Context, Effect, Input, LockState, Output, Packer, Run, Subject},
    model::{AttemptId, Code, Name, Result, RunId, RunView, Time},
    store::{CasWrite, ClaimScope, KeyUse, Keys, Placement, Revision, Row, TicketChange, Write},
};

pub const PANICKED: &str = "weir failed while stepping this run; its log has the cause";

/// How stale the waits that lists show of a busy run may be.
const LIST_LAG: Duration = Duration::from_millis(250);
/// A run that wakes sooner than this is not worth parking.
const PARK_HORIZON: Duration = Duration::from_secs(5);

pub struct Cell {
    pub id: RunId,
    /// Gone once the run is on its way out of memory, so that it is freed while the CPU's cache has it.
    live: Mutex<Option<Box<Live>>>,
    /// Entries of the commit queue that have not been released.
    pub unreleased: AtomicUsize,
    /// The store refused one of its writes, so all later ones are void.
    pub refused: AtomicBool,
}

struct Live {
    run: Run,
    /// Facts that no one waits for yet.
    held_back: Vec<u8>,
    stored: Stored,
    waiters: Vec<Waiter>,
    /// The places that its attempts hold under shared limits.
    permits: Vec<(Name, AttemptId)>,
    /// This turn is its last.
    leaving: bool,
    /// A step yielded, and its continuation is on its way.
    continuing: bool,
    changed_at: Time,
    /// Until then it stays in memory though it is settled.
    settles_from: Time,
    look_at: Option<Time>,
    footprint: usize,
}

/// What the store has, or has been sent.
#[derive(Default)]
struct Stored {
    /// The length of the run's log when it was last written.
    log_bytes: usize,
    /// Where that log ends in the store, which has large appends packed.
    position: usize,
    packer: Packer,
    /// The history entries whose endings have been counted.
    entries: usize,
    standing: Option<engine::RunHeader>,
    /// When the row is to be written again. That brings lists up to date, and lets the store put the
    /// run's latest facts in their final place.
    row_due: Option<Time>,
    holds_key: bool,
    lock: LockState,
}

/// What must hold for a turn's facts to be stored.
#[derive(Default)]
pub struct Conditions {
    pub revision: Option<Revision>,
    pub idempotency_key: Option<Vec<u8>>,
    pub swap: Option<CasWrite>,
    /// The run starts or is retried, so its business key must be free though it may end in this turn.
    pub begins: bool,
}

impl Cell {
    /// For a run as the store has it.
    pub fn loaded(run: Run, position: usize) -> Arc<Self> {
        let holds_key = !run.status().has_ended();
        let stored = Stored {
            log_bytes: run.log_bytes(),
            position,
            packer: Packer::default(),
            entries: run.history_len(),
            standing: Some(run.header()),
            // Its last owner may have gone before bringing the row up to date.
            row_due: Some(Time::now() + LIST_LAG),
            holds_key,
            lock: run.lock(),
        };
        Self::new(run, stored)
    }

    /// For a run that has just been started.
    pub fn fresh(run: Run) -> Arc<Self> {
        Self::new(run, Stored::default())
    }

    fn new(run: Run, stored: Stored) -> Arc<Self> {
        let id = run.id();
        let live = Live {
            run,
            held_back: Vec::new(),
            stored,
            waiters: Vec::new(),
            permits: Vec::new(),
            leaving: false,
            continuing: false,
            changed_at: Time::now(),
            settles_from: Time::default(),
            look_at: None,
            footprint: 0,
        };
        Arc::new(Self {
            id,
            live: Mutex::new(Some(Box::new(live))),
            unreleased: AtomicUsize::new(0),
            refused: AtomicBool::new(false),
        })
    }

    /// Takes no more turns, lets its waiters go, and says how much memory that frees.
    pub fn abandon(&self) -> usize {
        self.live.lock().take().map_or(0, |live| live.footprint)
    }
}

/// The lock on a cell that has its run.
struct Held<'a>(MutexGuard<'a, Option<Box<Live>>>);

impl Deref for Held<'_> {
    type Target = Live;

    fn deref(&self) -> &Live {
        self.0.as_ref().expect("a turn is taken only with a run, which leaves as the turn ends")
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Live {
        self.0.as_mut().expect("a turn is taken only with a run, which leaves as the turn ends")
    }
}

/// Exclusive use of a run. Dropping it queues what it has led to.
pub struct Turn<'a> {
    node: &'a Arc<Node>,
    cell: &'a Arc<Cell>,
    live: Held<'a>,
    now: Time,
    out: Output,
    after: Vec<After>,
    urgency: Urgency,
    conditions: Conditions,
    parking: Option<Placement>,
}

/// How much of what is outstanding a turn sends to the store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Nothing,
    Facts,
    FactsAndRow,
}

impl<'a> Turn<'a> {
    /// `None` when the run is leaving memory.
    pub fn take(node: &'a Arc<Node>, cell: &'a Arc<Cell>) -> Option<Self> {
        let mut live = cell.live.lock();
        let out = Output { facts: mem::take(&mut live.as_mut()?.held_back), effects: Vec::new() };
        Some(Self {
            node,
            cell,
            live: Held(live),
            now: Time::now(),
            out,
            after: Vec::new(),
            urgency: Urgency::Nothing,
            conditions: Conditions::default(),
            parking: None,
        })
    }

    pub fn run(&self) -> &Run {
        &self.live.run
    }

    /// Takes over what starting the run gave.
    pub fn begin(&mut self, out: Output, conditions: Conditions) {
        (self.out, self.urgency, self.conditions) = (out, Urgency::Facts, conditions);
    }

    /// Has this turn's facts stored only under these conditions.
    pub fn depend_on(&mut self, conditions: Conditions) {
        self.conditions = conditions;
    }

    pub fn step(&mut self, input: Input) -> Result<()> {
        self.urgency = self.urgency.max(Urgency::Facts);
        self.with_engine(|run, cx, out| engine::step(run, input, cx, out))?.map_err(super::access::refusal)
    }

    /// The first turn with a run that has been loaded. `failure` is for one that made the engine panic.
    pub fn adopt(&mut self, failure: Option<Input>, reach: ClaimScope) -> Result<()> {
        if reach == ClaimScope::Any {
            // It has been claimed for a retry, which comes in the next turn.
            self.live.settles_from = self.now + LIST_LAG;
        }
        let failed_before = failure.is_some();
        let adopted = failure.into_iter().chain([Input::Adopted]).try_for_each(|input| self.step(input));
        if adopted.is_err() && failed_before {
            self.after = vec![After::Leave];
        }
        adopted
    }

    /// The step that follows one that yielded.
    pub fn carry_on(&mut self) {
        self.live.continuing = false;
        self.step(Input::Tick).ok();
    }

    /// Calls the engine. Its facts wait for the next write unless something depends on them. A panic
    /// fails this run and no other.
    pub fn with_engine<T>(&mut self, call: impl FnOnce(&mut Run, Context, &mut Output) -> T) -> Result<T> {
        let (cx, run, out) = (self.node.context(self.now), &mut self.live.run, &mut self.out);
        catch_unwind(AssertUnwindSafe(|| call(run, cx, out))).map_err(|_| {
            tracing::error!(run = %self.cell.id, "the engine panicked");
            self.live.leaving = true;
            self.out = Output::default();
            self.after = vec![After::Leave, After::Fail];
            Code::Internal.because(PANICKED)
        })
    }

    /// Whether the engine has panicked in this turn.
    pub fn is_spoilt(&self) -> bool {
        self.live.leaving
    }

    /// Makes sure that this turn's facts are written now.
    pub fn flush(&mut self) {
        self.urgency = self.urgency.max(Urgency::Facts);
    }

    pub fn then(&mut self, after: After) {
        self.flush();
        self.after.push(after);
    }

    /// What to wait for before telling anyone what this turn saw.
    pub fn receipt(&mut self) -> Receipt {
        let is_stored = self.out.facts.is_empty() && self.cell.unreleased.load(Ordering::Acquire) == 0;
        if is_stored && !self.live.leaving && self.node.is_leased() {
            return Receipt::ready();
        }
        let (receipt, after) = Receipt::pending();
        self.then(after);
        receipt
    }

    pub fn add_waiter(&mut self, goal: Goal) -> oneshot::Receiver<Option<Box<RunView>>> {
        if self.live.waiters.len().is_power_of_two() {
            self.live.waiters.retain(|waiter| !waiter.sender.is_closed());
        }
        let (sender, receiver) = oneshot::channel();
        self.live.waiters.push(Waiter { goal, sender });
        receiver
    }

    pub fn hold_permit(&mut self, limit: Name, attempt: AttemptId) {
        if !self.live.permits.iter().any(|(_, holder)| *holder == attempt) {
            self.live.permits.push((limit, attempt));
        }
    }

    /// The regular look at a run: fires its timers, refreshes its row, and parks it when it is idle.
    pub fn look(mut self, due: Time) {
        if self.live.look_at != Some(due) {
            return;
        }
        self.live.look_at = None;
        let held_back = self.out.facts.len();
        if self.step(Input::Tick).is_err() {
            return;
        }
        let live = &mut *self.live;
        if live.stored.row_due.is_some_and(|due| due <= self.now) {
            self.urgency = Urgency::FactsAndRow;
        }
        live.waiters.retain(|waiter| !waiter.sender.is_closed());
        let wake_at = live.run.next_wake();
        let is_idle = self.out.facts.len() == held_back && self.out.effects.is_empty() && !live.continuing;
        let has_lingered = !self.node.has_room() || live.changed_at + linger(&live.run) <= self.now;
        if is_idle
            && has_lingered
            && live.waiters.is_empty()
            && wake_at.is_none_or(|at| at > self.now + PARK_HORIZON)
        {
            self.parking = live.run.needs().map(|needs| Placement::Parked { wake_at, needs });
        }
    }

    /// Parks the run for any node to take at once.
    pub fn hand_over(mut self) {
        self.parking = Some(Placement::Parked { wake_at: Some(self.now), needs: Vec::new() });
    }

    fn placement(&mut self) -> Placement {
        let run = &self.live.run;
        let may_leave = self.live.settles_from <= self.now || self.parking.is_some();
        match run.finished_at().filter(|_| run.is_settled() && may_leave) {
            Some(finished_at) => {
                Placement::Settled { expires_at: self.node.retention(run).map(|keep| finished_at + keep) }
            }
            None => self.parking.take().unwrap_or(Placement::Owned),
        }
    }

    fn write(&mut self, placement: Placement) -> Option<Box<Write>> {
        let live = &mut *self.live;
        let (run, stored) = (&live.run, &mut live.stored);
        let standing = run.header();
        let status = standing.status;
        let rewrites_row = self.urgency == Urgency::FactsAndRow
            || placement != Placement::Owned
            || stored.standing.as_ref() != Some(&standing);
        if !rewrites_row && self.out.facts.is_empty() {
            return None;
        }
        let row = rewrites_row.then(|| {
            let is_first = stored.standing.replace(standing).is_none();
            stored.row_due = is_first.then(|| self.now + linger(run));
            Row {
                pipeline: run.origin().pins.pipeline.clone(),
                key: run
                    .origin()
                    .key
                    .as_deref()
                    .map(super::keys::listed)
                    .or_else(|| Some(run.origin().tick.as_ref()?.key.clone())),
                status,
                summary: listing::encode(run.summary()),
                placement,
            }
        });

        let held_key = mem::replace(&mut stored.holds_key, !status.has_ended());
        let key_use = match (held_key, stored.holds_key) {
            (false, true) => Some(KeyUse::Take),
            (true, false) => Some(KeyUse::Release),
            (false, false) if self.conditions.begins => Some(KeyUse::Pass),
            _ => None,
        };
        let origin = run.origin();
        let business = origin
            .key
            .as_ref()
            .zip(key_use)
            .map(|(key, used)| (super::keys::business(&origin.pins.pipeline, key), used));
        let Conditions { revision, idempotency_key: idempotency, swap, .. } = mem::take(&mut self.conditions);

        let lock = lock_name(run).filter(|_| mem::replace(&mut stored.lock, run.lock()) != run.lock());
        let ticket = lock.map(|lock| match run.lock() {
            LockState::Queued { turn, .. } => {
                let capacity = run.program().plan.lock.as_ref().map_or(1, |lock| lock.limit);
                TicketChange::Queue { lock, turn, capacity }
            }
            LockState::Held { .. } => TicketChange::Taken,
            LockState::Free { .. } => TicketChange::Remove,
        });
        self.after.extend(lock.filter(|_| ticket != Some(TicketChange::Taken)).map(After::Grant));

        let (position, facts) = (stored.position, stored.packer.pack(mem::take(&mut self.out.facts)));
        (stored.position, stored.log_bytes) = (position + facts.len(), run.log_bytes());
        Some(Box::new(Write {
            run: self.cell.id,
            position: position as i64,
            facts,
            row,
            revision,
            keys: Keys { idempotency, business },
            ticket,
            cas: swap,
        }))
    }

    /// Counts what this turn has ended, and lets go of the waiters and permits that it has finished with.
    fn wind_up(&mut self) {
        let Live { run, waiters, permits, stored, .. } = &mut *self.live;
        for milestone in run.milestones(mem::replace(&mut stored.entries, run.history_len())) {
            if matches!(milestone.subject, Subject::Run { .. }) {
                self.after.extend(Obituary::of(run).map(After::Log));
            }
            self.after.push(After::Count(milestone));
        }
        let answered = waiters.extract_if(.., |waiter| waiter.goal.is_met(run));
        self.after.extend(answered.map(|Waiter { goal, sender }| After::Show(sender, goal.prize(run))));
        let spent = permits.extract_if(.., |(_, attempt)| !run.has_out(*attempt));
        self.after.extend(spent.map(|(limit, attempt)| After::Release(limit, attempt)));
    }

    /// Arranges the next look, unless one is due before that anyway.
    fn plan_look(&mut self) {
        let live = &mut *self.live;
        let chore = match live.stored.row_due {
            Some(due) => Some(due),
            None if live.look_at.is_some() => None,
            None => live.run.needs().map(|_| (live.changed_at + linger(&live.run)).max(self.now + LIST_LAG)),
        };
        let next = live.run.next_wake().into_iter().chain(chore.map(super::timers::roughly)).min();
        if let Some(next) = next.filter(|&next| live.look_at.is_none_or(|planned| next < planned)) {
            live.look_at = Some(next);
            self.node.timers.set(next, self.cell.id);
        }
    }

    fn finish(&mut self) -> Option<Box<Write>> {
        let live = &mut *self.live;
        if live.run.log_bytes() > live.stored.log_bytes {
            live.settles_from = Time::default();
            live.changed_at = self.now;
            live.stored.row_due = live.stored.row_due.into_iter().chain([self.now + LIST_LAG]).min();
        }
        for effect in self.out.effects.drain(..) {
            if !matches!(effect, Effect::Continue(_)) || !mem::replace(&mut live.continuing, true) {
                self.after.push(After::Effect(effect));
            }
        }
        let footprint = live.run.footprint();
        let growth = footprint.wrapping_sub(mem::replace(&mut live.footprint, footprint));
        self.node.memory.fetch_add(growth, Ordering::Relaxed);
        self.wind_up();

        let placement = self.placement();
        self.live.leaving = placement != Placement::Owned;
        if self.live.leaving {
            self.after.insert(0, After::Leave);
        }
        let write = if self.urgency > Urgency::Nothing || !self.after.is_empty() {
            self.write(placement)
        } else {
            None
        };
        if !self.live.leaving {
            self.live.held_back = mem::take(&mut self.out.facts);
            self.plan_look();
        }
        write
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let write = if self.live.leaving { None } else { self.finish() };
        if write.is_some() || !self.after.is_empty() {
            self.node.queue.push(Pending::new(self.cell, write, mem::take(&mut self.after)));
        }
        if let Some(left) = self.live.0.take_if(|live| live.leaving) {
            self.node.memory.fetch_sub(left.footprint, Ordering::Relaxed);
        }
    }
}

/// How long an idle run stays in memory. It grows with the log, so that loading a run again and again
/// takes a bounded share of the time.
fn linger(run: &Run) -> Duration {
    Duration::from_millis(500) + Duration::from_micros(run.log_bytes() as u64)
}
