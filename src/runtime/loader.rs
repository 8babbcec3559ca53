//! Rebuilds a run from what the store has of it.

use std::sync::Arc;

use super::process::Process;
use crate::{
    engine::{self, Log, LogError, Packer, Run},
    model::{Code, Error, Result, RunId},
    platform::catch_panic,
    store::Location,
};

/// A shorter log than this is read on the reactor.
const SMALL_LOG_BYTES: usize = 32 << 10;

pub struct Loaded {
    pub location: Location,
    pub run: Run,
    /// Where its stored log ends.
    pub position: usize,
}

pub fn no_such_run(id: RunId) -> Error {
    Code::NotFound.because(format!("there is no run {id}"))
}

/// An `internal` error means that the run is damaged, or that a newer weir wrote it.
pub async fn load(process: &Process, id: RunId) -> Result<Loaded> {
    let damaged = |cause: &dyn ToString| {
        Code::Internal.because(format!(
            "the run {id} cannot be loaded: {}. An admin can erase it with DELETE /runs/{id}?force=true",
            cause.to_string()
        ))
    };
    let stored = process.store.load(id).await?.ok_or_else(|| no_such_run(id))?;
    let position = stored.log.iter().map(|(_, facts)| facts.len()).sum();
    let (location, appends) = (stored.location, Arc::new(stored.log));
    let mut log = decode(process, id, &appends).await?;
    if let Err(LogError::Sealed(_)) = log {
        // Another node may have just made the key.
        process.catalogue.refresh().await?;
        log = decode(process, id, &appends).await?;
    }
    let log = log.map_err(|error| damaged(&error))?;

    let (workspace, mut programs) = (process.catalogue.of(engine::workspace(&log)), Vec::new());
    for pins in engine::pins(&log).cloned().collect::<Vec<_>>() {
        programs.push(workspace.pinned(&pins).await?);
    }
    let run = sized(process, log.bytes(), move || Run::replay(id, programs, log)).await?;
    Ok(Loaded { location, run: run.map_err(|error| damaged(&error))?, position })
}

async fn decode(
    process: &Process,
    id: RunId,
    appends: &Arc<Vec<(i16, Vec<u8>)>>,
) -> Result<Result<Log, LogError>> {
    let (appends, keys) = (appends.clone(), process.catalogue.data_keys());
    let stored_bytes = appends.iter().map(|(_, facts)| facts.len()).sum();
    let is_packed = || appends.iter().any(|(_, facts)| Packer::may_have_packed(facts));
    let bytes = if stored_bytes < SMALL_LOG_BYTES && is_packed() { usize::MAX } else { stored_bytes };
    let decode = move || {
        let appends = appends.iter().map(|(format, facts)| (*format, facts.as_slice()));
        engine::decode(appends, &|sealed| keys.decrypt(id.0.as_bytes(), sealed))
    };
    sized(process, bytes, decode).await
}

async fn sized<T: Send + 'static>(
    process: &Process,
    bytes: usize,
    work: impl FnOnce() -> Result<T, LogError> + Send + 'static,
) -> Result<Result<T, LogError>> {
    if bytes < SMALL_LOG_BYTES { catch_panic(work) } else { process.platform.off_reactor(work).await }
}
