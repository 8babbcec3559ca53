//! Several real servers on one Postgres.

mod pooler;
mod requests;
mod runners;
mod takeover;
mod workers;

use futures_util::future::join_all;

use crate::support::{database::Database, server::Server};

/// For tests that wait for a takeover. On a busy machine a live node may lose such a lease too, and answer 503.
pub const SHORT_LEASE: (&str, &str) = ("WEIR_CLUSTER_LEASE", "3s");
/// For tests that must pass without a takeover.
pub const LONG_LEASE: (&str, &str) = ("WEIR_CLUSTER_LEASE", "10m");
/// For tests in which no task may be given to a worker twice.
pub const LONG_GRACE: (&str, &str) = ("WEIR_WORKER_GRACE", "10m");
pub const SHORT_GRACE: (&str, &str) = ("WEIR_WORKER_GRACE", "1s");

/// Starts them all at once.
pub async fn nodes<const N: usize>(database: &Database, variables: &[(&str, &str)]) -> [Server; N] {
    let mut nodes = [(); N].map(|()| Server::spawn(database, variables));
    join_all(nodes.iter_mut().map(Server::ready)).await;
    nodes
}
