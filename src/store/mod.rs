//! Durable storage behind one narrow trait. It keeps bytes, and knows nothing of what runs mean.

mod changes;
mod columns;
mod pool;
mod postgres;
mod scan;
mod schema;
mod sqlite;
mod types;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
pub use types::*;

use crate::model::{Name, RunId, Time};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Opens the database that a `postgres://`, `postgresql://` or `sqlite://` URL names, and creates or
/// migrates its tables. No error repeats a URL, which may hold a password.
pub async fn open(url: &str) -> Result<Arc<dyn Store>> {
    if let Some(path) = sqlite_path(url) {
        Ok(Arc::new(sqlite::SqliteStore::open(&path).await?))
    } else if url.starts_with("postgres://") || url.starts_with("postgresql://") {
        Ok(Arc::new(postgres::PostgresStore::open(url).await?))
    } else {
        Err(StoreError::Open("the database must be postgres://USER@HOST/NAME or sqlite://PATH".to_owned()))
    }
}

/// A store that leaves no file, and ends with its last handle.
pub async fn in_memory() -> Result<Arc<dyn Store>> {
    Ok(Arc::new(sqlite::SqliteStore::in_memory().await?))
}

/// The file that a `sqlite://PATH` URL names.
pub fn sqlite_path(url: &str) -> Option<PathBuf> {
    url.strip_prefix("sqlite://").filter(|path| !path.is_empty()).map(PathBuf::from)
}

#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Takes a fresh lease for this node, after revoking any that its host and address still have.
    async fn join(&self, node: &NodeAddress, ttl: Duration) -> Result<LeaseId>;

    /// Extends a lease from now on the database's clock. `None` when it has been revoked.
    async fn renew(&self, lease: LeaseId, ttl: Duration) -> Result<Option<Pulse>>;

    /// Fences a lease, and then makes its runs unowned and due now. Safe to repeat, from any node.
    async fn revoke(&self, lease: LeaseId) -> Result<()>;

    /// Stores a batch atomically, leaving out each refused write whole. An error means that
    /// nobody knows whether it was stored. Only one call per lease is in flight at a time.
    ///
    /// A write is refused for its `revision`, for its keys, when the log already has facts at its
    /// `position`, or when it has a `row` for an existing run that the lease does not own. A new run's id
    /// is trusted to be fresh. A key is free only from the batch after the one that releases it, so a
    /// loser may find no holder.
    async fn commit(&self, batch: &Batch<'_>) -> Result<Committed>;

    /// A run's row and its whole log, from one snapshot.
    async fn load(&self, run: RunId) -> Result<Option<StoredRun>>;

    /// Makes this lease the owner of a run that has none, by compare-and-set. Like `claim_due`, it
    /// may have taken effect when it fails or is dropped.
    async fn claim(&self, lease: LeaseId, run: RunId, reach: Reach) -> Result<Claim>;

    /// Claims up to `limit` unowned runs that wake by `until`, or need one of `components`.
    async fn claim_due(
        &self,
        lease: LeaseId,
        until: Time,
        components: &[Name],
        limit: usize,
    ) -> Result<Vec<RunId>>;

    /// The run that holds a unique key.
    async fn key_holder(&self, key: UniqueKey<'_>) -> Result<Option<RunId>>;

    /// Up to `scan.limit` rows, newest first. It examines no more than a bounded multiple of that.
    async fn scan(&self, scan: &Scan) -> Result<Scanned>;

    /// Erases settled runs with their logs and keys, and says how many there were.
    async fn erase(&self, which: Erase<'_>) -> Result<usize>;

    /// Grants these locks to their oldest tickets while they have room, serialised per lock.
    /// Returns every ticket of theirs that is granted and not yet taken. Safe to repeat.
    async fn grant(&self, locks: &[LockName]) -> Result<Vec<Grant>>;

    /// The runs that hold a lock, oldest first.
    async fn lock_holders(&self, lock: &LockName) -> Result<Vec<RunId>>;

    /// Up to `limit` locks that have room for a waiting ticket, or a grant not yet taken.
    async fn stalled_locks(&self, limit: usize) -> Result<Vec<LockName>>;

    /// One record of a family, or all of them.
    async fn records(&self, family: &str, member: Option<&str>) -> Result<Vec<Record>>;

    /// The catalogue's revision, and every entry that changed after revision `after`, from one snapshot.
    async fn catalogue(&self, after: Revision) -> Result<(Revision, Vec<CatalogueEntry>)>;

    /// Changes one entry and raises the revision by one, if the revision is still `expected`.
    /// A `source` is added in the same transaction. False when the revision has moved on.
    async fn change_catalogue(
        &self,
        expected: Revision,
        entry: &CatalogueEntry,
        source: Option<&Source>,
    ) -> Result<bool>;

    async fn source(&self, pipeline: &str, version: u32) -> Result<Option<Source>>;
}
