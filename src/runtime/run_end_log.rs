//! The log line of a run that has ended.

use tracing::Level;

use crate::{
    catalogue::Catalogue,
    engine::Run,
    model::{Name, RunStatus, RunSummary, Trace},
};

pub struct RunEndLog(RunSummary, Trace, Option<Name>);

impl RunEndLog {
    /// A failure is worth a line by default. Any other ending is only at the level `debug`.
    pub fn of(run: &Run, catalogue: &Catalogue) -> Option<Box<Self>> {
        let is_wanted = match run.status() {
            RunStatus::Failure => tracing::enabled!(Level::WARN),
            status => status.has_ended() && tracing::enabled!(Level::DEBUG),
        };
        let workspace =
            || Some(run.origin().workspace).filter(|id| !id.is_default()).map(|id| catalogue.of(id).name());
        is_wanted.then(|| Box::new(Self(run.summary(), run.origin().trace.clone(), workspace())))
    }

    pub fn log(self) {
        let Self(run, trace, workspace) = self;
        macro_rules! log {
            ($level:expr) => {
                tracing::event!(
                    $level,
                    run = %run.id,
                    workspace = workspace.as_deref(),
                    pipeline = run.pipeline.as_str(),
                    status = %run.status,
                    code = run.error.as_ref().map(|error| error.code.as_str()),
                    task = run.error.as_ref().and_then(|error| error.task.as_deref()),
                    schedule = run.schedule.as_deref(),
                    tenant = run.tenant.as_deref(),
                    request_id = trace.request_id.as_deref(),
                    traceparent = trace.traceparent.as_deref(),
                    "a run ended"
                )
            };
        }
        if run.status == RunStatus::Failure { log!(Level::WARN) } else { log!(Level::DEBUG) }
    }
}
