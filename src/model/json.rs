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

/// serde_json reads an object whose first key is this as something else, so such data could not be loaded
/// again. axum and sqlx turn on the feature that does it.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";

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
    #[error("the key `{RESERVED_KEY}` is reserved")]
    Reserved,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl JsonError {
    /// Whether the text is JSON, and only its content is wrong.
    pub fn is_readable(&self) -> bool {
        match self {
            Self::Integer(_) | Self::Reserved => true,
            Self::Json(error) => error.is_data(),
        }
    }
}

/// Reads JSON from outside, refusing what serde_json would change.
pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, JsonError> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let parsed = serde_json::from_slice(text)?;
    check_tokens(text)?;
    Ok(parsed)
}

/// serde_json reads an oversized integer as a float, so only the text can tell the two apart.
fn check_tokens(text: &[u8]) -> Result<(), JsonError> {
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        rest = match byte {
            b'"' => {
                let after = after_string(after);
                if is_reserved(&rest[..rest.len() - after.len()])
                    && after.trim_ascii_start().starts_with(b":")
                {
                    return Err(JsonError::Reserved);
                }
                after
            }
            b'-' | b'0'..=b'9' => {
                let length = rest
                    .iter()
                    .take_while(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'))
                    .count();
                let (number, after) = rest.split_at(length);
                if number.len() >= 20 && number[1..].iter().all(u8::is_ascii_digit) {
                    let number = String::from_utf8_lossy(number);
                    if number.parse::<i64>().is_err() && number.parse::<u64>().is_err() {
                        return Err(JsonError::Integer(excerpt(&number)));
                    }
                }
                after
            }
            _ => after,
        };
    }
    Ok(())
}

/// Any of its letters may be written as an escape.
fn is_reserved(quoted: &[u8]) -> bool {
    matches!(quoted, [_, b'$' | b'\\', ..])
        && quoted.len() <= 6 * RESERVED_KEY.len() + 2
        && serde_json::from_slice::<String>(quoted).is_ok_and(|text| text == RESERVED_KEY)
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// What decides whether a value may be stored: about how many bytes it takes as JSON, and how deeply it nests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub bytes: usize,
    pub depth: usize,
    pub has_reserved_key: bool,
}

impl Weight {
    pub fn of(value: &Value) -> Self {
        let scalar = |bytes| Self { bytes, ..Self::default() };
        match value {
            Value::Null | Value::Bool(_) => scalar(4),
            Value::Number(number) => {
                scalar(number.as_u64().map_or(8, |whole| whole.checked_ilog10().unwrap_or(0) as usize + 1))
            }
            Value::String(text) => scalar(text.len() + 2),
            Value::Array(items) => Self::around(items.iter().map(|item| (None, item))),
            Value::Object(map) => Self::of_map(map),
        }
    }

    pub fn of_map(map: &Map) -> Self {
        Self::around(map.iter().map(|(key, value)| (Some(key.as_str()), value)))
    }

    fn around<'a>(members: impl Iterator<Item = (Option<&'a str>, &'a Value)>) -> Self {
        members.fold(Self { bytes: 2, depth: 1, has_reserved_key: false }, |total, (key, value)| {
            let member = Self::of(value);
            Self {
                bytes: total.bytes + key.map_or(0, |key| key.len() + 3) + member.bytes + 1,
                depth: total.depth.max(member.depth + 1),
                has_reserved_key: total.has_reserved_key
                    || member.has_reserved_key
                    || key == Some(RESERVED_KEY),
            }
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
    fn the_key_that_serde_json_would_act_on_is_refused() {
        for key in
            [RESERVED_KEY, r"\u0024serde_json::private::RawValue", r"$serde_json::private::RawValu\u0065"]
        {
            for text in [format!(r#"{{"{key}": 1}}"#), format!(r#"{{"a": {{"{key}": "1"}}}}"#)] {
                assert!(matches!(parse::<Map>(text.as_bytes()), Err(JsonError::Reserved)), "{text}");
            }
        }
        assert_eq!(
            parse::<Value>(format!(r#"["{RESERVED_KEY}"]"#).as_bytes()).unwrap(),
            json!([RESERVED_KEY])
        );
        assert!(parse::<Map>(br#"{"$ref": "\n", "$serde_json": "$"}"#).is_ok());
    }

    #[test]
    fn weight_follows_the_encoded_size() {
        let value = json!({"list": [1, 200, "three"], "map": {"deep": [null]}});
        let weight = Weight::of(&value);
        assert_eq!(weight.depth, 3);
        assert!(weight.bytes.abs_diff(value.to_string().len()) <= 4);
    }
}
