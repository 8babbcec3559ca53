//! One suite for both stores, and what is particular to each.

mod catalogue;
mod journal;
mod keys;
mod locks;
mod plans;
mod postgres;
mod records;
mod runs;
mod scan;
mod sqlite;

use std::{sync::Arc, time::Duration};

use tokio::sync::Mutex;
use weir::{
    model::{RunId, RunStatus, Time},
    store::{self, *},
};

use crate::support::database::Database;

const FORMAT: i16 = 7;
const TTL: Duration = Duration::from_secs(600);

/// A store with a lease, which numbers its batches.
#[derive(Clone)]
struct Node {
    store: Arc<dyn Store>,
    lease: LeaseId,
    last_batch: Arc<Mutex<i64>>,
}

impl Node {
    async fn open(database: &Database) -> Self {
        Self::join(store::open(database.url()).await.unwrap(), "first").await
    }

    async fn join(store: Arc<dyn Store>, host: &str) -> Self {
        let lease = store.join(&address(host), TTL).await.unwrap();
        Self { store, lease, last_batch: Arc::default() }
    }

    /// Callers to race each other: nodes of their own on Postgres, and tasks of one node on SQLite.
    async fn rivals(database: &Database) -> Vec<Self> {
        let mut nodes = vec![Self::open(database).await];
        for host in ["second", "third", "fourth"] {
            nodes.push(match database.is_postgres() {
                true => Self::join(store::open(database.url()).await.unwrap(), host).await,
                false => nodes[0].clone(),
            });
        }
        nodes
    }

    async fn try_commit(&self, writes: &[Write]) -> store::Result<Committed> {
        let mut last_batch = self.last_batch.lock().await;
        let committed = self
            .store
            .commit(&Batch { lease: self.lease, number: *last_batch + 1, format: FORMAT, writes })
            .await?;
        *last_batch += 1;
        Ok(committed)
    }

    async fn refused(&self, writes: &[Write]) -> Vec<RunId> {
        self.try_commit(writes).await.unwrap().refused
    }

    async fn commit(&self, writes: &[Write]) {
        assert_eq!(self.refused(writes).await, []);
    }

    async fn home(&self, run: RunId) -> Option<Home> {
        self.store.load(run).await.unwrap().map(|stored| stored.home)
    }

    /// A run's facts, in whatever pieces the store keeps them.
    async fn log(&self, run: RunId) -> Vec<u8> {
        let pieces = self.store.load(run).await.unwrap().unwrap().log;
        assert!(pieces.iter().all(|&(format, _)| format == FORMAT));
        pieces.into_iter().flat_map(|(_, facts)| facts).collect()
    }

    async fn claim(&self, run: RunId, reach: Reach) -> Claim {
        self.store.claim(self.lease, run, reach).await.unwrap()
    }

    async fn claim_due(&self, until: i64, components: &[&str], limit: usize) -> Vec<RunId> {
        let components: Vec<_> = components.iter().map(|&name| name.into()).collect();
        sorted(self.store.claim_due(self.lease, at(until), &components, limit).await.unwrap())
    }
}

/// Runs `call` for all the nodes at once.
async fn race<T, F>(nodes: &[Node], call: impl Fn(Node) -> F) -> Vec<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    nodes.iter().cloned().map(call).collect::<tokio::task::JoinSet<T>>().join_all().await
}

fn address(host: &str) -> NodeAddress {
    NodeAddress {
        host: host.into(),
        listen: "127.0.0.1:8470".into(),
        advertise: format!("http://{host}:8470"),
    }
}

fn at(micros: i64) -> Time {
    Time::from_micros(micros)
}

/// Fresh ids, in ascending order.
fn ids<const N: usize>() -> [RunId; N] {
    std::array::from_fn(|_| RunId::generate())
}

fn many_ids(count: usize) -> Vec<RunId> {
    (0..count).map(|_| RunId::generate()).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

const SETTLED: Residence = Residence::Settled { expires_at: None };

fn parked(wake_at: Option<i64>, needs: &[&str]) -> Residence {
    Residence::Parked { wake_at: wake_at.map(at), needs: needs.iter().map(|&name| name.into()).collect() }
}

fn row(residence: Residence) -> Row {
    let status =
        if matches!(residence, Residence::Settled { .. }) { RunStatus::Success } else { RunStatus::Running };
    Row { pipeline: "order".into(), key: None, status, summary: b"summary".to_vec(), residence }
}

/// One byte of facts, so that a run's nth write is at position n.
fn append(run: RunId, position: i64) -> Write {
    Write {
        run,
        position,
        facts: vec![position as u8],
        row: None,
        revision: None,
        keys: Keys::default(),
        ticket: None,
        swap: None,
    }
}

fn moved(run: RunId, position: i64, residence: Residence) -> Write {
    Write { row: Some(row(residence)), ..append(run, position) }
}

fn start(run: RunId) -> Write {
    moved(run, 0, Residence::Owned)
}

fn keyed(write: Write, idempotency: Option<&str>, business: Option<(&str, KeyUse)>) -> Write {
    let business = business.map(|(key, usage)| (key.into(), usage));
    Write { keys: Keys { idempotency: idempotency.map(Into::into), business }, ..write }
}

fn ticketed(write: Write, change: TicketChange) -> Write {
    Write { ticket: Some(change), ..write }
}

fn queue(lock: LockName, capacity: u32) -> TicketChange {
    TicketChange::Queue { lock, turn: 1, capacity }
}

#[tokio::test]
async fn an_unknown_kind_of_url_is_refused_without_being_repeated() {
    for url in ["mysql://weir:hunter2@localhost/weir", "weir.db", "sqlite://", ""] {
        let message = store::open(url).await.err().unwrap().to_string();
        assert!(message.contains("sqlite://PATH") && !message.contains("hunter2"), "{message}");
    }
}
