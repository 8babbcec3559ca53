//! The life that every frame shares: admission, attempts, retries, blocking and the end.

use std::time::Duration;

use super::Stepper;
use crate::{
    builtins::{self, PauseParams},
    definition::{Body, Exhausted, Role},
    engine::{
        fact::{Block, Ending, Fact, FrameId, Severity, Writes},
        names::Reach,
        state::{Link, Phase},
    },
    expr::Rendered,
    model::{Failure, Map, Outcome, OutcomeStatus, TaskStatus, Time, codes, json::Weight},
};

/// Trying again cannot help with these.
const NEVER_RETRIED: [&str; 5] = [
    codes::EXPRESSION_ERROR,
    codes::MISSING_VARIABLE,
    codes::INVALID_PARAMS,
    codes::ADDRESS_DENIED,
    codes::LIMIT_EXCEEDED,
];

impl Stepper<'_> {
    /// Does the next thing for one frame, if there is one.
    pub(super) fn advance(&mut self, id: FrameId) {
        if self.run[id].is_pipeline() {
            self.fill_slots(id);
        }
        let frame = &self.run[id];
        if frame.deadline.is_some_and(|deadline| deadline <= self.now) {
            return self.time_out(id);
        }
        match &frame.phase {
            Phase::Init if frame.is_gate() => {}
            Phase::Init => self.admit(id),
            Phase::Preparing => self.prepare(id),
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
    pub(super) fn review(&mut self, id: FrameId) {
        let frame = &self.run[id];
        match (&frame.phase, &frame.step.body) {
            _ if frame.busy > 0 => {}
            (Phase::Closing, _) => self.close(id),
            (Phase::Active, Body::Graph(_)) => self.review_graph(id),
            (Phase::Active, Body::Loop { .. }) => self.review_loop(id),
            _ => {}
        }
    }

    /// Checks a frame's guards, evaluates its parameters and starts it.
    pub(super) fn admit(&mut self, id: FrameId) {
        let refusal = if self.run[id].has_begun() { Ok(None) } else { self.refusal(id) };
        match refusal {
            Err(failure) => self.fail_for_good(id, failure),
            Ok(Some(ending)) => self.turn_away(id, ending),
            Ok(None) if self.run[id].step.role == Role::Scope => self.attempt(id),
            Ok(None) => match self.render_params(id) {
                Err(failure) => self.fail_for_good(id, failure),
                Ok(params) => {
                    self.record(Fact::Started(id, params));
                    self.prepare(id);
                }
            },
        }
    }

    /// How a frame ends without running, if it must.
    fn refusal(&self, id: FrameId) -> Result<Option<Ending>, Failure> {
        let frame = &self.run[id];
        if let Some(ending) = self.unmet_dependency(id)? {
            return Ok(Some(ending));
        }
        if let (Link::Nested(_), Some(schema)) = (frame.link, &frame.step.plan.input) {
            schema
                .check(&frame.pipeline().input)
                .map_err(|misfit| Failure::new(codes::INVALID_INPUT, misfit))?;
        }
        let names = self.names(id);
        for guard in &frame.step.guards {
            if !guard.holds(&names)? {
                return Ok(Some(Ending::because(TaskStatus::Omitted, guard.explain(&names))));
            }
        }
        match &frame.step.skip {
            Some(skip) if skip.holds(&names)? => {
                Ok(Some(Ending::because(TaskStatus::Skipped, "skip_execution")))
            }
            _ => Ok(None),
        }
    }

    /// Ends a frame that a guard or an interceptor has refused, as its role calls for.
    pub(super) fn turn_away(&mut self, id: FrameId, ending: Ending) {
        let step = self.run[id].step.clone();
        let skipped = || Ending { status: TaskStatus::Skipped, ..ending.clone() };
        match (step.role, &step.body) {
            (Role::FlowTask, _) => self.block(id, Block { reason: ending.reason, ..Block::default() }),
            (Role::RuleTask, _) => self.end(id, skipped()),
            (_, Body::Sequence(node)) => {
                if let Some(lead) = node.lead {
                    let lead = self.open_step(id, lead);
                    self.end(lead, skipped());
                }
                self.end(id, ending);
            }
            _ => self.end(id, ending),
        }
    }

    fn render_params(&self, id: FrameId) -> Result<Rendered, Failure> {
        let frame = &self.run[id];
        let rendered = match (frame.step.role, frame.link, frame.parent) {
            (_, Link::Hook(stage, _), Some(call)) => return Ok(self.hook_params(call, stage)),
            (_, Link::Listener(_, seq), _) => {
                frame.step.params.render(&self.names(id).under(Some(&self.entry_for(seq)), None))
            }
            (Role::Undo, _, Some(task)) => match self.run.undo_params.get(&task) {
                Some(stored) => return Ok(stored.clone()),
                None => self.render_undo(task),
            },
            _ => frame.step.params.render(&self.names(id)),
        }?;
        self.check_size("the parameters", &rendered.values, self.cx.limits.task_bytes, frame.is_call())?;
        Ok(rendered)
    }

    /// Refuses a map that nests too deeply, or is larger than a run's data or, if it `travels`, than `limit`.
    pub(super) fn check_size(
        &self,
        what: &str,
        map: &Map,
        limit: usize,
        travels: bool,
    ) -> Result<usize, Failure> {
        let (limits, weight) = (self.cx.limits, Weight::of_map(map));
        let limit = if travels { limit } else { limits.run_bytes };
        let excess = if weight.depth > limits.value_depth {
            format!("{what} nest {} deep, past the limit of {}", weight.depth, limits.value_depth)
        } else if weight.bytes > limit {
            format!("{what} take {} bytes, past the limit of {limit}", weight.bytes)
        } else {
            return Ok(weight.bytes);
        };
        Err(Failure::new(codes::LIMIT_EXCEEDED, excess))
    }

    fn prepare(&mut self, id: FrameId) {
        if self.run_before_hooks(id) {
            self.request_attempt(id);
        }
    }

    fn request_attempt(&mut self, id: FrameId) {
        let (frame, pipeline) = (&self.run[id], self.run.pipeline_of(id));
        let full = pipeline.calls_in_flight >= self.run[frame.scope].step.plan.concurrency
            || !pipeline.slot_queue.is_empty();
        if frame.is_call() && !frame.is_listener() && full {
            self.record(Fact::Queued(id));
        } else {
            self.attempt(id);
        }
    }

    fn fill_slots(&mut self, scope: FrameId) {
        let concurrency = self.run[scope].step.plan.concurrency;
        while let Some(&next) = self.run[scope].pipeline().slot_queue.front() {
            if self.run[next].phase == Phase::Queued {
                if self.run[scope].pipeline().calls_in_flight >= concurrency {
                    return;
                }
                self.attempt(next);
            }
            self.run[scope].pipeline_mut().slot_queue.pop_front();
        }
    }

    fn attempt(&mut self, id: FrameId) {
        let step = self.run[id].step.clone();
        let limit = if self.run[id].is_call() { step.queue_timeout } else { step.timeout };
        self.record(Fact::Attempted(id, limit.map(|limit| self.now + limit)));

        let params = self.run[id].params.values.clone();
        let begun = match &step.body {
            Body::Pure(builtin) => {
                let outcome = builtin.run(&params, &self.names(id));
                return self.answer(id, outcome, None);
            }
            Body::Nothing => return self.conclude(id, Ending::success(None)),
            Body::Any | Body::Not => return self.pass_gate(id),
            Body::Sequence(_) => return self.begin_sequence(id),
            Body::Wait => {
                builtins::wait_until(&params, self.now).map(|until| self.record(Fact::Slept(id, until)))
            }
            Body::Pause { .. } => PauseParams::read(&params).map(|pause| {
                self.block(id, Block { reason: pause.reason.map(String::from), ..Block::default() })
            }),
            Body::Loop { .. } => self.begin_loop(id),
            Body::External | Body::Remote(_) | Body::Sub(_) | Body::Graph(_) | Body::Machine(_) => Ok(()),
        };
        if let Err(failure) = begun {
            self.fail_for_good(id, failure);
        }
    }

    /// Takes a component's answer, or one given `by` hand, which is not retried.
    pub(super) fn answer(&mut self, id: FrameId, outcome: Outcome, by: Option<crate::model::Name>) {
        if !outcome.logs.is_empty() {
            self.record(Fact::Logged(id, outcome.logs));
        }
        match outcome.status {
            OutcomeStatus::Success => {
                let writes = Writes { set: outcome.set, unset: outcome.unset };
                let writes =
                    (writes != Writes::default() && !self.run[id].is_listener()).then(|| Box::new(writes));
                self.conclude(id, Ending { writes, by, ..Ending::success(Some(outcome.output)) });
            }
            OutcomeStatus::Blocked if !self.run[id].is_listener() => {
                let recheck = outcome.recheck.map(|delay| self.now + delay.0);
                self.block(id, Block { reason: outcome.reason, recheck, ..Block::default() });
            }
            OutcomeStatus::Failure | OutcomeStatus::Blocked => {
                let error = outcome
                    .error
                    .unwrap_or_else(|| Failure::new(codes::ERROR, outcome.reason.unwrap_or_default()));
                let severity = match (outcome.fatal, outcome.retry) {
                    (true, _) => Severity::Fatal,
                    (_, Some(false)) => Severity::Final,
                    _ => Severity::Ordinary,
                };
                let ending = Ending { by, ..Ending::failure(Failure { task: None, ..error }, severity) };
                if !self.retry(id, &ending, outcome.retry_after.unwrap_or_default()) {
                    self.conclude(id, ending);
                }
            }
        }
    }

    fn time_out(&mut self, id: FrameId) {
        let frame = &self.run[id];
        let after = |limit: Option<Duration>| {
            limit.map(|limit| format!(" of {}", crate::model::duration::Span(limit)))
        };
        let (code, what, limit) = match frame.phase {
            _ if frame.is_pipeline() => {
                (codes::RUN_TIMEOUT, "the run passed its timeout", frame.step.timeout)
            }
            Phase::Calling(crate::engine::state::Delivery::Handed) => {
                (codes::TIMEOUT, "the component did not answer within its timeout", frame.step.timeout)
            }
            Phase::Calling(_) => {
                (codes::NO_WORKER, "nothing took the task within its queue_timeout", frame.step.queue_timeout)
            }
            _ => (codes::TIMEOUT, "the task passed its timeout", frame.step.timeout),
        };
        let failure = Failure::new(code, format!("{what}{}", after(limit).unwrap_or_default()));
        self.give_up_attempt(id);
        self.conclude(id, Ending::failure(failure, Severity::Ordinary));
    }

    fn recheck(&mut self, id: FrameId) {
        self.rouse();
        if self.run[id].is_awaiting() {
            self.take_timed_transition(id)
        } else {
            self.record(Fact::Released(id))
        }
    }

    /// Notes that a blocked run goes on.
    pub(super) fn rouse(&mut self) {
        if self.run.stalled {
            self.record(Fact::Resumed { by: None });
        }
    }

    pub(super) fn block(&mut self, id: FrameId, mut block: Block) {
        block.recheck = block.recheck.or_else(|| Some(self.now + self.flow_node(id)?.recheck?));
        self.record(Fact::Blocked(id, Box::new(block)));
    }

    pub(super) fn fail_for_good(&mut self, id: FrameId, failure: Failure) {
        self.conclude(id, Ending::failure(failure, Severity::Final));
    }

    /// Decides how a frame's attempt ends. What must come before its end, comes first.
    pub(super) fn conclude(&mut self, id: FrameId, ending: Ending) {
        if self.run[id].live == 0 && self.retry(id, &ending, Duration::ZERO) {
            return;
        }
        if self.needs_closing(id, &ending) {
            self.record(Fact::Concluded(id, Box::new(ending)));
            self.stop_children(id);
        } else {
            self.dispose(id, ending);
        }
    }

    /// Acts on an ending once nothing stands before it: retries, blocks, follows a flow's route or ends.
    pub(super) fn dispose(&mut self, id: FrameId, mut ending: Ending) {
        if let Err(failure) = self.make_room(id, &ending) {
            self.doubt(id);
            ending = Ending::failure(failure, Severity::Final);
        }
        if self.retry(id, &ending, Duration::ZERO) {
            return;
        }
        if self.blocks_on(id, &ending) {
            return self.block(id, Block { error: ending.error.map(|error| *error), ..Block::default() });
        }
        if self.run[id].step.role == Role::FlowTask && ending.status == TaskStatus::Success {
            return self.follow_route(id, ending);
        }
        self.end(id, ending);
    }

    /// Checks that the run can hold what a frame has produced.
    fn make_room(&self, id: FrameId, ending: &Ending) -> Result<(), Failure> {
        let set = ending.writes.as_ref().map(|writes| &writes.set);
        let mut total = self.run.data_bytes;
        for produced in ending.output.as_deref().into_iter().chain(set) {
            total += self.check_size("the values produced", produced, 0, false)?;
        }
        let workbench = &self.run.pipeline_of(id).workbench;
        let limit = self.cx.limits.run_bytes;
        if total > limit {
            let replaced = set.into_iter().flat_map(Map::keys).filter_map(|name| workbench.get(name));
            total = total.saturating_sub(replaced.map(|old| Weight::of(old).bytes).sum());
        }
        if total > limit && total > self.run.data_bytes && self.run[id].step.role.is_task() {
            let excess = format!(
                "the run's workbench and outputs would take {total} bytes, past the limit of {limit}"
            );
            return Err(Failure::new(codes::LIMIT_EXCEEDED, excess));
        }
        Ok(())
    }

    pub(super) fn end(&mut self, id: FrameId, mut ending: Ending) {
        if let Some(writes) = ending.writes.take() {
            self.record(Fact::Wrote(id, *writes));
        }
        self.end_sequence(id, &ending);
        if id == FrameId::ROOT {
            self.drop_all_mail();
        }
        let succeeded = ending.status == TaskStatus::Success;
        self.record(Fact::Ended(id, Box::new(ending)));
        let frame = &self.run[id];
        if frame.step.compensate.is_some() && (succeeded || frame.doubted) {
            self.record(Fact::Owed(id, self.render_undo(id).ok()));
        }
    }

    fn render_undo(&self, task: FrameId) -> Result<Rendered, Failure> {
        let frame = &self.run[task];
        let Some(undo) = frame.step.compensate.map(|slot| frame.step.sibling(slot)) else {
            return Ok(Rendered::default());
        };
        let (outcome, reach) = if frame.status() == TaskStatus::Success {
            ("success", Reach::Role)
        } else {
            ("unknown", Reach::Lenient)
        };
        let about = serde_json::json!({"key": frame.idempotency_key(), "outcome": outcome});
        let about = Map::from_iter([("undo".to_owned(), about)]);
        let names =
            self.names(task).under(Some(&about), frame.output().map(|output| &**output)).reaching(reach);
        let rendered = undo.params.render(&names)?;
        self.check_size("the parameters", &rendered.values, self.cx.limits.task_bytes, true)?;
        Ok(rendered)
    }

    pub(super) fn may_retry(&self, id: FrameId, ending: &Ending) -> bool {
        let frame = &self.run[id];
        let (Some(error), policy) = (&ending.error, &frame.step.retry) else { return false };
        ending.severity == Severity::Ordinary
            && ending.by.is_none()
            && frame.tries < policy.attempts
            && frame.step.role != Role::Scope
            && !NEVER_RETRIED.contains(&error.code.as_str())
            && (policy.on.is_empty() || policy.on.contains(&error.code))
            && !policy.except.contains(&error.code)
    }

    /// Schedules another attempt, no sooner than `least`, if the failure allows one.
    fn retry(&mut self, id: FrameId, ending: &Ending, least: Duration) -> bool {
        let Some(error) = ending.error.clone().filter(|_| self.may_retry(id, ending)) else { return false };
        self.record(Fact::Retrying(id, error, self.next_attempt_at(id, least)));
        true
    }

    fn next_attempt_at(&self, id: FrameId, least: Duration) -> Time {
        let (frame, policy) = (&self.run[id], &self.run[id].step.retry);
        let grown =
            policy.delay.as_secs_f64() * policy.backoff.powf(f64::from(frame.tries.saturating_sub(1)));
        let jitter = 1.0 + f64::from(self.dice.roll() as u32) / f64::from(u32::MAX) / 10.0;
        let seconds =
            if policy.delay.is_zero() { 0.0 } else { grown.min(policy.max_delay.as_secs_f64()) * jitter };
        self.now + Duration::try_from_secs_f64(seconds).unwrap_or(policy.max_delay).max(least)
    }

    /// Whether a failure blocks the frame instead of ending it.
    pub(super) fn blocks_on(&self, id: FrameId, ending: &Ending) -> bool {
        let frame = &self.run[id];
        let wants_to = ending.status == TaskStatus::Failure && frame.step.retry.then == Exhausted::Block;
        wants_to
            && match frame.step.role {
                Role::FlowTask => true,
                Role::Listener => !self.run.root().has_ended(),
                // Cleaning up is not given up on a component's word.
                Role::Undo | Role::Finally => ending.by.is_none(),
                _ => ending.by.is_none() && ending.severity != Severity::Fatal && !frame.is_gate(),
            }
    }
}
