//! Spares the log a row for each step of a busy run.
//!
//! A row and its index entry cost Postgres far more than the few bytes of a step. So such facts are only
//! *noted*, all together, in the row that their batch writes anyway. The node remembers them as the run's
//! *tail*, and *files* that in the log as one append: when the run's row next changes, which the runtime
//! sees to within a second, or sooner if the tail grows large. Noted facts are as durable as filed ones:
//! `weir_load` reads both, and `weir_revoke` files what a lease has left.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use crate::{
    model::RunId,
    store::{Batch, Keys, Residence, Result, StoreError, Write},
};

/// Past this, writing facts twice costs more than a row of their own.
const NOTED_BYTES: usize = 640;
/// So that a tail fits a page, together with the facts that it is filed with.
const TAIL_BYTES: usize = 4096;
/// A tail keeps every later batch from being trimmed. So in case its run has fallen silent, it is overdue
/// after this many batches, and so many overdue tails are filed that often.
const SWEEP_BATCHES: i64 = 1024;
const SWEPT_AT_ONCE: usize = 1024;

/// What one lease has noted and not yet filed.
#[derive(Default)]
pub struct Journal {
    last_batch: i64,
    /// Has each run whose row this lease wrote last, as its owner.
    tails: HashMap<RunId, Tail>,
}

#[derive(Default)]
struct Tail {
    /// Where the run's filed log ends.
    position: i64,
    facts: Vec<u8>,
    /// The batch that holds the first of `facts`.
    since: i64,
}

/// Where the facts of one batch go.
#[derive(Default)]
pub struct Routes<'a> {
    pub noted: Vec<&'a Write>,
    pub filed: Vec<Append<'a>>,
    /// Runs whose writes do not follow on from their tails.
    pub misplaced: Vec<RunId>,
}

pub struct Append<'a> {
    pub run: RunId,
    pub position: i64,
    pub facts: Cow<'a, [u8]>,
    /// Where the run lives afterwards, if its row changes.
    residence: Option<&'a Residence>,
}

impl Journal {
    /// The first batch that may hold facts which are not filed, and the last that is stored.
    pub fn span(&self) -> (i64, i64) {
        let unfiled = self.tails.values().filter(|tail| !tail.facts.is_empty());
        (unfiled.map(|tail| tail.since).min().unwrap_or(self.last_batch), self.last_batch)
    }

    pub fn route<'a>(&self, batch: &Batch<'a>) -> Result<Routes<'a>> {
        // The batch before may be stored though its call failed, and then the tails lack its notes.
        if batch.number != self.last_batch + 1 {
            return Err(StoreError::Fenced);
        }
        let mut routes = Routes::default();
        let is_overdue = |tail: &Tail| !tail.facts.is_empty() && tail.since + SWEEP_BATCHES < batch.number;
        for write in batch.writes {
            match self.tails.get(&write.run) {
                Some(tail) if tail.end() != write.position => routes.misplaced.push(write.run),
                Some(tail) if is_small_step(write) && tail.facts.len() < TAIL_BYTES && !is_overdue(tail) => {
                    routes.noted.push(write)
                }
                None if is_small_start(write) => routes.noted.push(write),
                tail => routes.filed.push(Append::of(write, tail)),
            }
        }
        if batch.number % SWEEP_BATCHES == 0 {
            let written: HashSet<_> = batch.writes.iter().map(|write| write.run).collect();
            let overdue = self.tails.iter().filter(|(run, tail)| is_overdue(tail) && !written.contains(run));
            routes.filed.extend(overdue.take(SWEPT_AT_ONCE).map(|(&run, tail)| Append {
                run,
                position: tail.position,
                facts: tail.facts.clone().into(),
                residence: None,
            }));
        }
        Ok(routes)
    }

    /// Takes in a batch that is stored. `refused` is sorted, and those runs keep the tails that they had.
    pub fn advance(&mut self, routes: &Routes<'_>, refused: &[RunId]) {
        self.last_batch += 1;
        let is_stored = |run| refused.binary_search(&run).is_err();
        for write in routes.noted.iter().filter(|write| is_stored(write.run)) {
            let tail = self.tails.entry(write.run).or_default();
            if tail.facts.is_empty() {
                (tail.since, tail.facts) = (self.last_batch, Vec::with_capacity(NOTED_BYTES / 2));
            }
            tail.facts.extend_from_slice(&write.facts);
        }
        for append in routes.filed.iter().filter(|append| is_stored(append.run)) {
            let was_owned = self.tails.remove(&append.run).is_some();
            if append.residence.map_or(was_owned, |residence| *residence == Residence::Owned) {
                let position = append.position + append.facts.len() as i64;
                self.tails.insert(append.run, Tail { position, ..Tail::default() });
            }
        }
    }
}

impl Tail {
    fn end(&self) -> i64 {
        self.position + self.facts.len() as i64
    }
}

impl<'a> Append<'a> {
    fn of(write: &'a Write, tail: Option<&Tail>) -> Self {
        let (position, facts) = match tail.filter(|tail| !tail.facts.is_empty()) {
            Some(tail) => (tail.position, [&tail.facts[..], &write.facts].concat().into()),
            None => (write.position, Cow::from(&write.facts)),
        };
        Self { run: write.run, position, facts, residence: write.row.as_ref().map(|row| &row.residence) }
    }
}

/// Facts are noted before anything is refused, so a step must depend on nothing.
fn is_small_step(write: &Write) -> bool {
    let is_unconditional = write.revision.is_none() && write.swap.is_none() && write.keys == Keys::default();
    is_small(write) && write.row.is_none() && is_unconditional
}

/// A start may be refused: then it has no row, and so nothing reads its note.
fn is_small_start(write: &Write) -> bool {
    let stays = write.row.as_ref().is_some_and(|row| row.residence == Residence::Owned);
    is_small(write) && write.position == 0 && stays
}

fn is_small(write: &Write) -> bool {
    (1..=NOTED_BYTES).contains(&write.facts.len())
}
