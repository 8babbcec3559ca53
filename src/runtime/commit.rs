//! Group commit: what changed in all runs goes to the store in one batch, at once when idle and
//! otherwise as soon as the last batch is back. Only then is anything released.

use std::{
    collections::{VecDeque, hash_map::Entry},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use foldhash::{HashMap, HashMapExt, HashSet};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{
    Node,
    cell::{Cell, Turn},
    node::lost,
    obituary::Obituary,
    workers::Acknowledgement,
};
use crate::{
    engine::{Effect, Milestone},
    model::{AttemptId, Name, Result, RunId, RunView},
    store::{Batch, KeyUse, LockName, Swap, Write},
};

const BATCH_ENTRIES: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;
/// Past this much waiting to be stored, new runs are refused.
const BACKLOG_BYTES: usize = 128 << 20;

/// Something to do once a run's facts so far are stored.
pub enum After {
    Effect(Effect),
    Receipt(oneshot::Sender<Verdict>),
    Show(oneshot::Sender<Option<Box<RunView>>>, Option<Box<RunView>>),
    Acknowledge(Acknowledgement),
    Grant(LockName),
    /// Give up a place under a shared limit.
    Release(Name, AttemptId),
    Count(Milestone),
    Log(Box<Obituary>),
    /// Take the run out of memory.
    Leave,
    /// Load the run again and fail it.
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stored,
    /// A unique key was taken, or the catalogue had changed. Nothing was stored.
    Refused,
}

/// The promise that what a turn saw is stored.
#[must_use]
pub struct Receipt(Option<oneshot::Receiver<Verdict>>);

impl Receipt {
    pub fn ready() -> Self {
        Self(None)
    }

    pub fn pending() -> (Self, After) {
        let (sender, receiver) = oneshot::channel();
        (Self(Some(receiver)), After::Receipt(sender))
    }

    pub async fn verdict(self) -> Result<Verdict> {
        match self.0 {
            Some(receiver) => receiver.await.map_err(|_| lost()),
            None => Ok(Verdict::Stored),
        }
    }
}

pub struct Pending {
    cell: Arc<Cell>,
    write: Option<Write>,
    after: Vec<After>,
}

impl Pending {
    pub fn new(cell: &Arc<Cell>, write: Option<Write>, after: Vec<After>) -> Self {
        cell.unreleased.fetch_add(1, Ordering::AcqRel);
        Self { cell: cell.clone(), write, after }
    }

    fn bytes(&self) -> usize {
        self.write.as_ref().map_or(0, |write| write.facts.len())
    }
}

#[derive(Default)]
pub struct CommitQueue {
    backlog: Mutex<Backlog>,
    filled: Notify,
}

#[derive(Default)]
struct Backlog {
    entries: VecDeque<Pending>,
    /// Changes of records, which belong to no run.
    swaps: Vec<(Swap, oneshot::Sender<Verdict>)>,
    bytes: usize,
    closed: bool,
}

impl CommitQueue {
    pub fn push(&self, pending: Pending) {
        let mut backlog = self.backlog.lock();
        if backlog.closed {
            return;
        }
        backlog.bytes += pending.bytes();
        backlog.entries.push_back(pending);
        if backlog.entries.len() == 1 {
            self.filled.notify_one();
        }
    }

    pub fn push_swap(&self, swap: Swap) -> Receipt {
        let (sender, receiver) = oneshot::channel();
        let mut backlog = self.backlog.lock();
        if !backlog.closed {
            backlog.swaps.push((swap, sender));
            self.filled.notify_one();
        }
        Receipt(Some(receiver))
    }

    pub fn has_room(&self) -> bool {
        self.backlog.lock().bytes < BACKLOG_BYTES
    }

    pub fn close(&self) {
        let dropped =
            std::mem::replace(&mut *self.backlog.lock(), Backlog { closed: true, ..Backlog::default() });
        drop(dropped);
    }

    /// Waits for something to commit. Fills `batch`, and gives the swaps.
    async fn take(&self, batch: &mut Vec<Pending>) -> Vec<(Swap, oneshot::Sender<Verdict>)> {
        loop {
            let swaps = {
                let (mut backlog, mut bytes) = (self.backlog.lock(), 0);
                while bytes < BATCH_BYTES
                    && batch.len() < BATCH_ENTRIES
                    && let Some(pending) = backlog.entries.pop_front()
                {
                    bytes += pending.bytes();
                    batch.push(pending);
                }
                backlog.bytes -= bytes;
                let swaps = backlog.swaps.len().min(BATCH_ENTRIES);
                backlog.swaps.drain(..swaps).collect::<Vec<_>>()
            };
            if !batch.is_empty() || !swaps.is_empty() {
                return swaps;
            }
            self.filled.notified().await;
        }
    }
}

impl Node {
    pub(super) async fn commit_forever(self: Arc<Self>) {
        let (mut batch, mut number) = (Vec::new(), 0);
        loop {
            let swaps = self.queue.take(&mut batch).await;
            let mut writes = gather(&mut batch);
            let mut swappers = Vec::new();
            for (swap, sender) in swaps {
                let id = RunId::generate();
                writes.push(Write { swap: Some(swap), ..Write::empty(id) });
                swappers.push((id, sender));
            }
            let mut refused = HashSet::default();
            if !writes.is_empty() {
                number += 1;
                match self.commit(number, &writes).await {
                    Ok(some) => refused = some,
                    Err(error) => return drop(self.doubt(error)),
                }
            }
            self.leased().await;
            for pending in batch.drain(..) {
                self.release(pending);
            }
            for (id, sender) in swappers {
                sender.send(if refused.contains(&id) { Verdict::Refused } else { Verdict::Stored }).ok();
            }
        }
    }

    /// Gives the ids of the writes that were refused, whose runs are then out of memory.
    async fn commit(self: &Arc<Self>, number: i64, writes: &[Write]) -> Result<HashSet<RunId>> {
        let (began, bytes) = (Instant::now(), writes.iter().map(|write| write.facts.len()).sum());
        let committed = self.shared.store.commit(&Batch { lease: self.lease, number, writes }).await?;
        self.shared.metrics.committed(writes.len(), bytes, began.elapsed());
        // Effects must go to the components as they are now, whichever node changed them.
        self.shared.catalogue.catch_up(committed.revision).await?;
        let refused: HashSet<_> = committed.refused.into_iter().collect();
        for write in writes.iter().filter(|write| refused.contains(&write.run)) {
            if let Some(cell) = self.cell(write.run) {
                cell.refused.store(true, Ordering::Release);
                self.evict(&cell);
            }
            if write.position > 0 {
                // It is still this node's, as it was before the write.
                self.adopt_soon(write.run, None);
            }
        }
        Ok(refused)
    }

    fn evict(&self, cell: &Arc<Cell>) {
        self.runs.remove_if(&cell.id, |_, current| Arc::ptr_eq(current, cell));
        self.memory.fetch_sub(cell.abandon(), Ordering::Relaxed);
    }

    fn release(self: &Arc<Self>, Pending { cell, after, .. }: Pending) {
        let verdict = if cell.refused.load(Ordering::Acquire) { Verdict::Refused } else { Verdict::Stored };
        cell.unreleased.fetch_sub(1, Ordering::AcqRel);
        for after in after {
            match (after, verdict) {
                (After::Receipt(sender), _) => _ = sender.send(verdict),
                (After::Acknowledge(acknowledgement), Verdict::Refused) => {
                    self.ask_to_resend(&acknowledgement)
                }
                (_, Verdict::Refused) => {}
                (After::Acknowledge(acknowledgement), _) => acknowledgement.send(),
                (After::Show(sender, view), _) => _ = sender.send(view),
                (After::Release(limit, attempt), _) => self.release_permit(limit, attempt),
                (After::Grant(lock), _) => self.dirty_locks.add(lock),
                (After::Count(milestone), _) => self.shared.metrics.reached(milestone),
                (After::Log(obituary), _) => obituary.log(),
                (After::Leave, _) => self.evict(&cell),
                (After::Fail, _) => self.fail_soon(cell.id),
                (After::Effect(Effect::Call(call)), _) => self.dispatch(&cell, call),
                (After::Effect(Effect::Cancel(attempt)), _) => self.cancel_call(attempt),
                (After::Effect(Effect::Recover { attempt, callee }), _) => {
                    self.recover_call(&cell, attempt, &callee)
                }
                (After::Effect(Effect::Continue), _) => {
                    let (node, cell) = (self.clone(), cell.clone());
                    self.spawn(async move { Turn::take(&node, &cell).map(|mut turn| turn.carry_on()) });
                }
            }
        }
    }
}

/// Takes the writes out of a batch, joining those of one run into one.
fn gather(batch: &mut [Pending]) -> Vec<Write> {
    let mut writes: Vec<Write> = Vec::with_capacity(batch.len());
    let mut positions = HashMap::with_capacity(batch.len());
    let valid = batch.iter_mut().filter(|pending| !pending.cell.refused.load(Ordering::Acquire));
    for write in valid.filter_map(|pending| pending.write.take()) {
        match positions.entry(write.run) {
            Entry::Occupied(position) => absorb(&mut writes[*position.get()], write),
            Entry::Vacant(position) => {
                position.insert(writes.len());
                writes.push(write);
            }
        }
    }
    writes
}

fn absorb(write: &mut Write, later: Write) {
    write.facts.extend(later.facts);
    write.row = later.row.or(write.row.take());
    write.ticket = later.ticket.or(write.ticket.take());
    write.swap = later.swap.or(write.swap.take());
    write.keys.business = match (write.keys.business.take(), later.keys.business) {
        (Some((key, KeyUse::Take)), Some((_, KeyUse::Release))) => Some((key, KeyUse::Pass)),
        (Some((_, KeyUse::Release)), Some((_, KeyUse::Take))) => None,
        (earlier, later) => later.or(earlier),
    };
}
