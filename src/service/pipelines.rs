//! Publishing definitions and reading them back.

use std::sync::Arc;

use super::{Caller, Service, paging};
use crate::{
    builtins,
    definition::{Compiled, Plan},
    expr::hint,
    model::{Code, Fault, Page, Paging, Pipeline, Published, ReplyKind, Result, Role},
};

/// A definition may name thousands of components that are not there yet.
const MOST_WARNINGS: usize = 100;

impl Service {
    pub async fn publish(
        &self,
        caller: &Caller,
        source: String,
        dry_run: bool,
    ) -> Result<(Published, ReplyKind)> {
        self.publish_plan(caller, source, dry_run).await.map(|(_, published, kind)| (published, kind))
    }

    pub(super) async fn publish_plan(
        &self,
        caller: &Caller,
        source: String,
        dry_run: bool,
    ) -> Result<(Arc<Plan>, Published, ReplyKind)> {
        caller.require(Role::Admin)?;
        let limit = self.settings().limits.definition_bytes;
        if source.len() > limit {
            return Err(Code::LimitExceeded
                .because(format!("the definition takes {} bytes, past the limit of {limit}", source.len())));
        }
        let (compiled, version, is_new) = self.catalogue().publish(source, dry_run).await?;
        let published =
            Published { name: compiled.plan.name.clone(), version, warnings: self.warnings(&compiled) };
        Ok((compiled.plan, published, if is_new { ReplyKind::Created } else { ReplyKind::Done }))
    }

    fn warnings(&self, compiled: &Compiled) -> Vec<Fault> {
        let known = self.known_components();
        let mut warned = std::collections::HashSet::new();
        let unknown = compiled
            .components
            .iter()
            .filter(|used| !known.contains_key(&used.name) && warned.insert(&used.name));
        let warn = |used: &crate::definition::Reference| {
            let names = builtins::ALL
                .iter()
                .map(|builtin| builtin.name)
                .chain(known.keys().map(|name| name.as_str()));
            let hint = hint(&used.name, names);
            used.fault(format!(
                "nothing serves the component {} yet, so its tasks will wait{hint}",
                used.name
            ))
        };
        let unset = compiled.limits.iter().filter(|used| self.catalogue().limit(&used.name).is_none());
        let unset = unset.map(|used| {
            used.fault(format!("the limit {} is not set yet, so it holds no task back", used.name))
        });
        let doubtful = compiled.warnings(|name| known.get(name).map(|component| &component.registration));
        doubtful.into_iter().chain(unknown.map(warn)).chain(unset).take(MOST_WARNINGS).collect()
    }

    pub async fn pipelines(&self, caller: &Caller, paging: Paging) -> Result<Page<Pipeline>> {
        caller.require(Role::Viewer)?;
        let pipelines = self.current_catalogue().await?.pipelines();
        paging::descending(pipelines, &paging, |pipeline| format!("{}{}", pipeline.created_at, pipeline.name))
    }

    pub async fn pipeline(&self, caller: &Caller, name: &str, version: Option<u32>) -> Result<Pipeline> {
        caller.require(Role::Viewer)?;
        self.current_catalogue().await?.pipeline(name, version).await
    }

    pub async fn delete_pipeline(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        self.catalogue().delete_pipeline(name).await
    }
}
