//! Works through the frames that need attention, one at a time.

use std::cmp::Reverse;

use super::Stepper;
use crate::{
    definition::Body,
    engine::{
        fact::{Ending, Fact, FrameId},
        state::Phase,
    },
};

impl Stepper<'_> {
    /// Works until nothing is left to do. A scope is reviewed only when all else is done, since until
    /// then a pause between two of its tasks looks like the end.
    pub(super) fn work(&mut self) {
        let woken = self.wake_those_due();
        if !self.may_proceed(woken) {
            return;
        }
        while self.has_work() && self.spend() {
            if let Some(id) = self.run.agenda.pop_front() {
                self.run[id].on_agenda = false;
                self.advance(id);
                if self.run[id].is_pipeline() {
                    self.fill_slots(id);
                }
            } else if self.run.mail_to_sort {
                self.sort_mail();
            } else if let Some(id) = self.run.reviews.pop() {
                self.run[id].under_review = false;
                self.review(id);
            }
            self.enforce_limits();
        }
    }

    fn has_work(&mut self) -> bool {
        !self.run.agenda.is_empty()
            || self.run.mail_to_sort
            || self.wake_those_due()
            || !self.run.reviews.is_empty()
    }

    pub(super) fn has_timer_due(&mut self) -> bool {
        self.run.next_wake().is_some_and(|at| at <= self.now)
    }

    /// Puts the frames whose time has come on the agenda. Listeners are looked at in every step anyway.
    fn wake_those_due(&mut self) -> bool {
        let mut woken = false;
        while self.has_timer_due()
            && let Some(Reverse((_, id))) = self.run.timers.pop()
        {
            if !self.run[id].is_listener() {
                self.run.wake(id);
                woken = true;
            }
        }
        woken
    }

    /// Does the next thing for one frame, if there is one.
    pub(super) fn advance(&mut self, id: FrameId) {
        let frame = &self.run[id];
        if frame.deadline.is_some_and(|deadline| deadline <= self.now) {
            return self.time_out(id);
        }
        match &frame.phase {
            Phase::Init if frame.is_gate() => {}
            Phase::Init => self.admit(id),
            Phase::Preparing => self.prepare(id),
            Phase::Active if self.waits_to_be_heard(id) => {}
            Phase::Active => self.advance_body(id),
            Phase::Sleeping(until) if *until <= self.now && id == FrameId::ROOT => self.admit(id),
            Phase::Sleeping(until) if *until <= self.now => self.conclude(id, Ending::success(None)),
            Phase::Backoff(_, until) if *until <= self.now => {
                self.start_nested_afresh(id);
                self.request_attempt(id);
            }
            Phase::Blocked(block) if block.recheck.is_some_and(|at| at <= self.now) => self.recheck(id),
            Phase::Closing if frame.is_call() => self.run_closing_hooks(id),
            Phase::Closing => self.run.ask_review(id),
            _ => {}
        }
    }

    fn advance_body(&mut self, id: FrameId) {
        match self.run[id].step.body {
            Body::Graph(_) => self.advance_graph(id),
            Body::Sequence(_) => self.advance_sequence(id),
            Body::Machine(_) => self.advance_machine(id),
            Body::Sub(_) => self.advance_sub(id),
            Body::Loop { .. } => self.advance_loop(id),
            _ => {}
        }
    }

    /// Decides what follows for a scope in which nothing runs.
    fn review(&mut self, id: FrameId) {
        let frame = &self.run[id];
        match (&frame.phase, &frame.step.body) {
            _ if frame.busy > 0 => {}
            (Phase::Closing, _) => self.close(id),
            _ if self.waits_to_be_heard(id) => {}
            (Phase::Active, Body::Graph(_)) => self.review_graph(id),
            (Phase::Active, Body::Loop { .. }) => self.review_loop(id),
            _ => {}
        }
    }

    fn recheck(&mut self, id: FrameId) {
        self.rouse();
        if self.run[id].is_awaiting() { self.take_timed_transition(id) } else { self.release(id) }
    }

    /// Has a blocked frame start again.
    pub(super) fn release(&mut self, id: FrameId) {
        self.start_nested_afresh(id);
        self.record(Fact::Released(id));
    }

    /// Notes that a blocked run goes on.
    pub(super) fn rouse(&mut self) {
        if self.run.stalled {
            self.record(Fact::Resumed { by: None });
        }
    }
}
