//! A pipeline's `result`.

use std::sync::Arc;

use super::Stepper;
use crate::{
    definition::{Body, ResultSpec},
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
                    .filter(|(key, name)| params.get(name).is_some() && self.is_cursor(id, key));
                for (key, name) in carried {
                    let value = self.produced(id, name).cloned().unwrap_or_default();
                    self.rename_sensitive(id, &value, (name, key));
                    Arc::make_mut(&mut result).insert(key.to_owned(), value);
                }
                return Ok(result);
            }
            ResultSpec::Keys(keys) => keys,
        };
        let value = |key: &String| match frame.pipeline().written {
            None => names.lookup(key).cloned(),
            Some(_) if self.is_cursor(id, key) => Some(self.produced(id, key).cloned().unwrap_or_default()),
            Some(_) => {
                Some(self.produced(id, key).or_else(|| names.lookup(key)).cloned().unwrap_or_default())
            }
        };
        Ok(keys.iter().filter_map(|key| Some((key.clone(), value(key)?))).collect::<Map>().into())
    }

    /// Whether a pipeline is a pass of a loop whose `Until` compares this key with null, as in `next == null`.
    /// Such a loop ends when a pass gives no value, so the one that the pass started with must not count.
    fn is_cursor(&self, pass: FrameId, key: &str) -> bool {
        let looping = self.run[pass].parent.map(|parent| &self.run[parent].step.body);
        matches!(looping, Some(Body::Loop { null_tests, .. }) if null_tests.iter().any(|name| name == key))
    }

    /// What a pass of an `Until` loop has itself output or written under a key.
    fn produced(&self, pass: FrameId, key: &str) -> Option<&Value> {
        let pipeline = self.run[pass].pipeline();
        let among = |which| self.run.result_outputs(pass, which).filter_map(|output| output.get(key));
        let written = || pipeline.written.as_ref()?.get(key).and_then(|key| pipeline.workbench.get(key));
        among(Tasks::Last).next().or_else(written).or_else(|| among(Tasks::Others).next_back())
    }
}
