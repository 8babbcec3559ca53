//! How a DAG runs: edges, `@any` and `@not`, and when the graph is done.

use std::sync::Arc;

use serde_json::json;

use super::{Stepper, blame};
use crate::{
    builtins::AnyParams,
    definition::{Body, Edge, ResultSpec, Role},
    engine::{
        fact::{Ending, Fact, FrameId, Severity},
        names::{Reach, Tasks},
        state::Phase,
    },
    expr::Scope,
    model::{Failure, Map, TaskStatus, Value},
};

impl Stepper<'_> {
    pub(super) fn advance_graph(&mut self, id: FrameId) {
        let step = self.run[id].step.clone();
        let Body::Graph(tasks) = &step.body else { return };
        while self.run[id].pipeline().graph.fatal.is_none()
            && let Some((slot, edge)) = self.run[id].pipeline_mut().graph.ready.pop_front()
        {
            let task = self.run.latest(id, slot).unwrap_or_else(|| self.open_step(id, slot));
            if self.run[task].is_gate() && self.run[task].phase == Phase::Init {
                self.judge_edge(task, &step.plan.steps[slot].edges.incoming[edge]);
            }
        }
        let graph = &self.run[id].pipeline().graph;
        if graph.fatal.is_some() || graph.ended == tasks.len() {
            match blame::first_unhandled(self.run, id) {
                Some(task) => self.fail_through(id, task),
                None => self.succeed_pipeline(id),
            }
        }
    }

    /// Nothing is running, though something is blocked.
    pub(super) fn review_graph(&mut self, id: FrameId) {
        if let Some(task) = blame::first_unhandled(self.run, id) {
            self.fail_through(id, task);
        }
    }

    /// Fails a scope with the error of one of its children.
    pub(super) fn fail_through(&mut self, id: FrameId, child: FrameId) {
        let failed = &self.run[child];
        let mut error =
            failed.error().cloned().unwrap_or_else(|| Failure::new(crate::model::codes::ERROR, ""));
        if failed.step.role.is_task() {
            error.task = Some(self.run.path(child));
        }
        let fatal = failed.aborts() && !self.run[id].is_pipeline();
        self.conclude(id, Ending::failure(error, if fatal { Severity::Fatal } else { Severity::Ordinary }));
    }

    pub(super) fn succeed_pipeline(&mut self, id: FrameId) {
        match self.result(id) {
            Ok(result) => self.conclude(id, Ending::success(Some(result))),
            Err(failure) => self.fail_for_good(id, failure),
        }
    }

    fn result(&self, id: FrameId) -> Result<Arc<Map>, Failure> {
        let (frame, names) = (&self.run[id], self.names(id).reaching(Reach::Result));
        let result = match (&frame.step.plan.result, &frame.pipeline().written) {
            (ResultSpec::Computed(params), _) => params.render(&names)?.values,
            (ResultSpec::Keys(keys), None) => Arc::new(
                keys.iter().filter_map(|key| Some((key.clone(), names.lookup(key)?.clone()))).collect(),
            ),
            // The workbench of a pass of an `Until` loop holds the last result, which must not be taken for this one.
            (ResultSpec::Keys(keys), Some(written)) => {
                let produced = |key: &String| {
                    let among =
                        |which| self.run.result_outputs(id, which).filter_map(|output| output.get(key));
                    let on_workbench =
                        || frame.pipeline().workbench.get(key).filter(|_| written.contains(key));
                    among(Tasks::Last)
                        .next()
                        .or_else(on_workbench)
                        .or_else(|| among(Tasks::Others).next_back())
                };
                Arc::new(
                    keys.iter()
                        .map(|key| (key.clone(), produced(key).cloned().unwrap_or(Value::Null)))
                        .collect(),
                )
            }
        };
        self.check_size("the values of the result", &result, 0, false)?;
        Ok(result)
    }

    /// Why an ordinary task is omitted, if it is. Its sources have all passed, or one has not.
    pub(super) fn unmet_dependency(&self, id: FrameId) -> Result<Option<Ending>, Failure> {
        let frame = &self.run[id];
        if frame.step.role != Role::Task || frame.is_gate() {
            return Ok(None);
        }
        if let Some(source) = self.dead_sources(id).next() {
            let reason =
                format!("its dependency {} is {}", self.run[source].step.name, self.run[source].status());
            return Ok(Some(self.omission(id, reason)));
        }
        for edge in &frame.step.edges.incoming {
            if let Some(reason) = self.unmet_condition(id, edge)? {
                return Ok(Some(Ending::because(TaskStatus::Omitted, reason)));
            }
        }
        Ok(None)
    }

    /// The sources that have ended and not passed.
    fn dead_sources(&self, id: FrameId) -> impl Iterator<Item = FrameId> {
        let sources =
            self.run[id].step.edges.incoming.iter().filter_map(move |edge| self.run.latest(id, edge.source));
        sources.filter(|&source| self.run[source].has_ended() && !self.run[source].passed())
    }

    /// The earliest failure that keeps a task's edges from being met.
    fn cause(&self, id: FrameId) -> Option<FrameId> {
        let causes = self.dead_sources(id).filter_map(|source| match self.run[source].ended()? {
            Ending { status: TaskStatus::Failure, .. } => Some(source),
            ending => ending.cause,
        });
        causes.min_by_key(|&failure| self.run[failure].end_order)
    }

    fn omission(&self, id: FrameId, reason: String) -> Ending {
        Ending { cause: self.cause(id), ..Ending::because(TaskStatus::Omitted, reason) }
    }

    /// Why the condition of an edge whose source has passed does not hold, if it does not.
    fn unmet_condition(&self, id: FrameId, edge: &Edge) -> Result<Option<String>, Failure> {
        let (Some(condition), Some(source)) = (&edge.condition, self.run.latest(id, edge.source)) else {
            return Ok(None);
        };
        let source = &self.run[source];
        // So that a run's input cannot stand in for an approval.
        let reach =
            if matches!(source.step.body, Body::Pause { .. }) { Reach::Overlays } else { Reach::Role };
        let names = self
            .names(id)
            .under(Some(&edge.properties), source.output().map(|output| &**output))
            .reaching(reach);
        let holds = condition.holds(&names)?;
        Ok((!holds).then(|| {
            format!("the condition on its edge from {}: {}", source.step.name, condition.explain(&names))
        }))
    }

    fn judge_edge(&mut self, gate: FrameId, edge: &Edge) {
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
