//! Schedules and runners.
//!
//! Each series is driven by one node, which a hash over the live leases picks. Nothing rests on the
//! nodes agreeing: a tick's run is stored only together with the compare-and-set that advances its series.

mod calendar;
mod driver;
mod entry;
mod series;

use std::{sync::Arc, time::Duration};

use driver::Driver;
pub use entry::{Member, ScheduleEntry};
use foldhash::HashMap;
use series::{Rhythm, Series, Terms};
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Node, records::Versioned};
use crate::{
    engine::Run,
    model::{Code, Error, Name, Overlap, Result, RunId, Schedule, ScheduleSpec, SeriesView, Time},
    store::{CasWrite, LeaseId},
};

const RETRY: Duration = Duration::from_millis(250);
const NEXT_TIMES_SHOWN: usize = 5;

/// A schedule, ready to be driven.
pub struct Scheduled {
    pub name: Name,
    pub entry: ScheduleEntry,
    rhythm: Rhythm,
}

impl Scheduled {
    pub fn new(name: Name, entry: ScheduleEntry) -> Result<Self, String> {
        Ok(Self { name, rhythm: entry::rhythm(&entry.spec)?, entry })
    }

    pub fn check(spec: &ScheduleSpec) -> Result<(), String> {
        match entry::rhythm(spec)? {
            Rhythm::Cron { calendar, .. } if calendar.after(Time::now()).next().is_none() => {
                Err("the cron never fires".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn terms(&self, member: &Member) -> Option<Terms> {
        self.entry.terms(member, &self.rhythm)
    }

    /// Without its series.
    pub fn outline(&self) -> Schedule {
        let next = match &self.rhythm {
            Rhythm::Cron { calendar, .. } if !self.entry.paused => {
                calendar.after(Time::now()).take(NEXT_TIMES_SHOWN).collect()
            }
            _ => Vec::new(),
        };
        let ScheduleEntry { paused, created_at, .. } = self.entry;
        let (name, spec) = (self.name.clone(), self.entry.spec.clone());
        Schedule { name, spec, paused, created_at, next, skipped: None, tenants_error: None, series: None }
    }
}

fn family(schedule: &str) -> String {
    format!("schedule/{schedule}")
}

/// What the rows of a series' runs have in place of a business key, so that an index finds them.
pub fn series_key(schedule: &str, member: &Member) -> String {
    format!("\0{schedule}\0{}", String::from(member.clone()))
}

fn erased_as_none<T>(read: Result<T>) -> Result<Option<T>> {
    read.map(Some).or_else(|error| if error.code == Code::NotFound { Ok(None) } else { Err(error) })
}

type Drivers = HashMap<(Name, Member), AbortOnDropHandle<Option<()>>>;

impl Node {
    pub(super) async fn schedule_forever(self: Arc<Self>) {
        let (mut schedules, mut peers) =
            (self.shared.catalogue.schedule_changes(), self.peers.leases.subscribe());
        let mut drivers = Drivers::default();
        loop {
            schedules.mark_unchanged();
            let leases = peers.borrow_and_update().clone();
            if let Some(leases) = leases
                && let Err(error) = self.drive_share(&leases, &mut drivers).await
            {
                tracing::warn!(%error, "the schedules cannot be read");
                tokio::time::sleep(RETRY).await;
                continue;
            }
            tokio::select! {
                _ = schedules.changed() => {}
                _ = peers.changed() => {}
            }
        }
    }

    /// Drives exactly the series that fall to this node.
    async fn drive_share(self: &Arc<Self>, peers: &[LeaseId], drivers: &mut Drivers) -> Result<()> {
        let mut former = std::mem::take(drivers);
        for scheduled in self.shared.catalogue.schedules() {
            let falls_here = |member: &&Member| {
                let key = series_key(&scheduled.name, member);
                let weight = |lease: &LeaseId| xxh3_64_with_seed(key.as_bytes(), lease.0.as_u64_pair().1);
                peers.iter().all(|peer| weight(peer) <= weight(&self.lease))
            };
            let mut records = None;
            for member in scheduled.entry.members.keys().filter(falls_here) {
                let key = (scheduled.name.clone(), member.clone());
                let driver = match (former.remove(&key), &mut records) {
                    (Some(driver), _) => driver,
                    (None, records) => {
                        let records = match records {
                            Some(records) => records,
                            None => records.insert(self.series(&scheduled.name).await?),
                        };
                        let record = records.remove(member).unwrap_or_default();
                        let (node, driver) =
                            (self.clone(), Driver::new(self.clone(), key.0.clone(), key.1.clone(), record));
                        AbortOnDropHandle::new(
                            self.spawn(
                                async move { _ = node.leaving.run_until_cancelled(driver.run()).await },
                            ),
                        )
                    }
                };
                drivers.insert(key, driver);
            }
        }
        Ok(())
    }

    async fn series(&self, schedule: &str) -> Result<HashMap<Member, Versioned<Series>>> {
        Ok(self
            .records(&family(schedule), None)
            .await?
            .into_iter()
            .map(|(member, record)| (member.into(), record))
            .collect())
    }

    /// The change to its series that a retry of a schedule's run must be stored with, so that the retry and
    /// the next tick cannot both win. `None` for any other run, and where runs may overlap.
    pub(super) async fn rejoin_series(self: &Arc<Self>, id: RunId) -> Result<Option<CasWrite>> {
        let place = |run: &Run| {
            let (tick, input) = (run.origin().tick.as_ref()?, &run.origin().input);
            let member = tick.tenant.clone().map_or(Member::Only, Member::Tenant);
            let scheduled_at = input.get("scheduled_at")?.as_str()?.parse().ok()?;
            let may_overlap = |name: &Name| {
                self.shared
                    .catalogue
                    .schedule(name)
                    .is_none_or(|it| it.entry.spec.overlap == Some(Overlap::Allow))
            };
            Some((
                tick.schedule.clone().filter(|name| tick.exclusive || !may_overlap(name))?,
                String::from(member),
                scheduled_at,
            ))
        };
        let Some((schedule, member, scheduled_at)) = self.read(id, place).await? else { return Ok(None) };
        let record = self.record::<Series>(&family(&schedule), &member).await?;
        for other in record.value.open.iter().map(|open| open.id).filter(|&other| other != id) {
            if erased_as_none(self.read(other, |run| run.status().has_ended()).await)? == Some(false) {
                let detail = format!(
                    "the runs of {schedule} never overlap, and {other} is unfinished; pause the schedule to retry"
                );
                return Err(Error { run: Some(other), ..Code::NotRetryable.because(detail) });
            }
        }
        let mut series = record.value.clone();
        series.reopen(id, scheduled_at, Time::now());
        Ok(Some(record.swap_for(&family(&schedule), &member, &series)))
    }

    /// A schedule with each of its series.
    pub async fn describe_schedule(&self, scheduled: &Scheduled) -> Result<Schedule> {
        let (mut records, mut schedule, now) =
            (self.series(&scheduled.name).await?, scheduled.outline(), Time::now());
        let mut views = Vec::new();
        for member in scheduled.entry.members.keys() {
            let series = records.remove(member).unwrap_or_default().value;
            let error = series.error.as_ref().map(|(_, why)| why.clone());
            if *member == Member::Lister {
                schedule.tenants_error = error;
                continue;
            }
            views.push(SeriesView {
                tenant: member.tenant().map(str::to_owned),
                tick: series.tick,
                next_at: scheduled.terms(member).and_then(|terms| series.next_at(&terms, now)),
                skipped: series.skipped,
                last_run: series.last_run().cloned(),
                error,
            });
        }
        if schedule.spec.every.is_some() {
            schedule.next = views.iter().filter_map(|view| view.next_at).min().into_iter().collect();
        }
        Ok(Schedule {
            skipped: Some(views.iter().map(|view| view.skipped).sum()),
            series: Some(views),
            ..schedule
        })
    }
}
