//! What goes into a store and comes out of it.

use uuid::Uuid;

use crate::model::{Name, RunId, RunStatus, Time};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer in time")]
    Timeout,
    /// Nothing was sent.
    #[error("every connection to the database is busy")]
    Busy,
    #[error("this node's lease was revoked, or the database lost a batch that it had acknowledged")]
    Fenced,
    #[error("{0}")]
    Open(String),
}

/// A node's identity from one join to its revocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaseId(pub Uuid);

/// Counts the changes to the catalogue, from 0.
pub type Revision = i64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    pub host: String,
    /// The socket that the node has bound. With `host`, no two live nodes share it.
    pub listen: String,
    /// The URL that other nodes use.
    pub advertise: String,
}

/// What a lease renewal brings back, so that an idle node needs few statements.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pulse {
    pub revision: Revision,
    /// The other live nodes, with their URLs.
    pub peers: Vec<(LeaseId, String)>,
    /// Other leases that have run out. A revocation that is cut short changes nothing, so its lease ends up here.
    pub expired: Vec<LeaseId>,
}

pub struct Batch<'a> {
    pub lease: LeaseId,
    /// From 1 for each lease. A batch is stored only if the one before it is.
    pub number: i64,
    /// The format version of the writes' facts. The same in every batch of a lease.
    pub format: i16,
    /// At most one for each run.
    pub writes: &'a [Write],
}

/// All that one commit changes about one run.
#[derive(Clone, Debug)]
pub struct Write {
    pub run: RunId,
    /// How many bytes of log precede `facts`. Zero for a new run, which must have a `row` and a fresh id.
    pub position: i64,
    /// May be empty, when only the row changes.
    pub facts: Vec<u8>,
    pub row: Option<Row>,
    /// Refuse the write unless the catalogue is at this revision.
    pub revision: Option<Revision>,
    pub keys: Keys,
    /// The run's lock ticket from now on.
    pub ticket: Option<TicketChange>,
    /// Refuse the write unless this succeeds. A write with a swap has no `keys`, and may have nothing else at all.
    pub swap: Option<Swap>,
}

impl Write {
    /// One that changes nothing.
    pub fn empty(run: RunId) -> Self {
        let (facts, keys) = Default::default();
        Self { run, position: 0, facts, row: None, revision: None, keys, ticket: None, swap: None }
    }
}

/// A small value that nodes share.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Its name within its family, in at most 1 KiB.
    pub member: String,
    /// From 1.
    pub version: i64,
    pub body: Vec<u8>,
}

/// Stores a record if the one that it replaces has the version before, or if there is none.
#[derive(Clone, Debug, PartialEq)]
pub struct Swap {
    pub family: String,
    pub record: Record,
}

/// Unique keys. A write takes all that it asks for, or is refused.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// Asked for once, and held as long as the run exists.
    pub idempotency: Option<Vec<u8>>,
    pub business: Option<(Vec<u8>, KeyUse)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUse {
    Take,
    Release,
    /// The run starts and ends in this write: the key must be free, and stays free.
    Pass,
}

#[derive(Clone, Copy, Debug)]
pub enum UniqueKey<'a> {
    Idempotency(&'a [u8]),
    Business(&'a [u8]),
}

/// What lists and recovery know of a run without reading its log.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub pipeline: Name,
    /// Any text, `\0` included.
    pub key: Option<String>,
    pub status: RunStatus,
    pub summary: Vec<u8>,
    pub residence: Residence,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Residence {
    /// In the memory of the node that writes the row.
    Owned,
    /// With no owner, until `wake_at`, or one of `needs` is served, or somebody asks for it.
    Parked { wake_at: Option<Time>, needs: Vec<Name> },
    /// Nothing more will happen unless it is retried.
    Settled { expires_at: Option<Time> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Committed {
    pub revision: Revision,
    pub refused: Vec<RunId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredRun {
    pub home: Home,
    /// In order, each piece with its format version. A piece may hold the facts of several writes.
    pub log: Vec<(i16, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Owned(LeaseId),
    Parked,
    Settled,
}

/// Which runs a claim may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Unsettled,
    /// A settled run too, which becomes unsettled again.
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    /// It is this lease's, now or already.
    Won,
    /// With the owner's URL, unless its lease is gone.
    OwnedBy(LeaseId, Option<String>),
    Settled,
    Missing,
}

#[derive(Clone, Debug, Default)]
pub struct Scan {
    pub pipeline: Option<String>,
    pub key: Option<String>,
    pub status: Option<RunStatus>,
    pub unsettled_only: bool,
    /// Ids below this.
    pub before: Option<RunId>,
    /// Ids from this up.
    pub from: Option<RunId>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scanned {
    /// Each run's `summary`.
    pub rows: Vec<(RunId, Vec<u8>)>,
    /// The `before` that continues the scan, unless it reached the end.
    pub next: Option<RunId>,
}

#[derive(Clone, Copy, Debug)]
pub enum Erase<'a> {
    Runs(&'a [RunId]),
    Expired { now: Time, limit: usize },
}

/// A digest of a definition's name and a lock key.
pub type LockName = [u8; 16];

/// A run has at most one ticket. `turn` counts the tickets that it has had.
#[derive(Clone, Debug, PartialEq)]
pub enum TicketChange {
    /// Join the back of the queue, giving up any earlier ticket.
    Queue {
        lock: LockName,
        turn: u32,
        capacity: u32,
    },
    /// The run has stored that it holds the lock.
    Taken,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub run: RunId,
    pub turn: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CatalogueEntry {
    pub kind: String,
    pub name: String,
    /// `None` once it is deleted.
    pub body: Option<Vec<u8>>,
}

/// The text of one version of a definition. Never changed or deleted, since runs refer to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub pipeline: Name,
    pub version: u32,
    pub text: String,
    pub created_at: Time,
}
