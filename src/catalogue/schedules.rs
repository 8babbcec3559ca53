//! Schedules and shared limits in the catalogue.

use std::sync::Arc;

use super::{
    Catalogue, Kind,
    schedule::{Member, ScheduleEntry, Scheduled},
};
use crate::model::{LimitSpec, Name, Result};

impl Catalogue {
    pub fn schedule(&self, name: &str) -> Option<Arc<Scheduled>> {
        self.entries.read().schedules.get(name).cloned()
    }

    pub fn schedules(&self) -> Vec<Arc<Scheduled>> {
        self.entries.read().schedules.values().cloned().collect()
    }

    /// Makes a schedule what `change` makes of it, with `None` for none, and says whether there was one.
    pub async fn change_schedule(
        &self,
        name: &str,
        change: impl Fn(Option<&ScheduleEntry>) -> Option<ScheduleEntry>,
    ) -> Result<bool> {
        loop {
            let turn = self.begin().await?;
            let former = self.schedule(name);
            let former = former.as_ref().map(|scheduled| &scheduled.entry);
            let entry = change(former);
            if entry.as_ref() == former || turn.commit(Kind::Schedule, name, entry.as_ref(), None).await? {
                return Ok(former.is_some());
            }
        }
    }

    /// Gives a schedule the tenants that its pipeline has listed.
    pub async fn set_tenants(&self, name: &str, tenants: Vec<String>) -> Result<()> {
        let enrol = |former: Option<&ScheduleEntry>| {
            let mut entry = former?.clone();
            if entry.members.contains_key(&Member::Lister) {
                entry.enrol(
                    tenants.iter().cloned().map(Member::Tenant).chain([Member::Lister]),
                    self.clock.now(),
                );
            }
            Some(entry)
        };
        self.change_schedule(name, enrol).await.map(drop)
    }

    pub fn limit(&self, name: &str) -> Option<LimitSpec> {
        self.entries.read().limits.get(name).copied()
    }

    pub fn limits(&self) -> Vec<(Name, LimitSpec)> {
        self.entries.read().limits.iter().map(|(name, spec)| (name.clone(), *spec)).collect()
    }

    /// Sets or deletes a shared limit, and says whether there was one.
    pub async fn set_limit(&self, name: &str, spec: Option<LimitSpec>) -> Result<bool> {
        self.replace(Kind::Limit, name, spec.as_ref(), |entries| entries.limits.contains_key(name)).await
    }
}
