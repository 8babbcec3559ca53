//! How minijinja is set up: strict, bounded, and writing values as JSON does.

use std::{error::Error as _, sync::LazyLock};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value, syntax::SyntaxConfig,
    value::ValueKind,
};

/// One unit pays for an instruction, or for 64 bytes of text or values.
const FUEL: u64 = 3_000_000;
const MAX_RECURSION: usize = 200;

pub fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the default delimiters are valid")
}

pub fn new() -> Environment<'static> {
    static SHARED: LazyLock<Environment> = LazyLock::new(|| {
        let mut environment = Environment::new();
        environment.set_syntax(syntax());
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(MAX_RECURSION);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_debug(false);
        environment.remove_global("debug");
        environment.set_formatter(|output, state, value| {
            let text = as_text(state, value)?;
            minijinja::escape_formatter(output, state, &text)
        });
        environment.set_unknown_method_callback(map_method);
        environment
    });
    SHARED.clone()
}

/// minijinja would write `True`, `None` and `19.0`.
fn as_text(state: &mut State, value: &Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::None | ValueKind::Bool | ValueKind::Seq | ValueKind::Map | ValueKind::Iterable => {
            let json = serde_json::to_string(value)
                .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
            state.consume_fuel(json.len() as u64 / 64)?;
            Ok(json.into())
        }
        ValueKind::Number if !value.is_integer() => {
            let float = f64::try_from(value.clone())?;
            Ok(if float.fract() == 0.0 && float.abs() < 1e16 { (float as i64).into() } else { value.clone() })
        }
        _ => Ok(value.clone()),
    }
}

/// The methods of Python's dictionaries that Jinja templates commonly call.
fn map_method(state: &mut State, map: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    let whole = std::slice::from_ref(map);
    match (map.kind(), method, args) {
        (ValueKind::Map, "items", []) => state.apply_filter("items", whole),
        (ValueKind::Map, "keys", []) => state.apply_filter("list", whole),
        (ValueKind::Map, "values", []) => {
            state.consume_fuel(map.len().unwrap_or(0) as u64)?;
            map.try_iter()?.map(|key| map.get_item(&key)).collect()
        }
        (ValueKind::Map, "get", [key, default @ ..]) if default.len() <= 1 => {
            let found = Some(map.get_item(key)?).filter(|value| !value.is_undefined());
            Ok(found.or(default.first().cloned()).unwrap_or(Value::from(())))
        }
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}

pub fn is_limit(error: &Error) -> bool {
    let detail = error.detail().unwrap_or_default();
    error.kind() == ErrorKind::OutOfFuel
        || ["recursion limit", "too large", "too many"].iter().any(|words| detail.contains(words))
        || error.source().and_then(|cause| cause.downcast_ref()).is_some_and(is_limit)
}
