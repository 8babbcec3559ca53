//! Group commit: what changed in all runs goes to the store in one batch, at once when idle and
//! otherwise as soon as the last batch is back. Only then is anything released.

use std::{
    collections::{VecDeque, hash_map::Entry},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use foldhash::{HashMap, HashMapExt, HashSet};
use futures_util::future::join;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{
    Node,
    cell::{Cell, Turn},
    node::{lost, until_answered},
    obituary::Obituary,
    workers::Acknowledgement,
};
use crate::{
    engine::{Effect, FORMAT, Milestone},
    model::{AttemptId, Name, Result, RunId, RunView},
    store::{Batch, CasWrite, KeyUse, LockName, Write},
};

const BATCH_ENTRIES: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;
/// After about this many things, a release lets them leave, so that workers start while it goes on.
const RELEASED_AT_ONCE: usize = 128;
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
    write: Option<Box<Write>>,
    after: Vec<After>,
    /// Settled when its batch is back, since a later one may be refused before this is released.
    verdict: Verdict,
}

impl Pending {
    pub fn new(cell: &Arc<Cell>, write: Option<Box<Write>>, after: Vec<After>) -> Self {
        cell.unreleased.fetch_add(1, Ordering::AcqRel);
        Self { cell: cell.clone(), write, after, verdict: Verdict::Stored }
    }

    fn bytes(&self) -> usize {
        self.write.as_ref().map_or(0, |write| write.facts.len())
    }
}

/// A change of a record. It belongs to no run, so its write goes under an id of its own.
struct PendingSwap {
    id: RunId,
    write: Option<Write>,
    sender: oneshot::Sender<Verdict>,
}

#[derive(Default)]
pub struct CommitQueue {
    backlog: Mutex<Backlog>,
    filled: Notify,
}

#[derive(Default)]
struct Backlog {
    entries: VecDeque<Pending>,
    swaps: Vec<PendingSwap>,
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

    pub fn push_swap(&self, swap: CasWrite) -> Receipt {
        let (sender, receiver) = oneshot::channel();
        let mut backlog = self.backlog.lock();
        if !backlog.closed {
            let id = RunId::generate();
            backlog.swaps.push(PendingSwap {
                id,
                write: Some(Write { cas: Some(swap), ..Write::empty(id) }),
                sender,
            });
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

    /// As much as fits one batch.
    fn take(&self) -> Round {
        let mut backlog = self.backlog.lock();
        let (mut count, mut bytes) = (0, 0);
        while bytes < BATCH_BYTES && count < backlog.entries.len().min(BATCH_ENTRIES) {
            bytes += backlog.entries[count].bytes();
            count += 1;
        }
        backlog.bytes -= bytes;
        let swaps = backlog.swaps.len().min(BATCH_ENTRIES);
        Round {
            entries: backlog.entries.drain(..count).collect(),
            swaps: backlog.swaps.drain(..swaps).collect(),
            refused: HashSet::default(),
        }
    }
}

/// One batch, and all that waits for it.
#[derive(Default)]
struct Round {
    entries: Vec<Pending>,
    swaps: Vec<PendingSwap>,
    refused: HashSet<RunId>,
}

impl Round {
    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.swaps.is_empty()
    }
}

impl Node {
    /// While one batch is with the database, the one before it is released.
    pub(super) async fn commit_forever(self: Arc<Self>) {
        let (mut stored, mut number) = (Round::default(), 0);
        loop {
            let mut round = self.queue.take();
            if round.is_empty() && stored.is_empty() {
                self.queue.filled.notified().await;
                continue;
            }
            let (committed, ()) = join(self.commit(&mut round, &mut number), self.release(stored)).await;
            if let Err(error) = committed {
                return drop(self.doubt(error));
            }
            for pending in round.entries.iter_mut().filter(|it| it.cell.refused.load(Ordering::Acquire)) {
                pending.verdict = Verdict::Refused;
            }
            self.leased().await;
            stored = round;
        }
    }

