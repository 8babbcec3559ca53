//! The offers that wait for one of a lender's slots, from all owners, in the order in which they came.

use std::collections::BTreeMap;

use super::protocol::{LinkId, Offer, Pool};
use crate::{model::AttemptId, runtime::core::HashMap};

/// Repeats have a lane of their own, since they may have to wait though a slot is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Repeats,
    Fresh,
}

type Position = (Lane, u64);

#[derive(Default)]
pub struct Offers {
    /// None is empty.
    queues: HashMap<Pool, BTreeMap<Position, (LinkId, Offer)>>,
    positions: HashMap<(LinkId, AttemptId), (Pool, Position)>,
    arrivals: u64,
}

impl Offers {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn has_backlog(&self, pool: &Pool) -> bool {
        !self.is_empty() && self.queues.contains_key(pool)
    }

    pub fn pools(&self) -> Vec<Pool> {
        self.queues.keys().cloned().collect()
    }

    /// An offer that is made again keeps its position.
    pub fn push(&mut self, link: LinkId, offer: Offer) {
        self.arrivals += 1;
        let position = (if offer.losses > 0 { Lane::Repeats } else { Lane::Fresh }, self.arrivals);
        let (pool, position) =
            self.positions.entry((link, offer.attempt)).or_insert_with(|| (offer.pool.clone(), position));
        self.queues.entry(pool.clone()).or_default().insert(*position, (link, offer));
    }

    pub fn first(&self, pool: &Pool, lane: Lane) -> Option<&(LinkId, Offer)> {
        self.queues.get(pool)?.range((lane, 0)..=(lane, u64::MAX)).next().map(|(_, first)| first)
    }

    pub fn remove(&mut self, link: LinkId, attempt: AttemptId) -> Option<Offer> {
        let (pool, position) = self.positions.remove(&(link, attempt))?;
        let queue = self.queues.get_mut(&pool)?;
        let removed = queue.remove(&position);
        if queue.is_empty() {
            self.queues.remove(&pool);
        }
        removed.map(|(_, offer)| offer)
    }

    pub fn remove_all(&mut self, link: LinkId) {
        self.positions.retain(|(from, _), _| *from != link);
        self.queues.retain(|_, queue| {
            queue.retain(|_, (from, _)| *from != link);
            !queue.is_empty()
        });
    }
}
