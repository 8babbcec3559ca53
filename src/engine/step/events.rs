//! Events: which are accepted, and who takes them from the inbox.

use super::Stepper;
use crate::{
    builtins::{LoopParams, PauseParams},
    definition::{Body, Plan, Slot, StateKind, Transition, Trigger},
    engine::{
        fact::{Ending, Fact, FrameId, Writes},
        state::Run,
    },
    expr::{Pattern, Schema},
    model::{Code, Data, Error, Event, Map, Name, Result, json},
};

/// The most events that a run keeps.
const INBOX: usize = 1000;

/// Something that could take an event, now or later.
enum Receiver<'a> {
    /// A `Pause`. With no name, its `Event` is yet to be computed.
    Pause { event: Option<String>, schema: Option<&'a Schema> },
    /// A machine between events.
    Awaiting(FrameId),
    /// A transition of a machine that is busy or not reached yet.
    Transition(&'a Pattern),
}

/// Why an event is not taken.
enum Misfit {
    NotAwaited,
    Data(String),
}

fn pattern(transition: &Transition) -> Option<&Pattern> {
    if let Trigger::Event(pattern) = &transition.trigger { Some(pattern) } else { None }
}

impl Run {
    /// The event patterns of the state that a machine waits in, each once.
    pub(in crate::engine) fn events_awaited(&self, id: FrameId) -> Vec<String> {
        let patterns =
            self.transitions(id).iter().filter_map(pattern).map(|pattern| pattern.source().to_owned());
        patterns.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Collects the receivers at or below a step. With no frame, the step is not reached yet.
    fn receivers<'a>(
        &'a self,
        plan: &'a Plan,
        slot: Slot,
        id: Option<FrameId>,
        found: &mut Vec<Receiver<'a>>,
    ) {
        let (step, frame) = (&plan.steps[slot], id.map(|id| &self[id]));
        if frame.is_some_and(|frame| frame.phase.is_decided()) {
            return;
        }
        let current = |slot| id.and_then(|id| self.latest(id, slot));
        match &step.body {
            Body::Pause { schema } => {
                let event = match frame.filter(|frame| frame.starts > 0) {
                    Some(frame) => PauseParams::read(&frame.params.values)
                        .ok()
                        .and_then(|pause| pause.event)
                        .map(|event| Some(event.into())),
                    None => step
                        .params
                        .get("Event")
                        .map(|event| event.constant().map(|name| json::as_text(&name).into())),
                };
                found.extend(event.map(|event| Receiver::Pause { event, schema: schema.as_ref() }));
            }
            Body::Graph(slots) => {
                slots.iter().for_each(|&slot| self.receivers(plan, slot, current(slot), found))
            }
            Body::Sequence(node) => {
                node.steps.iter().for_each(|&slot| self.receivers(plan, slot, current(slot), found))
            }
            Body::Sub(nested) | Body::Loop { pipeline: nested, .. } => {
                let nested = self.program.resolve(nested);
                let children = frame.map_or(&[][..], |frame| &frame.children);
                let live = children
                    .iter()
                    .rev()
                    .filter(|&&child| !self[child].has_ended())
                    .take(frame.map_or(0, |frame| frame.live as usize));
                live.for_each(|&child| self.receivers(nested, nested.root, Some(child), found));
                if id.is_none_or(|id| self.will_nest_more(id)) {
                    self.receivers(nested, nested.root, None, found);
                }
            }
            Body::Machine(_) if frame.is_some_and(|frame| frame.is_awaiting()) => {
                found.extend(id.map(Receiver::Awaiting))
            }
            Body::Machine(machine) => {
                if let Some(visit) = frame.and_then(|frame| frame.position().visit) {
                    self.receivers(plan, self[visit].step.slot, Some(visit), found);
                }
                for state in &machine.states {
                    match &state.kind {
                        StateKind::Await(transitions) => {
                            found.extend(transitions.iter().filter_map(pattern).map(Receiver::Transition));
                            transitions
                                .iter()
                                .for_each(|transition| self.receivers(plan, transition.body, None, found));
                        }
                        StateKind::Node(node) => self.receivers(plan, node.task, None, found),
                        StateKind::End { .. } => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether a `SubPipeline` or a `Loop` has a nested pipeline still to start.
    fn will_nest_more(&self, id: FrameId) -> bool {
        let frame = &self[id];
        match (&frame.step.body, LoopParams::read(&frame.params.values)) {
            _ if frame.live == 0 => true,
            (Body::Loop { .. }, Ok(params)) => {
                params.items.is_none_or(|items| frame.passes().next < items.len())
            }
            _ => false,
        }
    }

    fn all_receivers(&self) -> Vec<Receiver<'_>> {
        let mut found = Vec::new();
        self.receivers(self.plan(), self.plan().root, Some(FrameId::ROOT), &mut found);
        found
    }
}

impl Stepper<'_> {
    pub(super) fn receive(&mut self, Event { event, data }: Event, by: Name) -> Result<()> {
        self.require_unfinished()?;
        if self.run.inbox.len() >= INBOX {
            return Err(Code::LimitExceeded
                .because(format!("the run already keeps {INBOX} events, which is the limit")));
        }
        let receivers = self.run.all_receivers();
        match self.acceptance(&receivers, &event, &data) {
            Ok(()) => {}
            Err(Misfit::Data(misfit)) => return Err(Code::InvalidInput.because(misfit)),
            Err(Misfit::NotAwaited) => {
                let allowed = self.allowed(&receivers);
                let detail = match allowed.as_slice() {
                    [] => format!("the run cannot take the event {event:?}, nor any other"),
                    _ => format!(
                        "the run cannot take the event {event:?} now; it takes {}",
                        allowed.join("; ")
                    ),
                };
                return Err(Error { allowed: Some(allowed), ..Code::EventNotAllowed.because(detail) });
            }
        }
        self.record(Fact::Received { event, data, by });
        self.rouse();
        Ok(())
    }

    fn acceptance(&self, receivers: &[Receiver], event: &str, data: &Map) -> Result<(), Misfit> {
        let mut misfit = Misfit::NotAwaited;
        for receiver in receivers {
            let verdict = match receiver {
                Receiver::Pause { event: Some(awaited), .. } if awaited != event => Err(Misfit::NotAwaited),
                Receiver::Pause { schema, .. } => {
                    schema.map_or(Ok(()), |schema| schema.check(data).map_err(Misfit::Data))
                }
                // Events that are already waiting will have moved it on.
                Receiver::Awaiting(_)
                    if self.run.mail_to_sort && !self.run.inbox.is_empty() && !self.run.stalled =>
                {
                    Ok(())
                }
                Receiver::Awaiting(machine) => self.transition_for(*machine, event, data).map(drop),
                Receiver::Transition(pattern) => {
                    pattern.matches(event).then_some(()).ok_or(Misfit::NotAwaited)
                }
            };
            match verdict {
                Ok(()) => return Ok(()),
                Err(Misfit::NotAwaited) => {}
                Err(other) => misfit = other,
            }
        }
        Err(misfit)
    }

    fn allowed(&self, receivers: &[Receiver]) -> Vec<String> {
        let each = receivers.iter().flat_map(|receiver| match receiver {
            Receiver::Pause { event, .. } => vec![event.clone().unwrap_or_else(|| "*".to_owned())],
            Receiver::Awaiting(machine) => self.run.events_awaited(*machine),
            Receiver::Transition(pattern) => vec![pattern.source().to_owned()],
        });
        each.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    fn transition_for(&self, machine: FrameId, event: &str, data: &Map) -> Result<Slot, Misfit> {
        let matching = self
            .run
            .transitions(machine)
            .iter()
            .filter(|each| pattern(each).is_some_and(|pattern| pattern.matches(event)));
        match self.first_that_holds(machine, matching, Some(data)) {
            Ok(body) => body.ok_or(Misfit::NotAwaited),
            Err(failure) => Err(Misfit::Data(failure.message)),
        }
    }

    /// Gives the oldest event that can be taken to whoever has waited longest for it. When there is
    /// none, drops those that a machine has no use for.
    pub(super) fn sort_mail(&mut self) {
        let run = &*self.run;
        let mut waiters: Vec<_> =
            run.waiting.iter().copied().filter(|&id| run[id].is_pausing() || run[id].is_awaiting()).collect();
        waiters.sort_by_key(|&id| run[id].since);
        let machine_waits = waiters.iter().any(|&id| run[id].is_awaiting());

        for position in 0..self.run.inbox.len() {
            let (event, data) =
                (self.run.inbox[position].event.clone(), self.run.inbox[position].data.clone());
            if waiters.iter().any(|&waiter| self.deliver(waiter, position, &event, &data)) {
                return;
            }
            self.run.mail_to_sort = false;
            if machine_waits && self.acceptance(&self.run.all_receivers(), &event, &data).is_err() {
                self.run.mail_to_sort = true;
                return self.record(Fact::Dropped(position));
            }
        }
        self.run.mail_to_sort = false;
    }

    /// Has a waiter take the event at `position`, if it can.
    fn deliver(&mut self, waiter: FrameId, position: usize, event: &str, data: &Data) -> bool {
        let frame = &self.run[waiter];
        if frame.is_awaiting() {
            let Ok(body) = self.transition_for(waiter, event, data) else { return false };
            self.take_mail(position);
            self.merge(waiter, data);
            self.visit(waiter, body);
            return true;
        }
        let awaited =
            PauseParams::read(&frame.params.values).is_ok_and(|pause| pause.event.as_deref() == Some(event));
        if !awaited || self.check_pause_data(waiter, data).is_err() {
            return false;
        }
        self.take_mail(position);
        self.conclude(waiter, Ending::success(Some(data.clone())));
        true
    }

    fn take_mail(&mut self, position: usize) {
        self.record(Fact::Taken(position));
        self.run.mail_to_sort = !self.run.inbox.is_empty();
    }

    pub(super) fn check_pause_data(&self, id: FrameId, data: &Map) -> Result<()> {
        let Body::Pause { schema: Some(schema) } = &self.run[id].step.body else { return Ok(()) };
        schema.check(data).map_err(|misfit| {
            Code::InvalidInput.because(format!("the data for {}: {misfit}", self.run.path(id)))
        })
    }

    /// Lays data over the workbench of a frame's pipeline.
    pub(super) fn merge(&mut self, id: FrameId, data: &Map) {
        if !data.is_empty() {
            self.record(Fact::Wrote(id, Writes { set: data.clone(), unset: Vec::new() }));
        }
    }

    pub(super) fn drop_all_mail(&mut self) {
        while !self.run.inbox.is_empty() {
            self.record(Fact::Dropped(0));
        }
    }
}
