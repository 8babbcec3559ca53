//! A flow's routes: where it goes once a node's processor has answered.

use super::Stepper;
use crate::{
    definition::{FlowNode, RouteWhen, StateIndex, StateKind},
    engine::{
        fact::{Block, Ending, Fact, FrameId},
        state::verdict,
    },
    expr::label,
    model::{Failure, codes, json},
};

impl Stepper<'_> {
    /// The node of a flow that this frame is the task of.
    pub(super) fn flow_node(&self, id: FrameId) -> Option<&FlowNode> {
        match self.run.machine(self.run[id].parent?)? {
            (_, Some(StateKind::Node(node))) => Some(node),
            _ => None,
        }
    }

    /// Ends a flow's task that has succeeded and moves the flow on, or interrupts it there.
    pub(super) fn follow_route(&mut self, id: FrameId, mut ending: Ending) {
        if let Some(writes) = ending.writes.take() {
            self.record(Fact::Wrote(id, *writes));
        }
        let interruption = Block { output: ending.output.clone(), ..Block::default() };
        match (self.route(id, &ending), self.run[id].parent) {
            (Ok(Some(next)), Some(flow)) => {
                self.end(id, ending);
                self.enter(flow, next, true);
            }
            (Ok(_), _) => {
                self.block(id, Block { reason: Some("the flow is interrupted".to_owned()), ..interruption })
            }
            (Err(error), _) => self.block(id, Block { error: Some(error), ..interruption }),
        }
    }

    fn route(&self, id: FrameId, ending: &Ending) -> Result<Option<StateIndex>, Failure> {
        let names = self.names(id).under(ending.output.as_deref(), None);
        let verdict = verdict(ending.output.as_ref()).map(label);
        for route in self.flow_node(id).into_iter().flat_map(|node| &node.routes) {
            let applies = match &route.when {
                RouteWhen::Always => true,
                RouteWhen::Verdict(text) => verdict.as_deref() == Some(text),
                RouteWhen::Holds(test) => test.test(&names)?,
            };
            if applies {
                return Ok(route.to);
            }
        }
        let seen = verdict
            .map_or("no verdict".to_owned(), |verdict| format!("the verdict {}", json::excerpt(&verdict)));
        Err(Failure::new(
            codes::NO_ROUTE,
            format!("no route of {} applies to {seen}", self.run[id].step.name),
        ))
    }
}
