//! Keeps a step within its budget.
//!
//! A frame evaluates before it records, so an evaluation that is abandoned leaves no trace, and the
//! frame is simply visited again. A flow's routes and an undo's parameters must follow facts, so those
//! two record that they are still to be evaluated.

use super::Stepper;
use crate::{
    engine::{Budget, Context, Pace, StepError},
    expr::meter::{self, Meter},
    model::Result,
};

/// What is left of a step's budget.
pub struct Allowance {
    budget: Budget,
    frames: usize,
    /// The length of the log at which the step yields.
    log_bytes: usize,
    meter: Meter,
    /// The work that was spent before the current visit to a frame.
    visit_from: usize,
    stop: Option<Stop>,
}

/// Why a step yields.
#[derive(Clone, Copy)]
enum Stop {
    BetweenFrames,
    /// With the pace that the evaluation needs.
    Abandoned(Pace),
}

impl Allowance {
    pub fn new(Context { budget, interrupt, .. }: Context<'_>, log_bytes: usize) -> Self {
        let limit = match budget.pace {
            Pace::Light => budget.work,
            Pace::Heavy => usize::MAX,
        };
        Self {
            budget,
            frames: budget.frames,
            log_bytes: log_bytes.saturating_add(budget.bytes),
            meter: Meter::start(limit, interrupt.cloned()),
            visit_from: 0,
            stop: None,
        }
    }

    /// Gives the rest of the step the work of a whole one. What was abandoned will be tried again.
    pub fn renew_work(&mut self) {
        self.meter.restart();
        (self.visit_from, self.stop) = (0, None);
    }

    /// The pace of the step that must follow, if this one has yielded.
    pub fn next_pace(&self) -> Option<Pace> {
        self.stop.map(|stop| match stop {
            Stop::BetweenFrames => Pace::Light,
            Stop::Abandoned(pace) => pace,
        })
    }

    fn abandon(&mut self) {
        let light = if self.budget.pace == Pace::Light { self.budget } else { Budget::LIGHT };
        let needed = self.meter.spent() - self.visit_from;
        if !matches!(self.stop, Some(Stop::Abandoned(_))) {
            self.stop = Some(Stop::Abandoned(if needed > light.work { Pace::Heavy } else { Pace::Light }));
        }
    }
}

impl Stepper<'_> {
    /// Pays for a visit to one frame, or notes that the step must yield.
    pub(super) fn spend(&mut self) -> bool {
        let is_spent = self.allowance.frames == 0 || self.run.log_bytes > self.allowance.log_bytes;
        self.allowance.frames = self.allowance.frames.saturating_sub(1);
        if is_spent {
            self.allowance.stop.get_or_insert(Stop::BetweenFrames);
        }
        self.has_work_left() && !self.has_yielded()
    }

    /// Whether the step may begin another piece of evaluation. If not, notes that it must yield.
    pub(super) fn has_work_left(&mut self) -> bool {
        let allowance = &mut self.allowance;
        allowance.visit_from = allowance.meter.spent();
        let is_spent = allowance.visit_from > allowance.budget.work;
        if is_spent {
            allowance.stop.get_or_insert(Stop::BetweenFrames);
        }
        !is_spent && !self.has_abandoned()
    }

    pub(super) fn has_yielded(&self) -> bool {
        self.allowance.stop.is_some()
    }

    pub(super) fn has_abandoned(&self) -> bool {
        matches!(self.allowance.stop, Some(Stop::Abandoned(_)))
    }

    /// The result of `evaluation`, unless it had to be abandoned. The step then yields.
    pub(super) fn evaluate<T>(&mut self, evaluation: impl FnOnce(&Self) -> T) -> Option<T> {
        let refusals = meter::refusals();
        let result = evaluation(self);
        if meter::refusals() == refusals {
            return Some(result);
        }
        self.allowance.abandon();
        None
    }

    /// Evaluates what decides whether a start or a request is accepted.
    pub(super) fn check<T>(&mut self, check: impl FnOnce(&Self) -> Result<T>) -> Result<T, StepError> {
        Ok(self.evaluate(check).ok_or(StepError::TooHeavy)??)
    }
}
