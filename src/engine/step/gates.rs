//! `@any` and `@not`: tasks that are decided edge by edge.

use serde_json::json;

use super::Stepper;
use crate::{
    builtins::AnyParams,
    definition::{Body, Edge},
    engine::fact::{Ending, Fact, FrameId},
    model::{Failure, Map, TaskStatus},
};

impl Stepper<'_> {
    pub(super) fn judge_edge(&mut self, gate: FrameId, edge: &Edge) {
        let Some(source) = self.run.latest(gate, edge.source) else { return };
        if !self.run[source].has_ended() || self.run[gate].gate().judged.contains(&source) {
            return;
        }
        let unmet = if self.run[source].passed() {
            self.unmet_condition(gate, edge).map(|why| why.is_some())
        } else {
            Ok(true)
        };
        let decided = unmet.and_then(|unmet| {
            self.record(Fact::Judged { gate, source, met: !unmet });
            self.decide_gate(gate)
        });
        if let Err(failure) = decided {
            self.fail_for_good(gate, failure);
        }
    }

    fn decide_gate(&mut self, id: FrameId) -> Result<(), Failure> {
        let frame = &self.run[id];
        let (met, judged) = (frame.gate().met.len(), frame.gate().judged.len());
        if matches!(frame.step.body, Body::Not) {
            match met {
                0 => self.admit(id),
                _ => self.end(id, Ending::because(TaskStatus::Omitted, "its dependency was met")),
            }
            return Ok(());
        }
        let need = AnyParams::read(&frame.step.params.render(&self.names(id))?.values)?.need;
        let possible = met + frame.step.edges.incoming.len() - judged;
        if met >= need {
            self.admit(id);
        } else if possible < need {
            self.end(
                id,
                self.omission(
                    id,
                    format!("it needs {need} of its dependencies, and at most {possible} can be met"),
                ),
            );
        }
        Ok(())
    }

    pub(super) fn pass_gate(&mut self, id: FrameId) {
        let mut output = Map::new();
        for met in self.run[id].gate().met.iter().filter_map(|&source| self.run[source].output()) {
            for (name, value) in met.iter() {
                output.entry(name).or_insert_with(|| value.clone());
            }
        }
        let cause = self.cause(id).filter(|_| matches!(self.run[id].step.body, Body::Not));
        if let Some((task, error)) = cause.and_then(|task| Some((task, self.run[task].error()?))) {
            output
                .insert("error".into(), json!(Failure { task: Some(self.run.path(task)), ..error.clone() }));
        }
        self.conclude(id, Ending::success(Some(output.into())));
        if self.cancels_rest(id) {
            self.cancel_rest(id);
        }
    }

    pub(super) fn cancels_rest(&self, id: FrameId) -> bool {
        let frame = &self.run[id];
        matches!(frame.step.body, Body::Any)
            && frame.status() == TaskStatus::Success
            && AnyParams::read(&frame.params.values).is_ok_and(|params| params.cancel_rest)
    }

    fn cancel_rest(&mut self, gate: FrameId) {
        let (step, scope) = (self.run[gate].step.clone(), self.run[gate].scope);
        let reason = format!("{} passed without it", step.name);
        for edge in &step.edges.incoming {
            let source =
                self.run.latest(scope, edge.source).unwrap_or_else(|| self.open_step(scope, edge.source));
            if self.run[source].status() == TaskStatus::Init {
                self.end(source, Ending::because(TaskStatus::Cancelled, &reason));
            } else {
                self.stop(source, &reason);
            }
        }
    }
}
