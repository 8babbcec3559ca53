//! Owns live runs: steps them, stores their facts in batches, and only then acts on their effects.
//!
//! All that is in memory belongs to a [`Node`], which lasts as long as one lease. On any doubt about
//! what the database holds, the node is closed whole, and the [`Runtime`] joins again with a new one.

mod access;
pub mod catalogue;
mod cell;
mod commit;
mod dispatch;
mod http_calls;
pub mod keys;
mod launch;
mod limits;
pub mod listing;
mod locks;
mod metrics;
mod node;
mod obituary;
mod peers;
mod records;
mod recovery;
pub mod schedules;
mod timers;
mod waiting;
mod workers;

use std::{sync::Arc, time::Duration};

use self::metrics::Metrics;
pub use access::Command;
use catalogue::Catalogue;
pub use launch::{Launch, Started};
pub use node::Node;
use parking_lot::RwLock;
pub use peers::{Question, Reply};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
pub use waiting::Goal;
pub use workers::{LenderLink, Listing, ToLender, WorkerSession};

use crate::{
    calls::Outbound,
    client::Credentials,
    model::{Code, Error, Result, settings::Settings},
    store::{NodeAddress, Revocation, Store, StoreError},
};

const REJOIN_DELAY: Duration = Duration::from_millis(250);

/// What outlasts a lease.
pub struct Shared {
    pub settings: Settings,
    pub store: Arc<dyn Store>,
    pub catalogue: Catalogue,
    metrics: Metrics,
    outbound: Outbound,
    peer_credentials: Credentials,
}

pub struct Runtime {
    pub shared: Arc<Shared>,
    current: Arc<RwLock<Arc<Node>>>,
    stopping: CancellationToken,
    supervisor: parking_lot::Mutex<Option<JoinHandle<()>>>,
}

impl Runtime {
    pub async fn start(settings: Settings, store: Arc<dyn Store>) -> Result<Self> {
        let invalid = |why: String| Code::InvalidRequest.because(why);
        crate::calls::raise_descriptor_limit();
        let outbound = Outbound::new(&settings).map_err(invalid)?;
        let catalogue = Catalogue::open(&settings, store.clone()).await?;
        let mut peer_credentials = Credentials::default();
        if let Some(path) = &settings.tls.ca_certificate {
            let unreadable = |error| invalid(format!("tls.ca_certificate {}: {error}", path.display()));
            peer_credentials = peer_credentials.trusting(std::fs::read(path).map_err(unreadable)?);
        }
        let shared = Arc::new(Shared {
            settings,
            store,
            catalogue,
            metrics: Metrics::new(),
            outbound,
            peer_credentials,
        });
        let current = Arc::new(RwLock::new(Node::join(shared.clone(), &address(&shared.settings)).await?));
        let stopping = CancellationToken::new();
        let supervisor = tokio::spawn(supervise(shared.clone(), current.clone(), stopping.clone()));
        Ok(Self { shared, current, stopping, supervisor: Some(supervisor).into() })
    }

    /// The node, unless it is between leases or stopping.
    pub fn node(&self) -> Result<Arc<Node>> {
        if self.stopping.is_cancelled() {
            return Err(Code::Unavailable.because("the server is stopping"));
        }
        self.owner()
    }

    /// The node for as long as it may own runs, which is until it has stopped.
    pub fn owner(&self) -> Result<Arc<Node>> {
        let node = self.current.read().clone();
        if node.is_closed() { Err(node::lost()) } else { Ok(node) }
    }

    /// Hands all runs over and gives up the lease.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        let supervisor = self.supervisor.lock().take();
        if let Some(supervisor) = supervisor {
            supervisor.await.ok();
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stopping.cancel();
    }
}

async fn supervise(shared: Arc<Shared>, current: Arc<RwLock<Arc<Node>>>, stopping: CancellationToken) {
    let address = address(&shared.settings);
    loop {
        let node = current.read().clone();
        if stopping.run_until_cancelled(node.closed()).await.is_none() {
            node.hand_over().await;
            if let Err(error) = shared.store.revoke(node.lease, Revocation::Now).await {
                tracing::warn!(%error, "the lease could not be given up, and will run out");
            }
            return;
        }
        // Joining revokes the lease that this address had, and so settles whatever was in doubt.
        let rejoin = async {
            loop {
                match Node::join(shared.clone(), &address).await {
                    Ok(node) => return node,
                    Err(error) => tracing::debug!(%error, "cannot join yet"),
                }
                tokio::time::sleep(REJOIN_DELAY).await;
            }
        };
        let Some(node) = stopping.run_until_cancelled(rejoin).await else { return };
        tracing::info!("joined the database again");
        *current.write() = node;
    }
}

fn address(settings: &Settings) -> NodeAddress {
    let host = gethostname::gethostname().display().to_string();
    NodeAddress { host, listen: settings.listen.to_string(), advertise: settings.advertised_url(), key: None }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Code::Unavailable.because(error.to_string())
    }
}
