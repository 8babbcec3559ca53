//! Calls that leave the engine: offering them, handing them out, and taking their outcomes.

use std::{mem, sync::Arc, time::Duration};

use super::Stepper;
use crate::{
    definition::Body,
    engine::{
        Call, Callee, Effect, Service,
        fact::{Ending, Fact, FrameId, Severity},
        state::{Delivery, Link, Phase},
    },
    expr::{Rendered, Scope, SecretHole},
    model::{AttemptId, Data, Failure, Map, Outcome, Registration, Task, codes, json, json::Weight},
};

/// How often a call whose outcome was lost is repeated.
const REPEATS: u32 = 5;
const SAME_MOMENT: Duration = Duration::from_millis(1);

/// After these, the component may or may not have done its work.
const UNKNOWN_OUTCOMES: [&str; 3] = [codes::HTTP_ERROR, codes::INVALID_OUTCOME, codes::LIMIT_EXCEEDED];

/// A task on its way to a component.
#[derive(Debug)]
pub struct Handed {
    pub task: Task,
    /// The places in its parameters that are still to be filled.
    pub secrets: Vec<SecretHole>,
}

impl Stepper<'_> {
    /// Gives out the calls that were offered in this step. One that cannot go is shelved, so that the
    /// run can be parked and still know that nobody has it.
    pub(super) fn send_calls(&mut self) {
        if mem::take(&mut self.run.shelf_to_check) {
            for id in self.run.shelf.clone() {
                if self.service(id) != Service::Unserved {
                    self.record(Fact::Offered(id, self.run[id].deadline));
                }
            }
        }
        let mut unsent = mem::take(&mut self.run.unsent);
        for id in unsent.drain(..) {
            if self.run[id].phase != Phase::Calling(Delivery::Offered) {
                continue;
            }
            let vars = match self.service(id) {
                Service::Unserved => {
                    self.record(Fact::Shelved(id));
                    continue;
                }
                Service::Params => None,
                Service::ParamsAndVars => Some(Arc::new(self.vars(id))),
            };
            let (attempt, limit) = (self.run.attempt_id(id), self.run[id].step.limit.clone());
            let affinity = self.run.origin.tick.as_ref().map(|tick| tick.affinity);
            self.out.effects.push(Effect::Call(Call {
                attempt,
                callee: self.callee(id),
                limit,
                vars,
                affinity,
            }));
        }
        self.run.unsent = unsent;
    }

    fn vars(&self, id: FrameId) -> Map {
        match self.run[id].link {
            Link::Listener(_, seq) => self.names(id).under(Some(&self.entry_for(seq)), None).vars(),
            _ => self.names(id).vars(),
        }
    }

    fn calls_in(&self, delivery: Delivery) -> Vec<FrameId> {
        self.run
            .waiting
            .iter()
            .copied()
            .filter(|&id| self.run[id].phase == Phase::Calling(delivery))
            .collect()
    }

    fn callee(&self, id: FrameId) -> Callee {
        let step = &self.run[id].step;
        match step.body {
            Body::Remote(builtin) => Callee::Builtin(builtin),
            _ => Callee::External(step.component.clone().unwrap_or_default()),
        }
    }

    fn service(&self, id: FrameId) -> Service {
        if self.run.holds_back(id) {
            return Service::Unserved;
        }
        self.cx.components.service(&self.callee(id))
    }

    pub(super) fn hand_over(
        &mut self,
        attempt: AttemptId,
        registration: &Registration,
        vars: Option<Data>,
    ) -> Option<Handed> {
        let (id, Delivery::Offered) = self.run.calling(attempt)? else { return None };
        if self.run.holds_back(id) || (registration.vars && vars.is_none()) {
            self.record(Fact::Offered(id, self.run[id].deadline));
            return None;
        }
        let vars = vars.filter(|_| registration.vars).unwrap_or_else(json::empty);
        let Rendered { values, secrets } = self.run[id].params.clone();
        let checked =
            with_defaults(values, registration).and_then(|params| self.fits_a_task(id, params, &vars));
        let params = checked.map_err(|failure| self.fail_for_good(id, failure)).ok()?;

        let timeout = self.run[id].step.timeout.or(registration.timeout.map(|timeout| timeout.0));
        let handed = Fact::Handed(id, timeout.map(|timeout| self.now + timeout));
        // The tasks of a fork leave together, and need no time each.
        if self.now < self.run.now + SAME_MOMENT {
            self.append(handed)
        } else {
            self.record(handed)
        }
        let frame = &self.run[id];
        let task = Task {
            run_id: self.run.id,
            pipeline: self.run.origin.pins.pipeline.clone(),
            task: self.run.path(id),
            component: frame.step.component.clone().unwrap_or_default(),
            attempt: frame.attempts,
            delivery: frame.deliveries,
            idempotency_key: frame.idempotency_key(),
            deadline: frame.deadline,
            exclusive: self.run.origin.tick.as_ref().is_some_and(|tick| tick.exclusive),
            params,
            vars,
            env: self.run.pipeline_of(id).env.clone(),
            trace: self.run.origin.trace.clone(),
        };
        Some(Handed { task, secrets })
    }

    fn fits_a_task(&self, id: FrameId, params: Data, vars: &Data) -> Result<Data, Failure> {
        let parts = [&params, vars, &self.run.pipeline_of(id).env];
        let (bytes, limit) =
            (parts.iter().map(|part| Weight::of_map(part).bytes).sum::<usize>(), self.cx.limits.task_bytes);
        if bytes > limit {
            let excess = format!(
                "the task with its params, vars and env takes {bytes} bytes, past the limit of {limit}"
            );
            return Err(Failure::new(codes::LIMIT_EXCEEDED, excess));
        }
        Ok(params)
    }

    pub(super) fn take_outcome(&mut self, attempt: AttemptId, outcome: Outcome) {
        let Some((id, delivery)) = self.run.calling(attempt) else { return };
        if delivery == Delivery::Handed && self.run[id].deliveries > 1 {
            // This may be the answer to an earlier delivery, while the latest is still being worked on.
            self.out.effects.push(Effect::Cancel(attempt));
        }
        if outcome.error.as_ref().is_some_and(|error| UNKNOWN_OUTCOMES.contains(&error.code.as_str())) {
            self.doubt(id);
        }
        self.answer(id, outcome, None);
    }

    /// After a change of owner, nobody knows who has the calls that were out.
    pub(super) fn adopt_calls(&mut self) {
        for id in self.calls_in(Delivery::Offered) {
            // It must not time out before it is known whether it was ever called.
            let known_at = self.now + self.cx.components.grace();
            self.record(Fact::Handed(id, self.run[id].step.timeout.map(|timeout| known_at + timeout)));
        }
        for id in self.calls_in(Delivery::Handed) {
            self.out
                .effects
                .push(Effect::Recover { attempt: self.run.attempt_id(id), callee: self.callee(id) });
        }
        self.run.shelf_to_check = true;
    }

    pub(super) fn repeat_call(&mut self, attempt: AttemptId) {
        let Some((id, Delivery::Offered | Delivery::Handed)) = self.run.calling(attempt) else { return };
        let frame = &self.run[id];
        if frame.deliveries <= REPEATS {
            return self.record(Fact::Offered(id, frame.step.queue_timeout.map(|limit| self.now + limit)));
        }
        let message = format!("the task was handed out {} times, and no outcome came back", frame.deliveries);
        self.doubt(id);
        self.conclude(id, Ending::failure(Failure::new(codes::WORKER_LOST, message), Severity::Ordinary));
    }

    pub(super) fn shelve_call(&mut self, attempt: AttemptId) {
        if let Some((id, Delivery::Offered)) = self.run.calling(attempt) {
            self.record(Fact::Shelved(id));
            self.run.shelf_to_check = true;
        }
    }

    /// Stops waiting for the current attempt, whose work may have been done all the same.
    pub(super) fn give_up_attempt(&mut self, id: FrameId) {
        let frame = &self.run[id];
        let delivered = matches!(frame.phase, Phase::Calling(_)) && frame.deliveries > 0;
        let under_way = frame.nests() && frame.phase == Phase::Active;
        if delivered {
            self.out.effects.push(Effect::Cancel(self.run.attempt_id(id)));
        }
        if delivered || under_way {
            self.doubt(id);
        }
    }

    pub(super) fn doubt(&mut self, id: FrameId) {
        if !self.run[id].doubted {
            self.record(Fact::Doubted(id));
        }
    }
}

/// Fills in a component's declared defaults, and refuses parameters that lack a required input.
fn with_defaults(mut params: Data, registration: &Registration) -> Result<Data, Failure> {
    for input in &registration.inputs {
        match &input.default {
            _ if params.contains_key(&input.name) => {}
            Some(default) => _ = Arc::make_mut(&mut params).insert(input.name.clone(), default.clone()),
            None if input.required => {
                let message = format!("{} requires the parameter {}", registration.name, input.name);
                return Err(Failure::new(codes::INVALID_PARAMS, message));
            }
            None => {}
        }
    }
    Ok(params)
}
