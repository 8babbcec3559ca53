//! Makes sensitive what one evaluation computes from something sensitive.

use std::collections::HashSet;

use super::{Class, SensitiveValue, for_each_scalar, key_of, masker::digest, patterns::Patterns};
use crate::{
    expr::{
        Scope, budget, find, meter,
        path::{Path, Place},
        scope::key_of_variable,
    },
    model::{Map, Value, json::as_text},
};

/// The work of searching one byte.
const SEARCHING: usize = 4;

/// Is told what an evaluation read, and then what it gave.
pub struct Taint<'a> {
    scope: &'a dyn Scope,
    /// The highest class that was read.
    class: Option<Class>,
    /// The digests of the scalars that were read: those that are sensitive, and the others with their keys.
    sensitive: HashSet<u128>,
    plain: HashSet<u128>,
    plain_under_key: HashSet<(u128, u128)>,
}

impl<'a> Taint<'a> {
    /// `None` in a run with nothing sensitive.
    pub fn new(scope: &'a dyn Scope) -> Option<Self> {
        let (sensitive, plain, plain_under_key) = Default::default();
        scope.sensitive().map(|_| Self { scope, class: None, sensitive, plain, plain_under_key })
    }

    pub fn read(&mut self, key: &str, value: &Value) {
        let Some(known) = self.scope.sensitive().filter(|_| can_search(value)) else { return };
        for_each_scalar(key, value, &mut |key, scalar| {
            let class = known.class_of(key, scalar);
            self.class = self.class.max(class);
            if class.is_some() {
                self.sensitive.insert(digest(scalar));
            } else {
                self.plain.insert(digest(scalar));
                self.plain_under_key.insert(under_key(key, scalar));
            }
        });
    }

    pub fn read_map(&mut self, map: &Map) {
        map.iter().for_each(|(name, member)| self.read(key_of("", name), member));
    }

    pub fn read_path(&mut self, path: &Path) {
        if let Ok(place) = path.follow(self.scope) {
            self.read_place(path.key(), &place);
        }
    }

    /// Reads what [`find`] finds.
    pub fn read_variable(&mut self, name: &str) {
        let scope = self.scope;
        find(scope, name).into_iter().for_each(|value| self.read(key_of_variable(scope, name), value));
    }

    fn read_place(&mut self, key: &str, place: &Place) {
        match place.value() {
            Some(value) => self.read(key, value),
            None => place.keys().iter().for_each(|name| {
                place.get(name).iter().for_each(|member| self.read_place(key_of(key, name), member));
            }),
        }
    }

    /// Makes sensitive each scalar of a result that was not merely copied.
    pub fn spread_to(&self, key: &str, result: &Value) {
        self.spread_except(key, result, |_| false);
    }

    pub fn spread_to_map(&self, map: &Map) {
        map.iter().for_each(|(name, member)| self.spread_to(key_of("", name), member));
    }

    /// As [`Self::spread_to`], but for the scalars that `is_public` picks.
    pub fn spread_except(&self, key: &str, result: &Value, is_public: impl Fn(&Value) -> bool) {
        let Some(class) = self.class.filter(|_| can_search(result)) else { return };
        for_each_scalar(key, result, &mut |key, scalar| {
            if !self.is_copy(key, scalar) && !is_public(scalar) {
                self.scope.add_sensitive(SensitiveValue::new(key, scalar.clone(), class));
            }
        });
    }

    /// Whether it was read, and is masked as it was then with no more being done.
    fn is_copy(&self, key: &str, scalar: &Value) -> bool {
        match self.sensitive.contains(&digest(scalar)) {
            true => Self::is_found_in_text(scalar) || self.plain_under_key.contains(&under_key(key, scalar)),
            false => self.plain.contains(&digest(scalar)),
        }
    }

    /// Whether a sensitive value would be known again inside longer text.
    pub fn is_found_in_text(value: &Value) -> bool {
        !value.is_array() && !value.is_object() && Patterns::is_long_enough(&as_text(value))
    }
}

fn under_key(key: &str, scalar: &Value) -> (u128, u128) {
    (xxhash_rust::xxh3::xxh3_128(key.as_bytes()), digest(scalar))
}

/// When the step cannot pay, its evaluation is thrown away, so nothing is missed.
fn can_search(value: &Value) -> bool {
    meter::charge(budget::bytes_of(value) * SEARCHING).is_ok()
}