    async fn commit(self: &Arc<Self>, round: &mut Round, number: &mut i64) -> Result<()> {
        let mut writes = gather(&mut round.entries);
        writes.extend(round.swaps.iter_mut().filter_map(|swap| swap.write.take()));
        if writes.is_empty() {
            return Ok(());
        }
        *number += 1;
        let (began, bytes) = (Instant::now(), writes.iter().map(|write| write.facts.len()).sum());
        let batch = Batch {
            lease: self.lease,
            number: *number,
            format: FORMAT,
            writes: &writes,
            released: &[],
            erased: &[],
        };
        let committed = self.shared.store.commit(&batch).await?;
        self.shared.metrics.committed(writes.len(), bytes, began.elapsed());
        // Effects must go to the components as they are now, whichever node changed them.
        until_answered(|| self.shared.catalogue.catch_up(committed.revision)).await?;

        round.refused.extend(committed.refused);
        if !round.refused.is_empty() {
            // Through the batch's own cells, since a node that has closed meanwhile finds none by id.
            for Pending { cell, .. } in round.entries.iter().filter(|it| round.refused.contains(&it.cell.id))
            {
                cell.refused.store(true, Ordering::Release);
                self.evict(cell);
            }
            for write in
                writes.iter().filter(|write| write.position > 0 && round.refused.contains(&write.run))
            {
                // It is still this node's, as it was before the write.
                self.adopt_soon(write.run, None);
            }
        }
        Ok(())
    }

    fn evict(&self, cell: &Arc<Cell>) {
        self.runs.remove_if(&cell.id, |_, current| Arc::ptr_eq(current, cell));
        self.memory.fetch_sub(cell.abandon(), Ordering::Relaxed);
    }

    async fn release(self: &Arc<Self>, Round { entries, swaps, refused }: Round) {
        let mut released = 0;
        for pending in entries {
            if released >= RELEASED_AT_ONCE {
                tokio::task::yield_now().await;
                released = 0;
            }
            released += pending.after.len();
            self.release_one(pending);
        }
        for PendingSwap { id, sender, .. } in swaps {
            sender.send(if refused.contains(&id) { Verdict::Refused } else { Verdict::Stored }).ok();
        }
    }

    fn release_one(self: &Arc<Self>, Pending { cell, after, verdict, .. }: Pending) {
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
                (After::Effect(Effect::Recover(crate::engine::Recovered { attempt, callee, .. })), _) => {
                    self.recover_call(&cell, attempt, &callee)
                }
                (After::Effect(Effect::Continue(_)), _) => {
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
            Entry::Occupied(position) => absorb(&mut writes[*position.get()], *write),
            Entry::Vacant(position) => {
                position.insert(writes.len());
                writes.push(*write);
            }
        }
    }
    writes
}

fn absorb(write: &mut Write, later: Write) {
    write.facts.extend(later.facts);
    write.row = later.row.or(write.row.take());
    write.ticket = later.ticket.or(write.ticket.take());
    write.cas = later.cas.or(write.cas.take());
    write.keys.business = match (write.keys.business.take(), later.keys.business) {
        (Some((key, KeyUse::Take)), Some((_, KeyUse::Release))) => Some((key, KeyUse::Pass)),
        (Some((_, KeyUse::Release)), Some((_, KeyUse::Take))) => None,
        (Some((key, KeyUse::Release)), Some((_, KeyUse::Pass))) => Some((key, KeyUse::Release)),
        (earlier, later) => later.or(earlier),
    };
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use crate::{
        engine::{Origin, RequestKey},
        model::{RunId, settings::Settings},
        runtime::{Launch, Runtime, Started},
        store,
    };

    #[tokio::test]
    async fn a_refused_start_is_never_acknowledged_though_its_node_has_forgotten_it() {
        let settings = Settings { secret_key: Some("00".repeat(32).into()), ..Settings::default() };
        let runtime = Runtime::start(settings, store::in_memory().await.unwrap()).await.unwrap();
        let (node, catalogue) = (runtime.node().unwrap(), &runtime.shared.catalogue);
        catalogue.publish("{name: p, pipeline: [{task: a, name: Set}]}".to_owned(), false).await.unwrap();
        let (revision, program) = catalogue.program("p", None).await.unwrap();
        let start = || {
            let request = Some(RequestKey { key: "once".to_owned(), digest: String::new() });
            let (id, origin) = (RunId::generate(), Origin { request, ..Origin::default() });
            node.start(
                Launch { id, revision, swap: None, program: program.clone(), origin, first_event: None },
                None,
            )
        };
        assert!(matches!(start().await, Ok(Started::Run(_))));

        let mut repeat = pin!(start());
        assert!(repeat.as_mut().now_or_never().is_none());
        // As closing does, while the batch is on its way.
        node.runs.clear();
        assert!(matches!(repeat.await, Ok(Started::Refused)));
    }
}
