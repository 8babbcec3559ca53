//! Sensitive values: those that a run computes with and sends, and never shows.
//!
//! A run keeps a set of them, which only grows. [`Marks`] name those in its input and its outputs, and a
//! [`Taint`] adds what is computed from them. Data is never changed: a [`Masker`] hides them in a copy that
//! is to be shown.
//!
//! A value is known by itself, wherever it turns up. One that is too short for that, such as `73`, is known by
//! itself together with the key that it stands under, which it keeps as data passes from task to task.

mod marks;
mod masker;
mod patterns;
mod taint;

pub use marks::Marks;
pub use masker::{MASK, Masker};
use serde::{Deserialize, Serialize};
pub use taint::Taint;

use crate::model::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// An admin may have it revealed.
    Data,
    /// Nobody may.
    Secret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SensitiveValue {
    /// The innermost key of a map above it.
    pub key: String,
    pub value: Value,
    pub class: Class,
}

impl SensitiveValue {
    pub fn new(key: &str, value: impl Into<Value>, class: Class) -> Self {
        Self { key: key.to_owned(), value: value.into(), class }
    }
}

/// All that is sensitive in one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sensitive {
    all: Masker,
    secrets: Masker,
}

impl Sensitive {
    /// Hides the values of this class and above.
    pub fn masker(&self, class: Class) -> &Masker {
        match class {
            Class::Data => &self.all,
            Class::Secret => &self.secrets,
        }
    }

    pub fn insert(&mut self, SensitiveValue { key, value, class }: &SensitiveValue) {
        self.all.insert(key, value);
        if *class == Class::Secret {
            self.secrets.insert(key, value);
        }
    }

    /// Whether inserting it would change nothing.
    pub fn contains(&self, SensitiveValue { key, value, class }: &SensitiveValue) -> bool {
        self.masker(*class).hides_whole(key, value)
    }

    /// The class of a scalar that is sensitive, or has something sensitive in it.
    pub fn class_of(&self, key: &str, scalar: &Value) -> Option<Class> {
        let is_secret = || self.secrets.hides_any(key, scalar);
        self.all.hides_any(key, scalar).then(|| if is_secret() { Class::Secret } else { Class::Data })
    }

    /// What another run must know to hide as much of `value` as this one does.
    pub fn within(&self, value: &Value) -> Vec<SensitiveValue> {
        let mut found = Vec::new();
        for_each_scalar("", value, &mut |key, scalar| {
            found.extend(
                self.class_of(key, scalar).map(|class| SensitiveValue::new(key, scalar.clone(), class)),
            );
        });
        found
    }

    /// About how much memory it takes.
    pub fn footprint(&self) -> usize {
        self.all.footprint() + self.secrets.footprint()
    }
}

impl<'a> FromIterator<&'a SensitiveValue> for Sensitive {
    fn from_iter<I: IntoIterator<Item = &'a SensitiveValue>>(values: I) -> Self {
        let mut sensitive = Self::default();
        values.into_iter().for_each(|value| sensitive.insert(value));
        sensitive
    }
}

/// The key that a member stands under. A number is none, since a path cannot tell it from an index.
pub(super) fn key_of<'a>(above: &'a str, member: &'a str) -> &'a str {
    if member.bytes().all(|byte| byte.is_ascii_digit()) { above } else { member }
}

/// Visits each string, number and boolean, with its key.
fn for_each_scalar(key: &str, value: &Value, visit: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| for_each_scalar(key, item, visit)),
        Value::Object(map) => {
            map.iter().for_each(|(name, member)| for_each_scalar(key_of(key, name), member, visit))
        }
        scalar => visit(key, scalar),
    }
}
