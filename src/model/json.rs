//! User data: JSON that is never changed in transit.

use std::{borrow::Cow, sync::Arc};

use serde::de::DeserializeOwned;
pub use serde_json::Value;

pub type Map = serde_json::Map<String, Value>;

/// A JSON object that facts, state and replies share without copying.
pub type Data = Arc<Map>;

/// The deepest nesting of values that any setting allows. It leaves room for the envelope of a
/// reply or of a message to another node below the 128 levels that serde_json reads.
pub const DEPTH_CEILING: usize = 100;

/// `{}`, without an allocation.
pub fn empty() -> Data {
    thread_local! {
        /// One for each thread, since cores would fight over the count of a single one.
        static EMPTY: Data = Data::default();
    }
    EMPTY.with(Data::clone)
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("the integer {0} does not fit in 64 bits and would be rounded; send it as a string")]
    Integer(String),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl JsonError {
    /// Whether the text is JSON, and only its content is wrong.
    pub fn is_readable(&self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Json(error) => error.is_data(),
        }
    }
}

/// Reads JSON from outside, refusing the integers that serde_json would round.
pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, JsonError> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let parsed = serde_json::from_slice(text)?;
    match oversized_integer(text) {
        Some(digits) => Err(JsonError::Integer(excerpt(digits))),
        None => Ok(parsed),
    }
}

/// serde_json reads such an integer as a float, so only the text can tell the two apart.
fn oversized_integer(text: &[u8]) -> Option<&str> {
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        rest = match byte {
            b'"' => after_string(after),
            b'-' | b'0'..=b'9' => {
                let length = rest
                    .iter()
                    .take_while(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'))
                    .count();
                let (number, after) = rest.split_at(length);
                if number.len() >= 20 && number[1..].iter().all(u8::is_ascii_digit) {
                    let number = str::from_utf8(number).ok()?;
                    if number.parse::<i64>().is_err() && number.parse::<u64>().is_err() {
                        return Some(number);
                    }
                }
                after
            }
            _ => after,
        };
    }
    None
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'"' | b'\\')) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// About how many bytes a value takes as JSON, and how deeply it nests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub bytes: usize,
    pub depth: usize,
}

impl Weight {
    pub fn of(value: &Value) -> Self {
        let scalar = |bytes| Self { bytes, depth: 0 };
        match value {
            Value::Null | Value::Bool(_) => scalar(4),
            Value::Number(number) => {
                scalar(number.as_u64().map_or(8, |whole| whole.checked_ilog10().unwrap_or(0) as usize + 1))
            }
            Value::String(text) => scalar(text.len() + 2),
            Value::Array(items) => Self::around(items.iter().map(|item| (0, item))),
            Value::Object(map) => Self::of_map(map),
        }
    }

    pub fn of_map(map: &Map) -> Self {
        Self::around(map.iter().map(|(key, value)| (key.len() + 3, value)))
    }

    fn around<'a>(members: impl Iterator<Item = (usize, &'a Value)>) -> Self {
        members.fold(Self { bytes: 2, depth: 1 }, |total, (label, value)| {
            let member = Self::of(value);
            Self { bytes: total.bytes + label + member.bytes + 1, depth: total.depth.max(member.depth + 1) }
        })
    }
}

/// A value as text: a string as it is, anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// The start of some text, short enough for a message.
pub fn excerpt(text: &str) -> String {
    clip(text, 120).into_owned()
}

pub fn clip(text: &str, most_letters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most_letters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn integers_are_exact_or_refused() {
        let exact = br#"[18446744073709551615, -9223372036854775808, 1e30, 0.12345678901234567890123, "\"18446744073709551616"]"#;
        assert_eq!(parse::<Value>(exact).unwrap()[0], json!(u64::MAX));
        for text in ["18446744073709551616", "{\"a\\\\\": [-9223372036854775809]}"] {
            assert!(matches!(parse::<Value>(text.as_bytes()), Err(JsonError::Integer(_))), "{text}");
        }
    }

    #[test]
    fn weight_follows_the_encoded_size() {
        let value = json!({"list": [1, 200, "three"], "map": {"deep": [null]}});
        let weight = Weight::of(&value);
        assert_eq!(weight.depth, 3);
        assert!(weight.bytes.abs_diff(value.to_string().len()) <= 4);
    }
}
