//! Keeps secrets that an outcome repeats out of the run.

use std::{cmp::Reverse, mem, sync::Arc};

use crate::model::{Map, Outcome, Value};

const MASK: &str = "***";

pub fn mask(outcome: &mut Outcome, secrets: Vec<String>) {
    if secrets.is_empty() {
        return;
    }
    let masker = Masker::new(secrets);
    masker.map(Arc::make_mut(&mut outcome.output));
    masker.map(&mut outcome.set);
    let error = outcome.error.iter_mut().flat_map(|error| [&mut error.code, &mut error.message]);
    let logs = outcome.logs.iter_mut().flat_map(|line| [&mut line.level, &mut line.message]);
    error.chain(logs).chain(&mut outcome.reason).chain(&mut outcome.unset).for_each(|text| masker.text(text));
}

/// Each secret as it is and as it stands inside JSON text, the longest first, since one may hold another.
struct Masker(Vec<String>);

impl Masker {
    fn new(mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| !secret.is_empty());
        let quoted: Vec<_> = secrets.iter().map(|secret| Value::from(secret.as_str()).to_string()).collect();
        secrets.extend(quoted.iter().map(|quoted| quoted[1..quoted.len() - 1].to_owned()));
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets.dedup();
        Self(secrets)
    }

    fn text(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    fn map(&self, map: &mut Map) {
        for (mut name, mut value) in mem::take(map) {
            self.text(&mut name);
            self.value(&mut value);
            map.insert(name, value);
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Number(number) if self.0.contains(&number.to_string()) => *value = MASK.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => self.map(map),
            _ => {}
        }
    }
}
