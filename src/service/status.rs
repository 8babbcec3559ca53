//! How the server is doing.

use super::{Caller, Service};
use crate::{
    model::{GroupBy, Result, Role, RunFilter, WaitKind},
    runtime::Audience,
};

impl Service {
    /// Whether it holds its lease, and so can store what it is asked to do.
    pub fn is_ready(&self) -> bool {
        self.readiness().is_ok()
    }

    /// An error says why it is not ready.
    pub fn readiness(&self) -> Result<()> {
        self.runtime.readiness()
    }

    /// In Prometheus's text format. What needs the database is left out while that is away.
    pub async fn metrics(&self, caller: &Caller) -> Result<String> {
        let workspace = self.scope(caller, Role::Viewer).await?.workspace.id;
        let mut waiting = Vec::new();
        if self.is_ready() {
            let filter = RunFilter { waiting: Some(WaitKind::Worker), ..RunFilter::default() };
            waiting.extend(
                self.summary(caller, filter, GroupBy::Component).await.into_iter().flat_map(|it| it.items),
            );
        }
        let sees = |pipeline: &str| caller.sees(pipeline);
        let audience = if !caller.sees_all() {
            Audience::Pipelines(&sees)
        } else if caller.is_server_admin() || workspace.is_default() {
            Audience::Node
        } else {
            Audience::Workspace
        };
        Ok(self.runtime.metrics(workspace, audience, &waiting))
    }
}
