//! A pipeline's `result`.

use std::sync::Arc;

use super::Stepper;
use crate::{
    definition::ResultSpec,
    engine::{
        eval_scope::{Reach, Tasks},
        fact::{Ending, FrameId},
    },
    expr::Scope,
    model::{Data, Failure, Map, Value},
};

impl Stepper<'_> {
    pub(super) fn succeed_pipeline(&mut self, id: FrameId) {
        match self.evaluate(|this| this.result(id)) {
            Some(Ok(result)) => self.conclude(id, Ending::success(Some(result))),
            Some(Err(failure)) => self.fail_for_good(id, failure),
            None => {}
        }
    }

    fn result(&self, id: FrameId) -> Result<Data, Failure> {
        let (frame, names) = (&self.run[id], self.eval_scope(id).reaching(Reach::Result));
        let keys = match &frame.step.plan.result {
            ResultSpec::Computed(params) => {
                let mut result = params.render(&names)?.values;
                let carried = params
                    .plain_names()
                    .filter(|(_, name)| frame.pipeline().written.is_some() && params.get(name).is_some());
                for (key, name) in carried {
                    Arc::make_mut(&mut result)
                        .insert(key.to_owned(), self.produced(id, name).cloned().unwrap_or_default());
                }
                return Ok(result);
            }
            ResultSpec::Keys(keys) => keys,
        };
        let value = |key: &String| match frame.pipeline().written {
            None => names.lookup(key).cloned(),
            Some(_) => Some(self.produced(id, key).cloned().unwrap_or(Value::Null)),
        };
        Ok(keys.iter().filter_map(|key| Some((key.clone(), value(key)?))).collect::<Map>().into())
    }

    /// The workbench of a pass of an `Until` loop starts with the last result, which must not be taken for
    /// this one.
    fn produced(&self, pass: FrameId, key: &str) -> Option<&Value> {
        let pipeline = self.run[pass].pipeline();
        let among = |which| self.run.result_outputs(pass, which).filter_map(|output| output.get(key));
        let written = || pipeline.written.as_ref()?.get(key).and_then(|key| pipeline.workbench.get(key));
        among(Tasks::Last).next().or_else(written).or_else(|| among(Tasks::Others).next_back())
    }
}
