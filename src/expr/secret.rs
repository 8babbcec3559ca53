//! Rendered parameters, and the secrets that go into them as a call leaves.

use serde::{Deserialize, Serialize};

use crate::model::{Data, Failure, Map, Name, Value, codes};

/// A task's parameters as they are stored and shown: a secret appears as `${ secrets.NAME }`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rendered {
    #[serde(rename = "v")]
    pub values: Data,
    /// Only these places are filled, so data that merely looks like a secret stays as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretHole>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretHole {
    /// The keys and indexes that lead to the string.
    pub path: Vec<String>,
    /// Where in it the placeholder starts, in bytes.
    pub offset: usize,
    pub name: Name,
}

pub(super) fn placeholder(name: &str) -> String {
    format!("${{ secrets.{name} }}")
}

impl Rendered {
    /// The parameters with the secrets' values in place.
    pub fn fill(&self, mut secret: impl FnMut(&str) -> Option<String>) -> Result<Data, Failure> {
        if self.secrets.is_empty() {
            return Ok(self.values.clone());
        }
        let mut values = Map::clone(&self.values);
        // From the end, so that the offsets still to come stay true.
        for hole in self.secrets.iter().rev() {
            let value = secret(&hole.name).ok_or_else(|| {
                Failure::new(codes::INVALID_PARAMS, format!("the secret {} is not set", hole.name))
            })?;
            hole.fill(&mut values, &value).ok_or_else(|| {
                Failure::new(codes::INTERNAL_ERROR, format!("the place of the secret {} is gone", hole.name))
            })?;
        }
        Ok(values.into())
    }
}

impl SecretHole {
    fn fill(&self, values: &mut Map, secret: &str) -> Option<()> {
        let (name, below) = self.path.split_first()?;
        let place = below.iter().try_fold(values.get_mut(name)?, |value, key| match value {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            other => other.get_mut(key),
        })?;
        let Value::String(text) = place else { return None };
        let placeholder = placeholder(&self.name);
        let span = self.offset..self.offset + placeholder.len();
        (text.get(span.clone())? == placeholder).then(|| text.replace_range(span, secret))
    }
}
