//! The retry of a run: what stays, and what goes back to `init`.

use std::{collections::HashSet, sync::Arc};

use super::{Stepper, blame};
use crate::{
    builtins::LoopParams,
    definition::{Body, Program, Role, StateKind},
    engine::{
        fact::{Fact, FrameId},
        state::Link,
    },
    model::{Code, Map, Name, Result, Retry, RunStatus, TaskStatus},
};

/// What a retry does with a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Keep,
    /// It goes on from where it was, keeping some of its children.
    Reopen,
    Discard,
    /// Discard, and do it again under a new idempotency key.
    Redo,
}

struct Reopening<'a> {
    data: &'a Map,
    from: Option<FrameId>,
}

impl Stepper<'_> {
    pub(super) fn reopen_run(
        &mut self,
        retry: &Retry,
        move_to: Option<Arc<Program>>,
        by: Name,
    ) -> Result<()> {
        let status = self.run.status();
        if !matches!(status, RunStatus::Failure | RunStatus::Cancelled) {
            return Err(Code::NotRetryable
                .because(format!("only a failed or cancelled run is retried, and this one is {status}")));
        }
        let mut from = None;
        if let Some(path) = &retry.from {
            let unknown = || {
                Code::InvalidRequest.because(format!("`from` names {path:?}, and the run has no such task"))
            };
            let (scope, slot) = self.run.locate(path).ok_or_else(unknown)?;
            from = self.run.latest(scope, slot).filter(|&task| !self.run[task].step.role.is_cleanup());
        }
        self.move_to(move_to);
        self.record(Fact::Resumed { by: Some(by) });
        self.reopen(FrameId::ROOT, &Reopening { data: &retry.data, from });
        Ok(())
    }

    fn reopen(&mut self, id: FrameId, how: &Reopening) {
        let fates = match self.run[id].step.body {
            Body::Graph(_) => self.graph_fates(id, how),
            Body::Sequence(_) => self.sequence_fates(id, how),
            Body::Machine(_) => self.visit_fates(id),
            _ => self.pass_fates(id, how),
        };
        let mut discarded = Vec::new();
        for (child, fate) in fates {
            match fate {
                Fate::Keep => {}
                Fate::Reopen => self.reopen(child, how),
                Fate::Discard => discarded.push(child),
                Fate::Redo => {
                    self.record(Fact::Spent(child));
                    discarded.push(child);
                }
            }
        }
        let cleanup = self.run[id].children.iter().filter(|&&child| self.run[child].step.role.is_cleanup());
        discarded.extend(cleanup);
        let repeated = self.run.visit_to_repeat(id);
        self.record(Fact::Discarded(id, discarded));
        self.record(Fact::Reopened(id));
        if self.run[id].is_pipeline() {
            self.merge(id, &self.without_loop_keys(id, how.data));
        }
        if self.is_flow(id) {
            self.rewind_flow(id, repeated, how);
        } else {
            self.rewind_machine(id, how);
        }
    }

    /// A pass stays the pass of its own item, whatever names a retry's data has.
    fn without_loop_keys(&self, pipeline: FrameId, data: &Map) -> Map {
        let (frame, mut data) = (&self.run[pipeline], data.clone());
        if let (Link::Nested(Some(_)), Some(looping)) = (frame.link, frame.parent)
            && let Ok(params) = LoopParams::read(&self.run[looping].params.values)
        {
            data.retain(|name, _| name != params.item_key && name != params.index_key);
        }
        data
    }

    /// The fate of a frame on its own account. A failure that was `handled` stays.
    fn fate(&self, id: FrameId, handled: bool, how: &Reopening) -> Fate {
        let frame = &self.run[id];
        let holds_from = how.from.is_some_and(|from| self.run.is_within(from, id));
        let done = frame.passed()
            || handled
            || (frame.step.role == Role::Scope && frame.status() == TaskStatus::Omitted);
        let can_go_on = (frame.nests() || frame.step.role == Role::Scope)
            && frame.attempts > 0
            && !frame.shed
            && !frame.undone;
        // A machine that has reached an end has no state to go on from.
        let is_spent_machine =
            matches!(frame.step.body, Body::Machine(_)) && done && !(holds_from && self.is_flow(id));
        match () {
            () if how.from == Some(id) => Fate::Redo,
            () if done && !frame.tainted && !holds_from => Fate::Keep,
            () if can_go_on && !is_spent_machine => Fate::Reopen,
            () if holds_from => Fate::Redo,
            () => Fate::Discard,
        }
    }

    fn is_flow(&self, id: FrameId) -> bool {
        self.run.machine(id).is_some_and(|(machine, _)| machine.is_flow)
    }

    /// The fate of what lies behind work that goes back.
    fn fate_behind(&self, id: FrameId, redo: bool) -> Fate {
        if redo && self.run[id].status() == TaskStatus::Success { Fate::Redo } else { Fate::Discard }
    }

    fn graph_fates(&self, id: FrameId, how: &Reopening) -> Vec<(FrameId, Fate)> {
        let (run, step) = (&*self.run, &self.run[id].step);
        let Body::Graph(tasks) = &step.body else { return Vec::new() };
        let excused = blame::excused(run, id);
        // For each slot behind work that goes back, whether `from` is among the reasons.
        let mut behind: Vec<Option<bool>> = vec![None; step.plan.steps.len()];
        let mut fates = Vec::new();
        for &slot in tasks {
            let outgoing = &step.plan.steps[slot].edges.outgoing;
            let mut spreads = behind[slot];
            if let Some(task) = run.latest(id, slot) {
                let lost_a_race = || {
                    outgoing
                        .iter()
                        .any(|&(gate, _)| run.latest(id, gate).is_some_and(|gate| self.cancels_rest(gate)))
                };
                let handled = match run[task].status() {
                    TaskStatus::Failure => excused[slot] && !run[task].aborts(),
                    TaskStatus::Cancelled => lost_a_race(),
                    _ => false,
                };
                let is_asked = how.from.is_some_and(|from| run.is_within(from, task));
                let fate = match behind[slot] {
                    Some(redo) if how.from != Some(task) => self.fate_behind(task, redo),
                    _ => self.fate(task, handled, how),
                };
                if is_asked || (run[task].tainted && spreads.is_none()) {
                    spreads = Some(is_asked);
                }
                fates.push((task, fate));
            }
            for &(target, _) in outgoing {
                behind[target] = behind[target].max(spreads);
            }
        }
        self.free_the_losers(id, &mut fates);
        fates
    }

    /// A task that lost a race stays cancelled only if the `@any` that won stays too.
    fn free_the_losers(&self, id: FrameId, fates: &mut [(FrameId, Fate)]) {
        let kept: HashSet<_> =
            fates.iter().filter(|(_, fate)| *fate == Fate::Keep).map(|(task, _)| *task).collect();
        for (task, fate) in fates
            .iter_mut()
            .filter(|(task, fate)| *fate == Fate::Keep && self.run[*task].status() == TaskStatus::Cancelled)
        {
            let mut gates =
                self.run[*task].step.edges.outgoing.iter().filter_map(|&(gate, _)| self.run.latest(id, gate));
            if !gates.any(|gate| kept.contains(&gate) && self.cancels_rest(gate)) {
                *fate = Fate::Discard;
            }
        }
    }

    /// All after the first child that does not stay goes back too.
    fn ordered_fates(
        &self,
        children: impl Iterator<Item = (FrameId, bool)>,
        how: &Reopening,
    ) -> Vec<(FrameId, Fate)> {
        let mut behind = None;
        let fate_of = |(child, handled)| {
            let is_asked = how.from.is_some_and(|from| self.run.is_within(from, child));
            let fate = match behind {
                Some(redo) => self.fate_behind(child, redo || is_asked),
                None => self.fate(child, handled, how),
            };
            if fate != Fate::Keep {
                behind = Some(behind == Some(true) || is_asked);
            }
            (child, fate)
        };
        children.map(fate_of).collect()
    }

    fn sequence_fates(&self, id: FrameId, how: &Reopening) -> Vec<(FrameId, Fate)> {
        let children =
            self.run[id].children.iter().filter(|&&child| self.run[child].step.role != Role::Finally);
        self.ordered_fates(children.map(|&child| (child, false)), how)
    }

    fn pass_fates(&self, id: FrameId, how: &Reopening) -> Vec<(FrameId, Fate)> {
        let frame = &self.run[id];
        let tolerant = LoopParams::read(&frame.params.values).is_ok_and(|params| !params.break_on_error);
        let passes = frame.children.iter().filter(|&&child| matches!(self.run[child].link, Link::Nested(_)));
        let passes = passes.map(|&pass| (pass, tolerant && self.run[pass].status() == TaskStatus::Failure));
        if !matches!(frame.step.body, Body::Loop { until: Some(_), .. }) {
            return passes.map(|(pass, handled)| (pass, self.fate(pass, handled, how))).collect();
        }
        let mut fates = self.ordered_fates(passes, how);
        // A pass starts from the result before it. Where that was let go, the loop starts over.
        let kept = fates.iter().take_while(|(_, fate)| *fate == Fate::Keep);
        let last_result = kept.filter(|(pass, _)| self.run[*pass].status() == TaskStatus::Success).last();
        if last_result.is_some_and(|(pass, _)| self.run[*pass].shed) {
            fates
                .iter_mut()
                .for_each(|(_, fate)| *fate = if *fate == Fate::Redo { Fate::Redo } else { Fate::Discard });
        }
        fates
    }

    /// A machine goes on from its state. The visit that did not get it out of there goes back, and so do those
    /// whose work was undone.
    fn visit_fates(&self, id: FrameId) -> Vec<(FrameId, Fate)> {
        let goes_back = |&visit: &FrameId| {
            let frame = &self.run[visit];
            let was_stopped =
                self.run[id].position().visit == Some(visit) && frame.status() != TaskStatus::Success;
            was_stopped || (frame.tainted && !frame.retired && matches!(frame.link, Link::Visit(_)))
        };
        self.run[id].children.iter().copied().filter(goes_back).map(|visit| (visit, Fate::Discard)).collect()
    }

    /// The visit of a machine or a flow that holds the task that `from` names.
    fn visit_asked_for(&self, id: FrameId, how: &Reopening) -> Option<FrameId> {
        self.run.lineage(how.from?).find(|&visit| self.run[visit].parent == Some(id))
    }

    /// Sends a state machine back to the state whose transition holds `from`.
    fn rewind_machine(&mut self, id: FrameId, how: &Reopening) {
        let (Some((machine, _)), Some(visit)) = (self.run.machine(id), self.visit_asked_for(id, how)) else {
            return;
        };
        let has_it = |kind: &StateKind| matches!(kind, StateKind::Await(out) if out.iter().any(|it| it.body == self.run[visit].step.slot));
        if let Some(state) = machine.states.iter().position(|state| has_it(&state.kind)) {
            self.enter(id, state, false);
        }
    }

    /// Sends a flow back to the node that `from` names, or else to that of the visit that it repeats.
    fn rewind_flow(&mut self, id: FrameId, repeated: Option<FrameId>, how: &Reopening) {
        let asked = self.visit_asked_for(id, how);
        let Some(visit) = asked.or(repeated) else { return };
        if let Some(asked) = asked {
            // Whichever node it goes back to, the arrival has the number of the last one.
            repeated.into_iter().chain([asked]).for_each(|visit| self.record(Fact::Spent(visit)));
        }
        self.record(Fact::Entered { machine: id, state: self.run[visit].step.name.clone(), routed: false });
    }

    /// After a move, a stuck undo takes its parameters from the mended definition.
    pub(super) fn mend_undo(&mut self, id: FrameId) {
        if let (Role::Undo, Some(task)) = (self.run[id].step.role, self.run[id].parent) {
            self.record(Fact::Reworded(task));
        }
    }
}
