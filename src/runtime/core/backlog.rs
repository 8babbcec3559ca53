//! Which of the runs that wait for a slot or a permit stay in memory. The others are parked, and cost only rows.
//!
//! Waiting calls are grouped into queues, and each queue has a *window* with a bounded number of *seats*. A run
//! whose calls all wait stays in memory if it gets a seat. Otherwise it is parked, as are its tenant's later ones,
//! which keeps their order. A *refill* brings the oldest parked runs of each tenant back, into seats of their own,
//! before the window runs dry. So the scheduler always has the front of every queue, and picks among those.

use std::{mem, sync::Arc};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::HashMap;
use crate::{
    model::{Name, Priority, RunId, Time, WorkspaceId},
    store::Claimed,
};

/// Past this many, a window forgets where the parked runs of a tenant without a seat begin.
const MOST_TENANTS: usize = 8192;

/// Calls that wait for the same thing, and differ only in tenant and age. It is stored with each parked run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueueId {
    pub workspace: WorkspaceId,
    pub priority: Priority,
    pub pipeline: Name,
    /// The published pipelines that the calls are nested in.
    pub within: Vec<Name>,
    pub component: Name,
    /// A hash of the origin that a built-in calls, since each origin has slots of its own.
    pub origin: u8,
    pub limit: Option<Name>,
}

impl QueueId {
    pub fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("a Vec takes every write")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        rmp_serde::from_slice(bytes).ok()
    }
}

/// A run's oldest call in one queue.
#[derive(Clone, Debug)]
pub struct Need {
    pub queue: Arc<QueueId>,
    pub tenant: i64,
    pub since: Time,
    /// It is in the scheduler's queue. Otherwise nothing serves it, or it is on hold.
    pub is_routable: bool,
}

/// How much of the memory budget is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    /// Under a quarter.
    Low,
    /// Under three quarters.
    Moderate,
    High,
    Exhausted,
}

pub struct Sizes {
    /// Seats for runs that have not been parked: for one tenant, and in all.
    per_tenant: usize,
    fresh: usize,
    /// Seats for runs that were brought back.
    refilled: usize,
    /// The most runs, and so tenants, in one refill.
    pub batch: usize,
}

impl Pressure {
    pub fn of(used: usize, budget: usize) -> Self {
        match used {
            _ if used < budget / 4 => Self::Low,
            _ if used < budget / 4 * 3 => Self::Moderate,
            _ if used < budget => Self::High,
            _ => Self::Exhausted,
        }
    }

