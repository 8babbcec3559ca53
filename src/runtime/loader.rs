//! Rebuilds a run from what the store has of it.

use super::process::Process;
use crate::{
    engine::{self, LogError, Packer, Run},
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
    let is_packed = || stored.log.iter().any(|(_, facts)| Packer::may_have_packed(facts));
    let unpacked_bytes = if position < SMALL_LOG_BYTES && is_packed() { usize::MAX } else { position };
    let decode = move || engine::decode(stored.log.iter().map(|(format, facts)| (*format, facts.as_slice())));
    let log = sized(process, unpacked_bytes, decode).await?.map_err(|error| damaged(&error))?;

    let mut programs = Vec::new();
    for pins in engine::pins(&log).cloned().collect::<Vec<_>>() {
        programs.push(process.catalogue.pinned(&pins).await?);
    }
    let run = sized(process, log.bytes(), move || Run::replay(id, programs, log)).await?;
    Ok(Loaded { location: stored.location, run: run.map_err(|error| damaged(&error))?, position })
}

async fn sized<T: Send + 'static>(
    process: &Process,
    bytes: usize,
    work: impl FnOnce() -> Result<T, LogError> + Send + 'static,
) -> Result<Result<T, LogError>> {
    if bytes < SMALL_LOG_BYTES { catch_panic(work) } else { process.platform.off_reactor(work).await }
}
