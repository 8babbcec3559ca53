//! Drives one series: starts its ticks, notes the ends of its runs, and erases the old ones.

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::sleep;
use tracing::Instrument;

use super::{
    Member, RETRY, Scheduled, erased_as_none, family,
    series::{Series, Terms},
    series_key,
};
use crate::{
    engine::{Origin, Tick},
    model::{Code, Name, Result, RunId, RunStatus, RunView, Tenants, Time},
    runtime::{Launch, Node, Started, records::Versioned},
    store::{Erase, Scan},
};

/// The wall clock may jump, so no sleep is longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// How long a series may be without a node when it moves, with no `cron` time counted as missed.
const HANDOVER: Duration = Duration::from_millis(600);
const PRUNED_AT_ONCE: usize = 1000;

pub struct Driver {
    node: Arc<Node>,
    schedule: Name,
    member: Member,
    record: Versioned<Series>,
    watched_from: Time,
    /// The ends of its open runs: `None` for one that has been erased.
    ends: FuturesUnordered<BoxFuture<'static, (RunId, Result<Option<RunView>>)>>,
    watched: HashSet<RunId>,
    /// Its count of successes when old runs were last erased.
    pruned_at: u64,
}

impl Driver {
    pub fn new(node: Arc<Node>, schedule: Name, member: Member, record: Versioned<Series>) -> Self {
        let watched_from = Time::from_micros(Time::now().as_micros() - HANDOVER.as_micros() as i64);
        let (ends, watched) = Default::default();
        Self { node, schedule, member, record, watched_from, ends, watched, pruned_at: 0 }
    }

    pub async fn run(mut self) {
        let span = tracing::info_span!("series", schedule = %self.schedule, tenant = ?self.member.tenant());
        let mut changes = self.node.shared.catalogue.schedule_changes();
        let drive = async {
            loop {
                changes.mark_unchanged();
                let turn = async {
                    let pause = self.advance().await?;
                    tokio::select! {
                        biased;
                        Some((id, end)) = self.ends.next() => {
                            self.watched.remove(&id);
                            self.note_end(id, end?).await?;
                        }
                        () = sleep(pause.min(LONGEST_SLEEP)), if !pause.is_zero() => {}
                        _ = changes.changed(), if !pause.is_zero() => {}
                        () = std::future::ready(()), if pause.is_zero() => {}
                    }
                    Result::<()>::Ok(())
                };
                if let Err(error) = turn.await {
                    tracing::debug!(%error, "the series will try again");
                    sleep(RETRY).await;
                }
            }
        };
        drive.instrument(span).await
    }

    /// Does what is due, and says how long nothing more is.
    async fn advance(&mut self) -> Result<Duration> {
        let revision = self.node.shared.catalogue.revision();
        let scheduled = self.node.shared.catalogue.schedule(&self.schedule);
        let Some((scheduled, terms)) =
            scheduled.and_then(|it| it.terms(&self.member).map(|terms| (it, terms)))
        else {
            return Ok(LONGEST_SLEEP);
        };
        if self.watch_open_runs().await? {
            return Ok(Duration::ZERO);
        }
        let (now, mut series) = (Time::now(), self.record.value.clone());
        series.catch_up(&terms, self.watched_from, now);
        if let Some(due) = series.due(&terms).filter(|&due| due <= now) {
            self.start(revision, &scheduled, &terms, series, due).await?;
            // A series whose next tick is always due would never get to the end of this function.
            self.prune(scheduled.entry.keep(), Duration::ZERO).await?;
            return Ok(Duration::ZERO);
        }
        if series != self.record.value && !self.store(series).await? {
            return Ok(Duration::ZERO);
        }
        let pause = self.record.value.next_at(&terms, now).map_or(LONGEST_SLEEP, |at| at.since(now));
        self.prune(scheduled.entry.keep(), pause).await?;
        Ok(pause.saturating_sub(Time::now().since(now)))
    }

    /// Waits for the end of each open run. True when one that it took over had ended already, which must
    /// be known before a `cron` time is skipped for it.
    async fn watch_open_runs(&mut self) -> Result<bool> {
        let unwatched: Vec<_> =
            self.record.value.open.iter().map(|run| run.id).filter(|id| !self.watched.contains(id)).collect();
        for id in unwatched {
            match erased_as_none(
                self.node.read(id, |run| run.status().has_ended().then(|| run.view())).await,
            )? {
                Some(None) => self.watch(id),
                ended => return self.note_end(id, ended.flatten()).await.map(|()| true),
            }
        }
        Ok(false)
    }

    fn watch(&mut self, id: RunId) {
        let node = self.node.clone();
        self.watched.insert(id);
        self.ends.push(Box::pin(async move { (id, erased_as_none(node.ended(id).await)) }));
    }

