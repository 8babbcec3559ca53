//! Between JSON and cel's values.

use std::{borrow::Cow, time::Duration};

use cel::{
    ExecutionError,
    common::{
        types::{
            CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelNull, CelOptional, CelString, CelTimestamp,
            CelUInt, Kind,
        },
        value::Val,
    },
};
use jiff::{SignedDuration, Timestamp};

use super::collection::Collection;
use crate::{
    expr::{
        budget::{self, Limit, VALUE_BYTES},
        number::{Number, NumberError},
        path::Place,
    },
    model::{Map, Value, duration::Span},
};

pub type Item<'v> = Box<dyn Val + 'v>;
pub type Result<T> = std::result::Result<T, ExecutionError>;

/// An error whose message is the whole cause.
pub fn error(cause: impl ToString) -> ExecutionError {
    ExecutionError::function_error("", cause)
}

impl From<Limit> for ExecutionError {
    /// The one kind of error that `||`, `&&` and `exists` do not absorb.
    fn from(_: Limit) -> Self {
        Self::Interrupted
    }
}

impl From<NumberError> for ExecutionError {
    fn from(cause: NumberError) -> Self {
        error(cause)
    }
}

/// What a value is, in a form to match on.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// As the time since the epoch.
    Timestamp(SignedDuration),
    Duration(SignedDuration),
    List,
    Map,
    Optional(Option<&'a dyn Val>),
}

impl<'a> Shape<'a> {
    pub fn of(value: &'a dyn Val) -> Self {
        let number = |whole: i128| Self::Number(Number::Whole(whole));
        match value.get_type().kind() {
            Kind::Boolean => value.downcast_ref::<CelBool>().map(|flag| Self::Bool(*flag.inner())),
            Kind::Int => value.downcast_ref::<CelInt>().map(|whole| number((*whole.inner()).into())),
            Kind::UInt => value.downcast_ref::<CelUInt>().map(|whole| number((*whole.inner()).into())),
            Kind::Double => {
                value.downcast_ref::<CelDouble>().map(|float| Self::Number(Number::Float(*float.inner())))
            }
            Kind::String => value.downcast_ref::<CelString>().map(|text| Self::Text(text.inner())),
            Kind::Bytes => value.downcast_ref::<CelBytes>().map(|bytes| Self::Bytes(bytes.inner())),
            Kind::Timestamp => value.downcast_ref::<CelTimestamp>().map(|time| {
                let time = time.inner();
                Self::Timestamp(SignedDuration::new(time.timestamp(), time.timestamp_subsec_nanos() as i32))
            }),
            Kind::Duration => value
                .downcast_ref::<CelDuration>()
                .map(|span| Self::Duration(SignedDuration::new(span.num_seconds(), span.subsec_nanos()))),
            Kind::List => Some(Self::List),
            Kind::Map => Some(Self::Map),
            _ => value.downcast_ref::<CelOptional>().map(|optional| Self::Optional(optional.inner())),
        }
        .unwrap_or(Self::Null)
    }

    /// The bytes that a copy takes, beyond those of any value. Lists and maps are shared, not copied.
    pub fn text_bytes(self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Optional(Some(inner)) => Shape::of(inner).text_bytes(),
            _ => 0,
        }
    }
}

/// A type's name as users write it.
pub fn type_name(value: &dyn Val) -> &str {
    short_type_name(value.get_type().name())
}

pub fn short_type_name(name: &str) -> &str {
    match name {
        "google.protobuf.Timestamp" => "timestamp",
        "google.protobuf.Duration" => "duration",
        "optional_type" => "optional",
        other => other,
    }
}

pub fn boolean(value: bool) -> Item<'static> {
    Box::new(CelBool::from(value))
}

pub fn text<'v>(text: impl Into<Cow<'v, str>>) -> Item<'v> {
    Box::new(CelString::from(text.into()))
}

pub fn number(number: Number) -> Item<'static> {
    match number {
        Number::Float(float) => Box::new(CelDouble::from(float)),
        Number::Whole(whole) => match i64::try_from(whole) {
            Ok(int) => Box::new(CelInt::from(int)),
            Err(_) => Box::new(CelUInt::from(whole as u64)),
        },
    }
}

