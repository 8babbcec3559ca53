//! A run with a log and a clock that exist only in memory. It steps, and leaves the effects to its user.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    builtins::Remote,
    definition::Program,
    engine::{self, Budget, Call, Callee, Components, Context, Effect, Input, Origin, Output, Run, Service},
    model::{Limits, Name, Registration, Result, RunId, Task, Time, duration::Span},
};
#[cfg(test)]
use crate::{
    definition::Pins,
    engine::{FORMAT, LogError},
};

/// All that a run finds around it.
#[derive(Clone, Default)]
pub struct World {
    pub now: Time,
    /// The run's id, its jitter and its `uuid()`s follow from this.
    pub seed: u64,
    pub limits: Limits,
    pub budget: Budget,
    /// Components that say more of themselves than their name.
    pub registrations: HashMap<Name, Registration>,
    /// External components that nothing serves. All others are served.
    pub unserved: HashSet<Name>,
    /// Called after every commit.
    pub audit: Option<fn(&Rig)>,
}

impl World {
    /// Each step appends to the log, so the log's length gives each its own seed.
    fn context(&self, log_bytes: usize) -> Context<'_> {
        let seed = self.seed.wrapping_add((log_bytes as u64) << 24);
        Context { now: self.now, seed, limits: &self.limits, budget: self.budget, components: self }
    }

    fn registration(&self, callee: &Callee) -> Registration {
        match callee {
            Callee::Builtin(_) => {
                Registration { timeout: Some(Span(Remote::TIMEOUT)), ..Registration::default() }
            }
            Callee::External(name) => self.registrations.get(name).cloned().unwrap_or_default(),
        }
    }
}

impl Components for World {
    fn service(&self, callee: &Callee) -> Service {
        match callee {
            Callee::External(name) if self.unserved.contains(name) => Service::Unserved,
            _ if self.registration(callee).vars => Service::ParamsAndVars,
            _ => Service::Params,
        }
    }
}

pub struct Rig {
    pub world: World,
    /// What the commits so far have led to, oldest first.
    pub effects: Vec<Effect>,
    run: Run,
    log: Vec<u8>,
    /// As on a server, the facts of a hand-over wait for the next commit, and a crash loses them.
    pending: Output,
    programs: Vec<Arc<Program>>,
}

impl Rig {
    pub fn start(program: Arc<Program>, origin: Origin, event: Option<Name>, world: World) -> Result<Self> {
        let id = RunId(Uuid::from_u128(xxh3_128(&world.seed.to_be_bytes())));
        let mut pending = Output::default();
        let run = engine::start(id, program.clone(), origin, event, world.context(0), &mut pending)?;
        let mut rig =
            Self { world, effects: Vec::new(), run, log: Vec::new(), pending, programs: vec![program] };
        rig.commit();
        Ok(rig)
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The facts that have been committed.
    #[cfg(test)]
    pub fn log(&self) -> &[u8] {
        &self.log
    }

    pub fn next_wake(&mut self) -> Option<Time> {
        self.run.next_wake()
    }

    /// Takes one step, and commits it.
    pub fn step(&mut self, input: Input) -> Result<()> {
        if let Input::Request(request) = &input {
            self.programs.extend(request.move_to.clone());
        }
        let cx = self.world.context(self.run.log_bytes());
        let answer = engine::step(&mut self.run, input, cx, &mut self.pending);
        self.commit();
        answer
    }

    /// The task for a call, unless that is no longer wanted or cannot go. Secrets stay unfilled.
    pub fn hand_over(&mut self, call: Call) -> Option<Task> {
        let (registration, cx) =
            (self.world.registration(&call.callee), self.world.context(self.run.log_bytes()));
        let handed =
            engine::hand_over(&mut self.run, call.attempt, &registration, call.vars, cx, &mut self.pending);
        if handed.is_none() {
            self.commit();
        }
        handed.map(|handed| handed.task)
    }

    fn commit(&mut self) {
        self.log.append(&mut self.pending.facts);
        self.effects.append(&mut self.pending.effects);
        if let Some(audit) = self.world.audit {
            audit(self);
        }
    }

    /// The run that a log gives, under the versions that this rig has seen.
    #[cfg(test)]
    pub fn replay(&self, log: &[u8]) -> Result<Run, LogError> {
        let log = engine::decode([(FORMAT, log)])?;
        let known = |pins: &Pins| self.programs.iter().find(|program| program.pins == *pins).cloned();
        Run::replay(self.run.id(), engine::pins(&log).map_while(known).collect(), log)
    }

    /// Loses all that is not in the log, and has a new owner take the run over.
    #[cfg(test)]
    pub fn crash(&mut self) {
        self.run = self.replay(&self.log).expect("a run's own log replays");
        self.pending = Output::default();
        self.effects.clear();
        self.step(Input::Adopted).expect("only requests are refused");
    }
}
