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
    if let Some(details) = outcome.error.as_mut().and_then(|error| error.details.as_mut()) {
        masker.map(Arc::make_mut(details));
    }
    let error = outcome.error.iter_mut().flat_map(|error| [&mut error.code, &mut error.message]);
    let logs = outcome.logs.iter_mut().flat_map(|line| [&mut line.level, &mut line.message]);
    error.chain(logs).chain(&mut outcome.reason).chain(&mut outcome.unset).for_each(|text| masker.text(text));
}

/// Each secret as it is, with its spaces trimmed or collapsed as a header or a quotation has them, and as it
/// stands inside JSON text or a form. The longest come first, since one may hold another.
struct Masker(Vec<String>);

impl Masker {
    fn new(mut secrets: Vec<String>) -> Self {
        let respaced = |secret: &String| {
            [secret.trim().to_owned(), secret.split_whitespace().collect::<Vec<_>>().join(" ")]
        };
        secrets.extend(secrets.iter().flat_map(respaced).collect::<Vec<_>>());
        secrets.retain(|secret| !secret.is_empty());
        let quoted: Vec<_> = secrets.iter().map(|secret| Value::from(secret.as_str()).to_string()).collect();
        let in_form = |secret: &String| form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        secrets.extend(secrets.iter().map(in_form).collect::<Vec<String>>());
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
        // A quotation of a reply may have been cut short inside a secret.
        let Some(quoted) = text.strip_suffix('…') else { return };
        let is_start_of_secret = |at: &usize| self.0.iter().any(|secret| secret.starts_with(&quoted[*at..]));
        if let Some(at) = quoted.char_indices().map(|(at, _)| at).find(is_start_of_secret) {
            text.replace_range(at..quoted.len(), MASK);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_in_each_form_that_weir_gives_it() {
        for (secret, text, masked) in [
            ("sk-123\n", "got sk-123.", "got ***."),
            ("say \"friend\"", r#"{"a":"say \"friend\""}"#, r#"{"a":"***"}"#),
            ("correct  horse", "400: correct horse", "400: ***"),
            ("correct horse", "400: correct …", "400: ***…"),
            ("correct horse", "400: incorrect, …", "400: incorrect, …"),
        ] {
            let mut text = text.to_owned();
            Masker::new(vec![secret.to_owned()]).text(&mut text);
            assert_eq!(text, masked);
        }
    }
}
