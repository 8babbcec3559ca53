//! How far each listener has got through the history.

use super::{Link, Run};
use crate::{definition::Listener, engine::fact::FrameId};

#[derive(Debug, Default, PartialEq)]
pub struct Ear {
    /// How many history entries it has been called for or has no use for.
    pub heard: usize,
    pub call: Option<FrameId>,
}

impl Run {
    /// Moves each idle listener on to the next entry that it wants.
    pub(super) fn skip_unwanted_entries(&mut self) {
        for (ear, Listener { on, .. }) in self.ears.iter_mut().zip(&self.program.plan.listeners) {
            if ear.call.is_none() && !on.is_empty() {
                ear.heard +=
                    self.history[ear.heard..].iter().take_while(|mark| !on.contains(&mark.kind)).count();
            }
        }
    }

    pub(super) fn end_listener_call(&mut self, listener: u32, call: FrameId) {
        self.ears[listener as usize].call = None;
        if self.is_sync_listener(call) {
            self.shelf_to_check = true;
            self.wake(FrameId::ROOT);
            self.ask_review(FrameId::ROOT);
        }
    }

    pub(super) fn has_caught_up(&self, ear: &Ear) -> bool {
        ear.call.is_none() && ear.heard == self.history.len()
    }

    /// Whether a `sync` listener has yet to hear something.
    pub(in crate::engine) fn awaits_listener(&self) -> bool {
        let mut listeners = self.plan().listeners.iter().zip(&self.ears);
        listeners.any(|(listener, ear)| listener.sync && !self.has_caught_up(ear))
    }

    pub(in crate::engine) fn is_sync_listener(&self, id: FrameId) -> bool {
        matches!(self[id].link, Link::Listener(listener, _) if self.plan().listeners[listener as usize].sync)
    }
}
