//! The state of one shared limit, which nodes change by compare-and-set.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{AttemptId, LimitSpec, Time};

/// A rate is spread evenly, but may catch up by this much, so that a high one needs no write for each call.
const CATCH_UP: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// When the last call was due, in nanoseconds, since a high rate has less than a microsecond to spare.
    spent_until: i64,
    /// The attempts in flight, each with the lease of the node that let it go. Kept only under a `concurrency`.
    pub holders: Vec<(AttemptId, Uuid)>,
    /// The leases of the nodes that have tasks waiting, in the order of their turns.
    pub queue: VecDeque<Uuid>,
}

fn nanos(span: Duration) -> i64 {
    i64::try_from(span.as_nanos()).unwrap_or(i64::MAX / 4).min(i64::MAX / 4)
}

impl Ledger {
    pub fn holds(&self, attempt: AttemptId) -> bool {
        self.holders.iter().any(|(holder, _)| *holder == attempt)
    }

    pub fn has_room(&self, spec: &LimitSpec) -> bool {
        spec.concurrency.is_none_or(|most| self.holders.len() < most as usize)
    }

    /// How long until the rate allows another call.
    pub fn pause(&self, spec: &LimitSpec, now: Time) -> Duration {
        let due = spec.rate.map_or(0, |rate| self.spent_until.saturating_add(nanos(rate.interval())));
        Duration::from_nanos(u64::try_from(due - now.as_micros() * 1000).unwrap_or(0))
    }

    /// Lets one attempt go, if the limit allows. One that is repeated has its place already.
    pub fn admit(&mut self, spec: &LimitSpec, attempt: AttemptId, lease: Uuid, now: Time) -> bool {
        let repeated = self.holders.iter().position(|(holder, _)| *holder == attempt);
        if !self.pause(spec, now).is_zero() || (repeated.is_none() && !self.has_room(spec)) {
            return false;
        }
        if let Some(interval) = spec.rate.map(|rate| nanos(rate.interval())) {
            // After a lull the next call is a whole interval away, unless intervals are too short to keep.
            let slack = if interval < nanos(CATCH_UP) { nanos(CATCH_UP) } else { 0 };
            let (due, now) = (self.spent_until + interval, now.as_micros() * 1000);
            self.spent_until = if now - due <= nanos(CATCH_UP) { due } else { now - slack };
        }
        match repeated {
            Some(index) => self.holders[index].1 = lease,
            None => self.holders.extend(spec.concurrency.map(|_| (attempt, lease))),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RunId;

    fn attempt(frame: u32) -> AttemptId {
        AttemptId { run: RunId(Uuid::nil()), frame, attempt: 1 }
    }

    fn spec(text: &str) -> LimitSpec {
        serde_json::from_str(text).unwrap()
    }

    fn at(millis: i64) -> Time {
        Time::from_micros(1_800_000_000_000_000 + millis * 1000)
    }

    /// How many go in ten seconds, when the ledger is asked every `step` milliseconds.
    fn admitted(rate: &str, step: usize) -> u32 {
        let (spec, mut ledger, mut count) = (spec(&format!(r#"{{"rate": "{rate}"}}"#)), Ledger::default(), 0);
        for millis in (0..10_000).step_by(step) {
            while ledger.admit(&spec, attempt(count), Uuid::nil(), at(millis)) {
                count += 1;
            }
        }
        count
    }

    #[test]
    fn a_rate_is_reached_and_not_passed() {
        assert_eq!(admitted("10/s", 7), 100);
        assert_eq!(admitted("30/m", 7), 5);
        assert!((49_900..=50_130).contains(&admitted("5000/s", 10)));
    }

    #[test]
    fn a_raised_rate_holds_at_once() {
        let mut ledger = Ledger::default();
        assert!(ledger.admit(&spec(r#"{"rate": "1/h"}"#), attempt(0), Uuid::nil(), at(0)));
        assert_eq!(ledger.pause(&spec(r#"{"rate": "10/s"}"#), at(40)), Duration::from_millis(60));
    }

    #[test]
    fn a_repeat_keeps_its_place() {
        let (spec, mut ledger) = (spec(r#"{"concurrency": 2}"#), Ledger::default());
        let admitted = [0, 1, 2, 1].map(|frame| ledger.admit(&spec, attempt(frame), Uuid::nil(), at(0)));
        assert_eq!((admitted, ledger.holders.len()), ([true, true, false, true], 2));
    }
}