/// Borrows: nothing is copied, and what a list or a map holds is converted only when it is read.
pub fn from_place(place: Place<'_>) -> Item<'_> {
    match place {
        Place::Made(value) => from_json(value),
        Place::Value(Value::String(string)) => text(string),
        Place::Value(scalar) if !scalar.is_array() && !scalar.is_object() => from_json(scalar.clone()),
        place => Box::new(Collection::view(place)),
    }
}

pub fn from_json(value: Value) -> Item<'static> {
    match value {
        Value::Bool(flag) => boolean(flag),
        Value::String(string) => text(string),
        Value::Array(items) => Box::new(Collection::list(items.into_iter().map(from_json).collect())),
        Value::Object(map) => Box::new(Collection::map(
            map.into_iter().map(|(key, value)| (key.clone(), (text(key), from_json(value)))).collect(),
        )),
        other => Number::of(&other).map_or_else(|| Box::new(CelNull) as Item, number),
    }
}

/// The items of a list, or the keys of a map.
pub fn members<'b, 'v>(value: &'b (dyn Val + 'v)) -> impl Iterator<Item = &'b (dyn Val + 'v)> {
    let mut members = value.as_iterable().map(|iterable| iterable.iter());
    std::iter::from_fn(move || members.as_mut()?.next())
}

pub fn member<'b, 'v>(map: &'b (dyn Val + 'v), key: &dyn Val) -> Option<cel::common::value::CowVal<'b, 'v>> {
    map.as_indexer()?.get(key).ok()
}

pub fn length(value: &dyn Val) -> usize {
    value.as_sizer().map_or(0, |sizer| sizer.size().into_inner() as usize)
}

/// The text under which a map holds this key. As in JSON, `1` and `"1"` are the same key.
pub fn key_text(key: &dyn Val) -> Result<Cow<'_, str>> {
    match Shape::of(key) {
        Shape::Text(text) => Ok(text.into()),
        Shape::Number(number) => Ok(number.to_string().into()),
        Shape::Bool(flag) => Ok(flag.to_string().into()),
        _ => Err(error(format!("a value of type {} cannot be a key or an index", type_name(key)))),
    }
}

/// Pays for all that `value` holds, counting what is shared as often as it appears.
pub fn weigh(value: &dyn Val, pay: fn(usize) -> std::result::Result<(), Limit>) -> Result<()> {
    if let Some(json) = viewed::<Value>(value) {
        return Ok(pay(budget::bytes_of(json))?);
    }
    if let Some(map) = viewed::<Map>(value) {
        return Ok(pay(budget::bytes_of_map(map))?);
    }
    pay(VALUE_BYTES)?;
    match Shape::of(value) {
        Shape::List => members(value).try_for_each(|item| weigh(item, pay)),
        Shape::Map => members(value).try_for_each(|key| {
            pay(Shape::of(key).text_bytes())?;
            member(value, key).map_or(Ok(()), |member| weigh(&*member, pay))
        }),
        Shape::Optional(Some(inner)) => weigh(inner, pay),
        scalar => Ok(pay(scalar.text_bytes())?),
    }
}

/// The JSON that `value` is a view of.
pub fn viewed<T: 'static>(value: &dyn Val) -> Option<&T> {
    value.as_any()?.downcast_ref()
}

pub fn to_json(value: &dyn Val) -> Result<Value> {
    weigh(value, budget::output)?;
    convert(value)
}

fn convert(value: &dyn Val) -> Result<Value> {
    Ok(match Shape::of(value) {
        Shape::Null | Shape::Optional(None) => Value::Null,
        Shape::Optional(Some(inner)) => convert(inner)?,
        Shape::Bool(flag) => flag.into(),
        Shape::Number(number) => number.to_json(),
        Shape::Text(text) => text.into(),
        Shape::Bytes(bytes) => str::from_utf8(bytes)
            .map_err(|_| error("the bytes are not text; use base64.encode() or hex.encode()"))?
            .into(),
        Shape::Timestamp(since_epoch) => instant(since_epoch)?.to_string().into(),
        Shape::Duration(span) => duration_text(span.is_negative(), span.unsigned_abs()).into(),
        Shape::List | Shape::Map => return convert_collection(value),
    })
}

fn convert_collection(value: &dyn Val) -> Result<Value> {
    if let Some(json) = viewed::<Value>(value) {
        return Ok(json.clone());
    }
    if let Some(map) = viewed::<Map>(value) {
        return Ok(map.clone().into());
    }
    if let Shape::List = Shape::of(value) {
        return members(value).map(convert).collect();
    }
    let entries = members(value).filter_map(|key| Some((key, member(value, key)?)));
    entries.map(|(key, member)| Ok((key_text(key)?.into_owned(), convert(&*member)?))).collect()
}

pub fn instant(since_epoch: SignedDuration) -> Result<Timestamp> {
    Timestamp::from_duration(since_epoch).map_err(|_| error("the time is out of range"))
}

fn duration_text(negative: bool, length: Duration) -> String {
    format!("{}{}", if negative { "-" } else { "" }, Span(length))
}
