//! How values become sensitive to a run.
//!
//! They are collected as they are found, and recorded just before the next fact, which is the first that could hold
//! them. So a request that is refused leaves none behind.

use std::mem;

use super::Stepper;
use crate::{
    definition::Program,
    engine::{
        Action, Origin, StepError,
        fact::{Fact, FrameId},
    },
    expr::sensitive::{Class, Marks, Masker, Sensitive, SensitiveValue, Taint},
    model::{Failure, Map, Value, codes},
};

impl Stepper<'_> {
    pub(super) fn add_sensitive(&self, values: impl IntoIterator<Item = SensitiveValue>) {
        self.found.lock().extend(values);
    }

    pub(super) fn record_sensitive(&mut self) {
        let mut found = mem::take(self.found.get_mut());
        found.retain(|value| self.run.sensitive.as_ref().is_none_or(|known| !known.contains(value)));
        if !found.is_empty() {
            self.append(Fact::Sensitive(found));
        }
    }

    /// Applies a task's marks to something that it gave.
    pub(super) fn mark_output(&self, id: FrameId, output: &Map) {
        let marks = &self.run[id].step.sensitive;
        if !marks.is_empty() {
            self.add_sensitive(marks.find(output));
        }
    }

    pub(super) fn mark_request(&self, action: &Action, move_to: Option<&Program>) {
        let data = match action {
            Action::Resume(resume) | Action::ResumeInBulk(resume) => &resume.data,
            Action::Event(event) => &event.data,
            Action::Retry(retry) => &retry.data,
            Action::Resolve { outcome, .. } => &outcome.output,
            Action::Cancel(_) | Action::Hold(_) | Action::Release(_) => return,
        };
        let programs = move_to.into_iter().chain([&*self.run.program]);
        programs.for_each(|program| self.add_sensitive(program.sensitivity.of_requests.find(data)));
    }

    pub(super) fn mark_nested_input(&self, marks: &Marks, input: &Map) -> Result<(), Failure> {
        let found = marks.find(input);
        let exposed = exposure(&self.run.origin, found.iter().collect::<Sensitive>().masker(Class::Data));
        self.add_sensitive(found);
        exposed.map_or(Ok(()), |why| Err(Failure::new(codes::INVALID_INPUT, why)))
    }

    /// Keeps a value as sensitive under a new key as it was under its old one.
    pub(super) fn rename_sensitive(&self, id: FrameId, value: &Value, (old, new): (&str, &str)) {
        if let Some(mut taint) = Taint::new(&self.eval_scope(id)) {
            taint.read(old, value);
            taint.spread_to(new, value);
        }
    }

    /// A built-in that refuses a parameter quotes it, which would give a short one away.
    pub(super) fn mark_refusal(&self, id: FrameId, failure: &Failure) {
        let Some(known) = &self.run.sensitive else { return };
        let classes = known.within(&Value::Object(Map::clone(&self.run[id].params.values)));
        let class = classes.iter().filter(|it| !Taint::is_found_in_text(&it.value)).map(|it| it.class).max();
        self.add_sensitive(
            class.map(|class| SensitiveValue::new("message", failure.message.as_str(), class)),
        );
    }

    /// Calls `mask` with what the run hides, and with what it has just found.
    fn with_maskers(&self, mut mask: impl FnMut(&Masker)) {
        let found: Sensitive = self.found.lock().iter().collect();
        self.run.sensitive.as_deref().into_iter().chain([&found]).for_each(|it| mask(it.masker(Class::Data)));
    }

    /// Data as a message may quote it.
    pub(super) fn shown(&self, data: &Map) -> Map {
        let mut shown = data.clone();
        self.with_maskers(|masker| shown = masker.map("", &shown));
        shown
    }

    pub(super) fn mask_refusal(&mut self, mut error: StepError) -> StepError {
        if let StepError::Refused(refusal) = &mut error {
            let allowed = refusal.allowed.iter_mut().flatten();
            let mut texts: Vec<_> = allowed.chain([&mut refusal.detail]).collect();
            self.with_maskers(|masker| texts.iter_mut().for_each(|text| masker.text(text)));
        }
        self.found.get_mut().clear();
        error
    }
}

/// Why a run cannot have these sensitive values: what it is found by is stored in the clear.
pub(super) fn exposure(origin: &Origin, masker: &Masker) -> Option<String> {
    let tenant = origin.tenant();
    let labels = origin.labels.iter().flat_map(|(name, value)| [name, value]).map(|text| ("a label", text));
    let others =
        [("the key", origin.key.as_ref()), ("the lock's key", origin.lock.as_ref()), ("the tenant", tenant)];
    let mut texts = others.into_iter().filter_map(|(what, text)| Some((what, text?))).chain(labels);
    let is_tenant = tenant.is_some_and(|tenant| masker.hides_any("tenant", &tenant.as_str().into()));
    let what = texts
        .find(|(_, text)| masker.finds_in(text))
        .map(|(what, _)| what)
        .or(is_tenant.then_some("the tenant"));
    what.map(exposed)
}

pub(super) fn exposed(what: &str) -> String {
    format!("{what} holds a sensitive value, and would be stored and shown in the clear")
}
