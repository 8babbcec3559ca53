//! Moves a run on: takes one input, then works through the frames that need attention.

mod admission;
mod agenda;
mod attempt;
mod blame;
mod call;
mod closing;
mod ending;
mod events;
mod flow;
mod gates;
mod graph;
mod hooks;
mod limits;
mod listeners;
mod lock;
mod machine;
mod nesting;
mod origin;
mod receivers;
mod reopen;
mod requests;
mod result;
mod retries;
mod sequence;

use std::sync::Arc;

pub use call::Handed;

use super::{
    Context, Effect, Input, Output,
    fact::{Ending, Fact, FrameId, Origin, Place, Severity},
    names::{Dice, Names},
    state::{Phase, Run},
};
use crate::{
    definition::{Program, Slot},
    model::{AttemptId, Data, Event, Failure, Name, Registration, Result, RunId, RunStatus, Time, json},
};

const USUAL_STEP_BYTES: usize = 128;

/// Begins a run. When it is refused, `out` means nothing.
pub fn start(
    id: RunId,
    program: Arc<Program>,
    origin: Origin,
    first_event: Option<Name>,
    cx: Context<'_>,
    out: &mut Output,
) -> Result<Run> {
    let mut run = Run::new(id, program);
    let origin = origin::complete(&run, origin, cx)?;
    let by = origin.by.clone();
    let mut stepper = Stepper::new(&mut run, cx, out);
    stepper.record(Fact::Begun(Box::new(origin)));
    stepper.work();
    if let Some(event) = first_event {
        stepper.receive(Event { event, data: json::empty() }, by)?;
        stepper.work();
    }
    stepper.finish();
    Ok(run)
}

/// Applies one input. A refused request changes nothing, though the time that has passed may have.
pub fn step(run: &mut Run, input: Input, cx: Context<'_>, out: &mut Output) -> Result<()> {
    let mut stepper = Stepper::new(run, cx, out);
    if !matches!(input, Input::Adopted | Input::Fail(_)) && stepper.has_timer_due() {
        stepper.work();
    }
    let mut answer = Ok(());
    match input {
        Input::Tick => stepper.run.shelf_to_check = true,
        Input::Adopted => stepper.adopt_calls(),
        Input::Request(request) => answer = stepper.request(request),
        Input::Outcome(attempt, outcome) => stepper.take_outcome(attempt, *outcome),
        Input::Lost(attempt) => stepper.repeat_call(attempt),
        Input::Returned(attempt) => stepper.shelve_call(attempt),
        Input::LockGranted { turn } => stepper.take_lock(turn),
        Input::Fail(failure) => stepper.fail_run(failure),
    }
    stepper.work();
    stepper.finish();
    answer
}

/// Gives an offered attempt to a component, unless it is no longer wanted or cannot go.
pub fn hand_over(
    run: &mut Run,
    attempt: AttemptId,
    registration: &Registration,
    vars: Option<Data>,
    cx: Context<'_>,
    out: &mut Output,
) -> Option<Handed> {
    let mut stepper = Stepper::new(run, cx, out);
    let handed = stepper.hand_over(attempt, registration, vars);
    if handed.is_none() {
        stepper.work();
        stepper.finish();
    }
    handed
}

struct Stepper<'a> {
    run: &'a mut Run,
    cx: Context<'a>,
    out: &'a mut Output,
    /// Never before the run's last fact, whatever the node's clock says.
    now: Time,
    dice: Dice,
    budget: usize,
    /// The length of the log at which the step yields.
    log_budget: usize,
    yielded: bool,
}

impl<'a> Stepper<'a> {
    fn new(run: &'a mut Run, cx: Context<'a>, out: &'a mut Output) -> Self {
        let (now, log_budget) = (cx.now.max(run.now), run.log_bytes + cx.budget.bytes);
        Self {
            run,
            cx,
            out,
            now,
            dice: Dice::new(cx.seed),
            budget: cx.budget.frames,
            log_budget,
            yielded: false,
        }
    }

    fn record(&mut self, fact: Fact) {
        if self.run.now != self.now || self.run.log_bytes == 0 {
            self.append(Fact::Later(self.now.since(self.run.now).as_micros() as u64));
        }
        self.append(fact);
    }

    fn append(&mut self, fact: Fact) {
        let before = self.out.facts.len();
        if before == 0 {
            self.out.facts.reserve(USUAL_STEP_BYTES);
        }
        fact.encode(&mut self.out.facts);
        self.run.log_bytes += self.out.facts.len() - before;
        self.run.apply(fact);
    }

    fn open(&mut self, parent: FrameId, place: Place) -> FrameId {
        let id = FrameId(self.run.frames.len() as u32);
        self.record(Fact::Opened(parent, place));
        id
    }

    fn open_step(&mut self, parent: FrameId, slot: Slot) -> FrameId {
        let name = self.run[parent].step.plan.steps[slot].name.clone();
        self.open(parent, Place::Step(name))
    }

    fn names(&self, id: FrameId) -> Names<'_> {
        Names::new(self.run, id, self.now, &self.dice)
    }

    /// Takes one unit of the budget, or notes that the step must yield.
    fn spend(&mut self) -> bool {
        self.yielded |= self.budget == 0 || self.run.log_bytes > self.log_budget;
        self.budget = self.budget.saturating_sub(1);
        !self.yielded
    }

    fn fail_run(&mut self, failure: Failure) {
        if !self.run.root().phase.is_decided() {
            self.conclude(FrameId::ROOT, Ending::failure(failure, Severity::Final));
        }
    }

    fn has_stalled(&self) -> bool {
        let root = self.run.root();
        self.run.status() == RunStatus::Running
            && root.phase != Phase::Init
            && ((root.busy == 0 && root.blocked > 0) || self.is_held_by_listener())
    }

    /// Settles the run's status, and gives out what the step has led to.
    fn finish(&mut self) {
        while self.tell_listeners() && self.spend() {
            self.work();
        }
        if !self.yielded && self.has_stalled() {
            self.record(Fact::Stalled);
            self.tell_listeners();
        }
        self.release_lock();
        self.send_calls();
        if self.yielded {
            self.out.effects.push(Effect::Continue);
        }
    }
}
