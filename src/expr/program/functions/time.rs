//! Functions on timestamps and durations, beyond those of cel's library.

use cel::common::value::CowVal;
use jiff::{Timestamp, fmt::strtime, tz::TimeZone};

use super::{Call, Function, function, library};
use crate::{
    expr::{
        budget,
        program::value::{Item, Result, Shape, error, instant, text},
    },
    model::{Time, duration, json::excerpt},
};

pub(super) const ALL: &[Function] = &[
    function("timestamp", 1..=1, read_timestamp),
    function("duration", 1..=1, read_duration),
    function("formatTime", 2..=3, format_time),
];

/// Has cel make one of its time values from text that it is known to read.
fn made_by_cel<'v>(name: &'static str, written: String) -> Result<Item<'v>> {
    library::forward(Call { name, args: vec![CowVal::Owned(text(written))] })
}

pub fn timestamp(time: Time) -> Result<Item<'static>> {
    made_by_cel("timestamp", time.to_string())
}

fn read_timestamp<'v>(call: Call<'_, 'v>) -> Result<Item<'v>> {
    let Shape::Text(written) = call.shape(0) else { return library::forward(call) };
    let time: Timestamp = written.trim().parse().map_err(|_| {
        error(format!("{:?} is not an RFC 3339 time such as 2027-01-31T15:04:05Z", excerpt(written)))
    })?;
    made_by_cel("timestamp", time.to_string())
}

/// Reads what a definition's durations may be, and negative ones.
fn read_duration<'v>(call: Call<'_, 'v>) -> Result<Item<'v>> {
    let Shape::Text(written) = call.shape(0) else { return library::forward(call) };
    let (sign, length) = written.strip_prefix('-').map_or(("", written), |length| ("-", length));
    let length = duration::parse(&excerpt(length)).map_err(error)?;
    made_by_cel("duration", format!("{sign}{}s{}ns", length.as_secs(), length.subsec_nanos()))
}

fn format_time<'v>(call: Call<'_, 'v>) -> Result<Item<'v>> {
    // The most that a byte of the format can become, through padding.
    const GROWTH: usize = 64;
    let Shape::Timestamp(since_epoch) = call.shape(0) else { return Err(call.mismatch()) };
    let zone = match call.args.len() {
        3 => {
            let name = call.text(2)?;
            TimeZone::get(name).map_err(|_| error(format!("unknown time zone {:?}", excerpt(name))))?
        }
        _ => TimeZone::UTC,
    };
    budget::work(call.text(1)?.len() * GROWTH)?;
    strtime::format(call.text(1)?, &instant(since_epoch)?.to_zoned_datetime(zone)).map(text).map_err(error)
}
