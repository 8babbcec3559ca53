//! Erases the runs that are past their retention, and those of deleted workspaces.

use std::{sync::Arc, time::Duration};

use super::process::Process;
use crate::store::Erase;

const AT_ONCE: usize = 1000;
const PAUSE: Duration = Duration::from_secs(5);

pub async fn enforce(process: Arc<Process>) {
    loop {
        if !erase_some(&process).await {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Says whether there may be more.
pub async fn erase_some(process: &Process) -> bool {
    let erased = process.store.erase(Erase::Expired { now: process.clock.now(), limit: AT_ONCE }).await;
    erased
        .inspect_err(|error| tracing::warn!(%error, "runs past their retention could not be erased"))
        .is_ok_and(|erased| erased == AT_ONCE)
}
