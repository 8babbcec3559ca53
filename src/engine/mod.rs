//! The whole semantics of a run, as a pure function: no I/O, no clock, no random source.
//!
//! [`step`] takes a run and one input, and gives *facts* (what changed, to be stored) and *effects*
//! (what to do once they are). A run's state changes only by applying facts, so [`Run::replay`] of
//! its log gives the same run again.
//!
//! - `state` is the run: a tree of frames, one for each visit to a step of the plan. It applies facts
//!   and keeps the counters that say which frames need attention. It evaluates nothing.
//! - `step` looks at one such frame at a time and records what follows from it. Looking twice is
//!   harmless, so a step may stop anywhere when its budget is spent, and a reloaded run carries on.
//! - [`sandbox`] drives a run with scripted components and a virtual clock.

mod fact;
mod names;
mod packing;
mod progress;
pub mod sandbox;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod view;

use std::{sync::Arc, time::Duration};

pub use fact::{FORMAT, LogError, Origin, RequestKey, Tick, decode, pins};
pub use packing::Packer;
pub use progress::Progress;
pub use state::{LockState, Milestone, Run, Subject};
pub use step::{Handed, hand_over, start, step};

use crate::{
    builtins::Remote,
    definition::Program,
    model::{AttemptId, Cancel, Data, Event, Failure, Limits, Name, Outcome, Resume, Retry, Time},
};

/// All that a step may know of the world.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Time,
    /// The source of jitter and of `uuid()`.
    pub seed: u64,
    pub limits: &'a Limits,
    pub budget: Budget,
    pub components: &'a dyn Components,
}

/// How much one step does before it yields.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Frames looked at.
    pub frames: usize,
    /// Bytes of facts.
    pub bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { frames: 2_000, bytes: 1 << 20 }
    }
}

/// Which components can be called right now.
pub trait Components {
    fn service(&self, callee: &Callee) -> Service;

    /// How long it may take to learn that a worker does not have a call.
    fn grace(&self) -> Duration {
        Duration::ZERO
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Unserved,
    Params,
    /// It also wants all that the task can look up.
    ParamsAndVars,
}

pub enum Input {
    /// Time has passed, the last step yielded, or more components are served.
    Tick,
    /// The run was loaded by a new owner, so each open call may have been delivered.
    Adopted,
    Request(Request),
    Outcome(AttemptId, Box<Outcome>),
    /// The attempt was handed out, and its outcome will not come.
    Lost(AttemptId),
    /// The attempt cannot be handed out after all.
    Returned(AttemptId),
    LockGranted {
        turn: u32,
    },
    /// Fails the run from outside.
    Fail(Failure),
}

/// Something that a user asks of a run.
pub struct Request {
    pub action: Action,
    pub by: Name,
    pub key: Option<RequestKey>,
    /// The version that a resume or a retry names.
    pub move_to: Option<Arc<Program>>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Action {
    Resume(Resume),
    /// A resume that releases a `Pause` only by name.
    ResumeInBulk(Resume),
    Event(Event),
    Cancel(Cancel),
    Retry(Retry),
    Resolve {
        path: String,
        outcome: Box<Outcome>,
    },
}

#[derive(Debug, Default)]
pub struct Output {
    /// Encoded in [`FORMAT`], to be appended to the run's log.
    pub facts: Vec<u8>,
    pub effects: Vec<Effect>,
}

/// What to do once the facts before it are stored.
#[derive(Debug)]
pub enum Effect {
    Call(Call),
    /// Stop an attempt whose outcome is no longer wanted.
    Cancel(AttemptId),
    /// Somebody may hold this attempt from before the run was adopted.
    Recover {
        attempt: AttemptId,
        callee: Callee,
    },
    /// The budget was spent: step again with [`Input::Tick`].
    Continue,
}

/// An attempt that is ready to be handed out.
#[derive(Clone, Debug)]
pub struct Call {
    pub attempt: AttemptId,
    pub callee: Callee,
    /// The shared limit that it must wait its turn under.
    pub limit: Option<Name>,
    /// Taken now, since by the time it is handed out the workbench may hold what is not yet stored.
    pub vars: Option<Data>,
    /// Picks the worker that it should go to.
    pub affinity: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    External(Name),
    Builtin(Remote),
}