    async fn start(
        &mut self,
        revision: i64,
        scheduled: &Scheduled,
        terms: &Terms,
        series: Series,
        due: Time,
    ) -> Result<()> {
        let (id, now, mut next) = (RunId::generate(), Time::now(), series.clone());
        let mut input = (*scheduled.entry.spec.input).clone();
        input.extend(self.member.tenant().map(|tenant| ("tenant".to_owned(), tenant.into())));
        input.extend(next.start(id, terms, due, now));
        let key = series_key(&self.schedule, &self.member);
        let tick = Tick {
            schedule: (self.member != Member::Lister).then(|| self.schedule.clone()),
            tenant: self.member.tenant().map(str::to_owned),
            exclusive: scheduled.entry.spec.every.is_some(),
            affinity: (xxhash_rust::xxh3::xxh3_64(key.as_bytes()) >> 1) + next.shifts,
            key,
        };
        let origin = Origin {
            input: input.into(),
            tick: Some(tick),
            by: format!("schedule {}", self.schedule).into(),
            ..Origin::default()
        };
        let swap =
            Some(self.record.swap_for(&family(&self.schedule), &String::from(self.member.clone()), &next));
        let started = async {
            let (_, program) =
                self.node.shared.catalogue.program(scheduled.entry.pipeline(&self.member), None).await?;
            self.node.start(Launch { id, revision, program, origin, first_event: None, swap }, None).await
        };
        match started.await {
            Ok(Started::Run(run)) => {
                self.record.advance(next);
                if run.summary.status.has_ended() {
                    return self.note_end(id, Some(*run)).await;
                }
                self.watch(id);
                Ok(())
            }
            Ok(Started::Refused) => self.reload().await,
            Err(error) if matches!(error.code, Code::Overloaded | Code::Unavailable) => Err(error),
            Err(error) => {
                tracing::warn!(%error, "a tick could not start");
                let mut series = series;
                series.refuse(error.detail, now);
                self.store(series).await.map(drop)
            }
        }
    }

    async fn note_end(&mut self, id: RunId, run: Option<RunView>) -> Result<()> {
        let mut series = self.record.value.clone();
        series.end(id, run.as_ref(), Time::now());
        if let Some(error) = run.as_ref().and_then(|run| run.summary.error.as_ref()) {
            tracing::warn!(run = %id, code = ?error.code, message = ?error.message, "a run of the series failed");
        }
        if let Some(run) =
            run.filter(|run| self.member == Member::Lister && run.summary.status == RunStatus::Success)
        {
            let listed = run.result.as_ref().and_then(|result| result.get("tenants"));
            match listed.ok_or("its result has no `tenants`".to_owned()).and_then(Tenants::list) {
                Ok(tenants) => self.node.shared.catalogue.set_tenants(&self.schedule, tenants).await?,
                Err(why) => {
                    tracing::warn!(run = %id, ?why, "the tenants stay as they were");
                    series.error = run.summary.finished_at.map(|at| (at, why));
                }
            }
        }
        if series != self.record.value {
            self.store(series).await?;
        }
        Ok(())
    }

    /// False when another node has changed the series first.
    async fn store(&mut self, series: Series) -> Result<bool> {
        let member = String::from(self.member.clone());
        let won = self.node.swap(&family(&self.schedule), &member, &mut self.record, series).await?;
        if !won {
            self.reload().await?;
        }
        Ok(won)
    }

    async fn reload(&mut self) -> Result<()> {
        // An end that was seen before may be that of a run that has been retried since.
        (self.ends, self.watched) = Default::default();
        self.record = self.node.record(&family(&self.schedule), &String::from(self.member.clone())).await?;
        Ok(())
    }

    /// Erases successful runs beyond the newest `keep`. A busy series does so a tenth of `keep` at a time.
    async fn prune(&mut self, keep: u32, pause: Duration) -> Result<()> {
        let series = &self.record.value;
        let excess = series.successes.saturating_sub(self.pruned_at.max(keep.into()));
        let is_resting = pause >= LONGEST_SLEEP && series.open.is_empty();
        if excess == 0 || (excess < u64::from(keep / 10) && !is_resting) {
            return Ok(());
        }
        let key = Some(series_key(&self.schedule, &self.member));
        let mut scan =
            Scan { key, status: Some(RunStatus::Success), limit: PRUNED_AT_ONCE, ..Scan::default() };
        let mut to_keep = keep as usize;
        loop {
            let scanned = self.node.shared.store.scan(&scan).await?;
            let old: Vec<_> = scanned.rows.iter().skip(to_keep).map(|(id, _)| *id).collect();
            to_keep = to_keep.saturating_sub(scanned.rows.len());
            if !old.is_empty() {
                self.node.shared.store.erase(Erase::Runs(&old)).await?;
            }
            scan.before = scanned.next;
            if scan.before.is_none() {
                self.pruned_at = self.record.value.successes;
                return Ok(());
            }
        }
    }
}
