//! The ways in which a component does not succeed.

use std::{iter, time::Duration};

use crate::model::{Failure, Outcome, codes, duration::Span};

/// Ends an attempt as failed or blocked. `?` turns any error into a failure with the code `error`.
#[derive(Clone, Debug)]
pub struct Halt(Box<Outcome>);

impl Halt {
    /// Fails the attempt. The task's `retry` decides whether there is another.
    pub fn fail(code: impl Into<String>, message: impl Into<String>) -> Self {
        Failure::new(code, message).into()
    }

    /// Blocks the task until it is resumed.
    pub fn block(reason: impl Into<String>) -> Self {
        Self(Box::new(Outcome::blocked(Some(reason.into()))))
    }

    /// Forbids another attempt after this failure.
    pub fn no_retry(mut self) -> Self {
        self.0.retry = Some(false);
        self
    }

    /// Makes this failure stop the whole pipeline, with no retry.
    pub fn fatal(mut self) -> Self {
        self.0.fatal = true;
        self
    }

    /// Has the blocked task run again within this time, even if nobody resumes it.
    pub fn recheck(mut self, within: Duration) -> Self {
        self.0.recheck = Some(Span(within));
        self
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure.into()))
    }
}

impl<E: std::error::Error> From<E> for Halt {
    fn from(error: E) -> Self {
        let causes = iter::successors(error.source(), |&cause| cause.source());
        Self::fail(
            codes::ERROR,
            causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")),
        )
    }
}

impl From<Halt> for Outcome {
    fn from(halt: Halt) -> Self {
        *halt.0
    }
}
