//! What a schedule says: its times, its tenants, and the settings of each series.

mod calendar;
mod entry;

use std::time::Duration;

pub use calendar::Calendar;
pub use entry::{Member, ScheduleEntry};

use crate::model::{CatchUp, Name, Overlap, Schedule, ScheduleSpec, Time};

const NEXT_TIMES_SHOWN: usize = 5;

/// When a series' ticks are due.
#[derive(Clone, Debug)]
pub enum Recurrence {
    Every { pause: Duration, after_error: Duration },
    Cron { calendar: Box<Calendar>, overlap: Overlap, catch_up: CatchUp },
}

/// What the schedule says to one series right now.
#[derive(Clone, Debug)]
pub struct SeriesConfig {
    pub recurrence: Recurrence,
    pub paused: bool,
    /// When this series was last added to its schedule.
    pub joined_at: Time,
    /// No `cron` time before this fires: it was paused, or had other times.
    pub timed_from: Time,
    pub triggered_at: Option<Time>,
    pub switch_after: Duration,
}

/// A schedule, ready to be driven.
pub struct Scheduled {
    pub name: Name,
    pub entry: ScheduleEntry,
    recurrence: Recurrence,
}

impl Scheduled {
    pub fn new(name: Name, entry: ScheduleEntry) -> Result<Self, String> {
        Ok(Self { name, recurrence: entry::recurrence(&entry.spec)?, entry })
    }

    pub fn check(spec: &ScheduleSpec, now: Time) -> Result<(), String> {
        match entry::recurrence(spec)? {
            Recurrence::Cron { calendar, .. } if calendar.after(now).next().is_none() => {
                Err("the cron never fires".to_owned())
            }
            _ => Ok(()),
        }
    }

    pub fn config(&self, member: &Member) -> Option<SeriesConfig> {
        self.entry.config(member, &self.recurrence)
    }

    /// Without its series.
    pub fn outline(&self, now: Time) -> Schedule {
        let next = match &self.recurrence {
            Recurrence::Cron { calendar, .. } if !self.entry.paused => {
                calendar.after(now).take(NEXT_TIMES_SHOWN).collect()
            }
            _ => Vec::new(),
        };
        let ScheduleEntry { paused, created_at, .. } = self.entry;
        let (name, spec) = (self.name.clone(), self.entry.spec.clone());
        Schedule { name, spec, paused, created_at, next, skipped: None, tenants_error: None, series: None }
    }
}
