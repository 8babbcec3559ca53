//! The scalars that weir holds in its own form, and that cel's interpreter only passes along.

use std::any::Any;

use cel::common::{
    traits::Zeroer,
    types::{DOUBLE_TYPE, DURATION_TYPE, TIMESTAMP_TYPE, Type},
    value::Val,
};
use jiff::SignedDuration;

use crate::expr::{arithmetic::Operand, calendar::Instant};

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    /// A number with more digits than cel's double holds. It is never zero.
    Extended(Operand),
    Timestamp(Instant),
    Duration(SignedDuration),
}

impl Val for Scalar {
    fn get_type(&self) -> &Type {
        match self {
            Self::Extended(_) => &DOUBLE_TYPE,
            Self::Timestamp(_) => &TIMESTAMP_TYPE,
            Self::Duration(_) => &DURATION_TYPE,
        }
    }

    fn cel_type() -> &'static Type {
        &DOUBLE_TYPE
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(*self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Zeroer for Scalar {
    fn is_zero_value(&self) -> bool {
        match self {
            Self::Extended(_) => false,
            Self::Timestamp(instant) => *instant == Instant::EPOCH,
            Self::Duration(duration) => duration.is_zero(),
        }
    }
}