    pub fn sizes(self) -> Sizes {
        match self {
            Self::Low => Sizes { per_tenant: 1024, fresh: 4096, refilled: 4096, batch: 256 },
            Self::Moderate => Sizes { per_tenant: 16, fresh: 128, refilled: 256, batch: 32 },
            Self::High | Self::Exhausted => Sizes { per_tenant: 1, fresh: 2, refilled: 8, batch: 2 },
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    windows: HashMap<Arc<QueueId>, Window>,
    seats: HashMap<RunId, SmallVec<[Seat; 1]>>,
    /// A window has begun to want a refill.
    has_news: bool,
}

struct Seat {
    queue: Arc<QueueId>,
    tenant: i64,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Fresh,
    Refilled,
}

#[derive(Default)]
struct Window {
    /// By [`Kind`].
    seats: [usize; 2],
    tenants: HashMap<i64, Tenant>,
    has_parked: bool,
    wants_refill: bool,
    /// The next refill goes through the tenants from this one on.
    cursor: Option<i64>,
}

#[derive(Default)]
struct Tenant {
    /// By [`Kind`].
    seats: [usize; 2],
    /// It is refilled when no more of its refilled seats than this are left.
    low_water: usize,
    /// Calls of it that began to wait after this are parked.
    parked_after: Option<Time>,
}

impl Tenant {
    fn runs_low(&self) -> bool {
        self.seats[Kind::Refilled as usize] <= self.low_water
    }
}

/// What one refill claims: up to `each` runs of each tenant.
pub struct Refill {
    pub tenants: Vec<i64>,
    pub each: usize,
}

impl Backlog {
    /// Gives a run with no call out the seats that it may have. False when it has none, and is to be parked.
    pub fn seat(&mut self, run: RunId, needs: &[Need], pressure: Pressure) -> bool {
        let mut seats = self.seats.remove(&run).unwrap_or_default();
        for seat in mem::take(&mut seats) {
            if needs.iter().any(|need| need.queue == seat.queue) { seats.push(seat) } else { self.free(seat) }
        }
        for need in needs.iter().filter(|need| need.is_routable) {
            if seats.iter().all(|seat| seat.queue != need.queue) && self.has_seat_for(need, pressure.sizes())
            {
                seats.push(self.occupy(&need.queue, need.tenant, Kind::Fresh));
            }
        }
        let is_seated = !seats.is_empty();
        self.seats.extend(is_seated.then_some((run, seats)));
        is_seated
    }

    fn has_seat_for(&self, need: &Need, sizes: Sizes) -> bool {
        let Some(window) = self.windows.get(&need.queue) else { return true };
        let has_own = |tenant: &Tenant| {
            tenant.seats[Kind::Fresh as usize] < sizes.per_tenant
                && tenant.parked_after.is_none_or(|after| need.since < after)
        };
        window.seats[Kind::Fresh as usize] < sizes.fresh
            && window.tenants.get(&need.tenant).is_none_or(has_own)
    }

    fn occupy(&mut self, queue: &Arc<QueueId>, tenant: i64, kind: Kind) -> Seat {
        let window = self.windows.entry(queue.clone()).or_default();
        window.seats[kind as usize] += 1;
        window.tenants.entry(tenant).or_default().seats[kind as usize] += 1;
        Seat { queue: queue.clone(), tenant, kind }
    }

    /// Frees the seats of a run that has a call out, or leaves memory.
    pub fn unseat(&mut self, run: RunId) {
        self.seats.remove(&run).into_iter().flatten().for_each(|seat| self.free(seat));
    }

    fn free(&mut self, Seat { queue, tenant: id, kind }: Seat) {
        let Some(window) = self.windows.get_mut(&queue) else { return };
        let is_crowded = window.tenants.len() > MOST_TENANTS;
        let Some(tenant) = window.tenants.get_mut(&id) else { return };
        window.seats[kind as usize] -= 1;
        tenant.seats[kind as usize] -= 1;
        if window.has_parked && kind == Kind::Refilled && tenant.runs_low() {
            self.has_news |= !mem::replace(&mut window.wants_refill, true);
        }
        if tenant.seats == [0; 2] && (tenant.parked_after.is_none() || is_crowded) {
            window.tenants.remove(&id);
        }
        if window.tenants.is_empty() && !window.has_parked {
            self.windows.remove(&queue);
        }
    }

    /// Takes in that a run is stored as parked.
    pub fn parked(&mut self, needs: &[Need]) {
        for need in needs {
            let window = self.windows.entry(need.queue.clone()).or_default();
            window.has_parked = true;
            if window.tenants.len() < MOST_TENANTS || window.tenants.contains_key(&need.tenant) {
                let after = &mut window.tenants.entry(need.tenant).or_default().parked_after;
                *after = Some(after.map_or(need.since, |after| after.min(need.since)));
            }
            if need.is_routable && window.tenants.get(&need.tenant).is_none_or(Tenant::runs_low) {
                self.has_news |= !mem::replace(&mut window.wants_refill, true);
            }
        }
    }

    /// Takes in which queues have parked runs, from whichever node.
    pub fn set_queues(&mut self, queues: impl Iterator<Item = QueueId>) {
        self.windows.values_mut().for_each(|window| window.has_parked = false);
        for queue in queues {
            let window = self.windows.entry(queue.into()).or_default();
            (window.has_parked, window.wants_refill) = (true, true);
        }
        self.windows.retain(|_, window| {
            if !window.has_parked {
                window.tenants.retain(|_, tenant| {
                    tenant.parked_after = None;
                    tenant.seats != [0; 2]
                });
            }
            window.has_parked || !window.tenants.is_empty()
        });
    }

    pub fn take_news(&mut self) -> bool {
        mem::take(&mut self.has_news)
    }

    /// The queues to refill now, the most urgent first, each with the tenant to begin at.
    pub fn take_wanted(&mut self, pressure: Pressure) -> Vec<(Arc<QueueId>, i64)> {
        let Sizes { refilled, batch, .. } = pressure.sizes();
        let mut wanted = Vec::new();
        for (queue, window) in &mut self.windows {
            let has_room =
                pressure < Pressure::Exhausted && window.seats[Kind::Refilled as usize] + batch <= refilled;
            if mem::take(&mut window.wants_refill) && window.has_parked && has_room {
                wanted.push((queue.clone(), window.cursor.unwrap_or(i64::MIN)));
            }
        }
        wanted.sort_by_key(|(queue, _)| queue.priority);
        wanted
    }

    /// Picks whom to refill, among the next `batch` tenants that have parked runs, or all of them if they are fewer.
    pub fn plan(&mut self, queue: &Arc<QueueId>, mut tenants: Vec<i64>, batch: usize) -> Refill {
        let (window, each) = (self.windows.entry(queue.clone()).or_default(), batch / tenants.len().max(1));
        window.cursor = tenants.last().and_then(|last| last.checked_add(1));
        tenants.retain(|id| window.tenants.get(id).is_none_or(Tenant::runs_low));
        Refill { tenants, each: each.max(1) }
    }

    /// Seats the runs that a refill has claimed, which are about to be loaded.
    pub fn refilled(&mut self, queue: &Arc<QueueId>, Refill { tenants, each }: &Refill, claimed: &[Claimed]) {
        for &Claimed { run, tenant, .. } in claimed {
            let seat = self.occupy(queue, tenant, Kind::Refilled);
            self.seats.entry(run).or_default().push(seat);
        }
        let Some(window) = self.windows.get_mut(queue) else { return };
        for id in tenants {
            let Some(tenant) = window.tenants.get_mut(id) else { continue };
            let its = || claimed.iter().filter(|it| it.tenant == *id).map(|it| it.since);
            (tenant.low_water, tenant.parked_after) =
                (each / 2, its().max().filter(|_| its().count() >= *each));
        }
        // More tenants may come after these.
        window.wants_refill |= !claimed.is_empty();
        self.has_news |= window.wants_refill;
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    fn run(number: i64) -> RunId {
        RunId(Uuid::from_u128(number as u128))
    }

    fn need(tenant: i64, since: i64) -> [Need; 1] {
        [Need { queue: Arc::default(), tenant, since: Time::from_micros(since), is_routable: true }]
    }

    /// Says whether the run stays in memory.
    fn arrive(backlog: &mut Backlog, tenant: i64, number: i64) -> bool {
        let is_seated = backlog.seat(run(number), &need(tenant, number), Pressure::Moderate);
        if !is_seated {
            backlog.parked(&need(tenant, number));
        }
        is_seated
    }

    #[test]
    fn a_large_tenant_leaves_seats_for_others_and_keeps_its_order() {
        let mut backlog = Backlog::default();
        assert_eq!((0..1000).filter(|&number| arrive(&mut backlog, 1, number)).count(), 16);
        assert!(arrive(&mut backlog, 2, 1000));
        backlog.unseat(run(0));
        assert!(!arrive(&mut backlog, 1, 1001));
    }

    #[test]
    fn a_tenant_is_refilled_when_half_of_its_last_refill_has_gone() {
        let (mut backlog, queue) = (Backlog::default(), Arc::<QueueId>::default());
        backlog.set_queues([QueueId::default()].into_iter());
        let refill = backlog.plan(&queue, vec![1, 2], 8);
        let claimed =
            [0, 1, 2, 3].map(|it| Claimed { run: run(it), tenant: 1, since: Time::from_micros(it) });
        backlog.refilled(&queue, &refill, &claimed);
        assert_eq!((refill.each, backlog.take_wanted(Pressure::Low).len()), (4, 1));
        assert_eq!(backlog.plan(&queue, vec![1, 2], 8).tenants, [2]);

        backlog.unseat(run(0));
        assert_eq!(backlog.take_wanted(Pressure::Low).len(), 0);
        backlog.unseat(run(1));
        assert_eq!(backlog.take_wanted(Pressure::Low).len(), 1);
        assert_eq!(backlog.plan(&queue, vec![1, 2], 8).tenants, [1, 2]);
    }

    #[test]
    fn nothing_is_left_of_a_queue_that_has_drained() {
        let mut backlog = Backlog::default();
        (0..100).for_each(|number| _ = arrive(&mut backlog, number % 3, number));
        (0..100).for_each(|number| backlog.unseat(run(number)));
        backlog.set_queues(std::iter::empty());
        assert!(backlog.windows.is_empty() && backlog.seats.is_empty());
    }
}
