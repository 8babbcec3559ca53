//! Listeners: a call for each matching history entry, one at a time. They stand outside the run's tree,
//! so they go on without its lock and after its end.

use super::Stepper;
use crate::{
    engine::{
        fact::{Ending, FrameId, Place, Severity},
        state::{Delivery, Link, Phase, Run},
    },
    model::Map,
};

impl Run {
    pub(in crate::engine) fn is_sync_listener(&self, id: FrameId) -> bool {
        let Link::Listener(listener, _) = self[id].link else { return false };
        self.plan().listeners.get(listener as usize).is_some_and(|listener| listener.sync)
    }
}

impl Stepper<'_> {
    pub(super) fn tell_listeners(&mut self) {
        for listener in 0..self.run.ears.len() {
            loop {
                if let Some(call) = self.run.ears[listener].call {
                    self.advance_listener(call);
                }
                if self.run.ears[listener].call.is_some() || !self.open_next_call(listener) {
                    break;
                }
            }
        }
    }

    fn advance_listener(&mut self, call: FrameId) {
        self.advance(call);
        // Nobody can resume a run that has ended.
        if let Some(error) = self.run[call]
            .error()
            .filter(|_| self.run[call].phase.is_blocked() && self.run.root().has_ended())
        {
            self.end(call, Ending::failure(error.clone(), Severity::Final));
        }
    }

    fn open_next_call(&mut self, listener: usize) -> bool {
        let (on, history) = (&self.run.plan().listeners[listener].on, &self.run.history);
        let heard = self.run.ears[listener].heard;
        let next = (heard..history.len()).find(|&index| on.is_empty() || on.contains(&history[index].kind));
        self.run.ears[listener].heard = next.unwrap_or(history.len());
        let Some(index) = next else { return false };
        self.spend() && {
            self.open(FrameId::ROOT, Place::Listener(listener as u32, index as u32 + 1));
            true
        }
    }

    /// What a listener's expressions see beside the workbench.
    pub(super) fn entry_for(&self, seq: u32) -> Map {
        Map::from_iter([("entry".to_owned(), serde_json::json!(self.run.entry(seq as usize - 1)))])
    }

    /// Whether a `sync` listener cannot be reached, and no call is out that could still move the run.
    pub(super) fn is_held_by_listener(&self) -> bool {
        let run = &*self.run;
        let is_out =
            |&id: &FrameId| run[id].phase == Phase::Calling(Delivery::Handed) && !run[id].is_listener();
        run.ears.iter().filter_map(|ear| ear.call).any(|call| run[call].phase.is_blocked())
            && !run.waiting.iter().any(is_out)
    }
}
