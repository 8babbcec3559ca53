//! Whether a frame that has been reached runs, and with which parameters.

use serde_json::json;

use super::Stepper;
use crate::{
    definition::{Body, Role, Sequence},
    engine::{
        fact::{Block, Ending, Fact, FrameId, Severity},
        names::Reach,
        state::{Link, Phase},
    },
    expr::Rendered,
    model::{Failure, Map, TaskStatus, codes},
};

impl Stepper<'_> {
    /// Checks a frame's guards, evaluates its parameters and starts it.
    pub(super) fn admit(&mut self, id: FrameId) {
        // A retry reopens from the inside out, and what is outside may still change this frame's workbench.
        if self.run[id]
            .parent
            .is_some_and(|parent| self.run[parent].phase == Phase::Init && self.run[parent].on_agenda)
        {
            return self.run.wake(id);
        }
        let refusal = if self.run[id].has_begun() { Ok(None) } else { self.refusal(id) };
        match refusal {
            Err(failure) => self.fail_at_guard(id, failure),
            Ok(Some(ending)) => self.turn_away(id, ending),
            Ok(None) if self.run[id].step.role == Role::Scope => self.attempt(id),
            Ok(None) => match self.render_params(id) {
                Err(failure) => self.fail_for_good(id, failure),
                Ok(params) => {
                    self.mend_nested_input(id, &params.values);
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
            let names = names.for_guard(guard);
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

    /// A guard of a rule's node that cannot be evaluated fails the node's task, where it has one.
    fn fail_at_guard(&mut self, id: FrameId, failure: Failure) {
        let Body::Sequence(Sequence { lead: Some(lead), .. }) = self.run[id].step.body else {
            return self.fail_for_good(id, failure);
        };
        let lead = self.open_step(id, lead);
        self.end(lead, Ending::failure(failure, Severity::Final));
        if self.run[lead].passed() {
            self.end(id, Ending::because(TaskStatus::Omitted, "its guard could not be evaluated"));
        } else {
            self.fail_through(id, lead);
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
        let limits = self.cx.limits;
        self.check_size(
            "the parameters",
            &rendered.values,
            if frame.is_call() { limits.task_bytes } else { limits.run_bytes },
        )?;
        Ok(rendered)
    }

    pub(super) fn render_undo(&self, task: FrameId) -> Result<Rendered, Failure> {
        let frame = &self.run[task];
        let Some(undo) = frame.step.compensate.map(|slot| frame.step.sibling(slot)) else {
            return Ok(Rendered::default());
        };
        let (outcome, reach) = if frame.status() == TaskStatus::Success {
            ("success", Reach::Role)
        } else {
            ("unknown", Reach::Lenient)
        };
        let about = json!({"key": frame.idempotency_key(), "outcome": outcome});
        let about = Map::from_iter([("undo".to_owned(), about)]);
        let names =
            self.names(task).under(Some(&about), frame.output().map(|output| &**output)).reaching(reach);
        let rendered = undo.params.render(&names)?;
        self.check_size("the parameters", &rendered.values, self.cx.limits.task_bytes)?;
        Ok(rendered)
    }
}
