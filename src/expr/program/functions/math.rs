//! Functions on numbers, beyond those of cel's library.

use std::cmp::Ordering;

use super::{Call, Function, collections::comparable, function, mismatch};
use crate::expr::{
    number::{Arithmetic, Number, NumberError},
    program::value::{self, Item, Result, Shape, error, members, type_name},
};

pub(super) const ALL: &[Function] = &[
    function("sum", 1..=1, sum),
    function("min", 1..=1, |call| extreme(&call, Ordering::Less)),
    function("max", 1..=1, |call| extreme(&call, Ordering::Greater)),
    function("math.least", 1..=1, |call| extreme(&call, Ordering::Less)),
    function("math.greatest", 1..=1, |call| extreme(&call, Ordering::Greater)),
    function("math.ceil", 1..=1, |call| to_whole(&call, f64::ceil)),
    function("math.floor", 1..=1, |call| to_whole(&call, f64::floor)),
    function("math.trunc", 1..=1, |call| to_whole(&call, f64::trunc)),
    function("math.round", 1..=2, round),
    function("math.pow", 2..=2, power),
];

fn sum<'v>(call: Call<'_, 'v>) -> Result<Item<'v>> {
    let total = members(call.list(0)?).try_fold(Number::Whole(0), |total, item| match Shape::of(item) {
        Shape::Number(number) => Ok(total.apply(Arithmetic::Add, number)?),
        _ => Err(mismatch(call.name, [type_name(item)].into_iter())),
    });
    total.map(value::number)
}

fn extreme<'v>(call: &Call<'_, 'v>, wanted: Ordering) -> Result<Item<'v>> {
    if let Shape::Number(only) = call.shape(0) {
        return Ok(value::number(only));
    }
    let mut items = members(call.list(0)?);
    let mut best = items.next().ok_or_else(|| error(format!("`{}` needs at least one value", call.name)))?;
    for item in items {
        if comparable(call.name, item, best)? == wanted {
            best = item;
        }
    }
    Ok(best.clone_as_boxed())
}

fn to_whole<'v>(call: &Call, round: fn(f64) -> f64) -> Result<Item<'v>> {
    Ok(value::number(match call.number(0)? {
        Number::Float(float) => {
            let rounded = Number::Float(round(float));
            rounded.as_whole().map_or(rounded, Number::Whole)
        }
        whole => whole,
    }))
}

/// Halves go away from zero.
fn round<'v>(call: Call<'_, 'v>) -> Result<Item<'v>> {
    if call.args.len() == 1 {
        return to_whole(&call, f64::round);
    }
    let places = call.whole(1)?;
    if !(0..=15).contains(&places) {
        return Err(error("`math.round` keeps 0 to 15 decimal places"));
    }
    // The point is moved in the text, so that 1.005 rounds as it reads and not as the float below it.
    let shift = |float: f64, places: i128| format!("{float}e{places}").parse::<f64>().map_err(error);
    Ok(value::number(match call.number(0)? {
        Number::Float(float) if float.fract() != 0.0 => {
            Number::Float(shift(shift(float, places)?.round(), -places)?)
        }
        whole => whole,
    }))
}

fn power<'v>(call: Call<'_, 'v>) -> Result<Item<'v>> {
    Ok(value::number(match (call.number(0)?, call.number(1)?) {
        (Number::Whole(base), Number::Whole(exponent)) if exponent >= 0 => {
            let power = u32::try_from(exponent).ok().and_then(|exponent| base.checked_pow(exponent));
            Number::whole(power.ok_or(NumberError::Overflow)?)?
        }
        (base, exponent) => Number::float(base.as_float()?.powf(exponent.as_float()?))?,
    }))
}
