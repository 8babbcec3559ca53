//! Workspaces: the view of the catalogue that each has, and making and deleting them.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use super::{Audit, Catalogue, Contents, Kind};
use crate::{
    model::{self, AuditAction, Code, Error, Members, Name, Result, Time, WorkspaceId, json::excerpt},
    store::Deletion,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorkspaceEntry {
    pub(super) id: WorkspaceId,
    pub(super) members: Arc<Members>,
    created_at: Option<Time>,
}

/// The catalogue as one workspace sees it. One that has been deleted holds nothing, and takes no changes.
#[derive(Clone, Copy)]
pub struct Workspace<'a> {
    pub(super) catalogue: &'a Catalogue,
    pub id: WorkspaceId,
}

impl Workspace<'_> {
    pub fn exists(self) -> bool {
        self.catalogue.entries.read().contents.contains_key(&self.id)
    }

    pub fn name(self) -> Name {
        self.read(|contents| contents.name.clone())
    }

    pub fn members(self) -> Arc<Members> {
        self.read(|contents| contents.members.borrow().clone())
    }

    /// Closed when the workspace is deleted.
    pub fn watch_members(self) -> watch::Receiver<Arc<Members>> {
        self.read(|contents| contents.members.subscribe())
    }

    pub(super) fn read<T>(self, look: impl FnOnce(&Contents) -> T) -> T {
        static NOTHING: LazyLock<Contents> = LazyLock::new(Contents::default);
        let entries = self.catalogue.entries.read();
        look(entries.contents.get(&self.id).unwrap_or_else(|| &NOTHING))
    }

    /// What an encrypted value is bound to, so that it cannot be passed off as another workspace's.
    pub fn associated_data(self, name: &str) -> String {
        if self.id.is_default() { name.to_owned() } else { format!("{name}\0{}", self.id.0) }
    }
}

impl Catalogue {
    pub fn of(&self, id: WorkspaceId) -> Workspace<'_> {
        Workspace { catalogue: self, id }
    }

    pub fn named(&self, name: &str) -> Option<Workspace<'_>> {
        self.entries.read().workspaces.get(name).map(|entry| self.of(entry.id))
    }

    /// The same, though another node may have made it a moment ago.
    pub async fn find(&self, name: &str) -> Result<Workspace<'_>> {
        if let Some(known) = self.named(name) {
            return Ok(known);
        }
        Box::pin(self.refresh()).await?;
        self.named(name).ok_or_else(|| no_such_workspace(name))
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Workspace<'_>> {
        self.entries.read().workspaces.values().map(|entry| self.of(entry.id)).collect()
    }

    pub fn describe_workspace(&self, name: &str) -> Result<model::Workspace> {
        let WorkspaceEntry { members, created_at, .. } =
            self.entry(name).ok_or_else(|| no_such_workspace(name))?;
        Ok(model::Workspace { name: name.into(), members: (*members).clone(), created_at })
    }

    fn entry(&self, name: &str) -> Option<WorkspaceEntry> {
        self.entries.read().workspaces.get(name).cloned()
    }

    /// Makes a workspace or sets its members, and says whether there was one.
    pub async fn put_workspace(&self, name: &str, members: Option<Members>, by: &Name) -> Result<bool> {
        let members = members.map(Arc::new);
        loop {
            let change = self.of(WorkspaceId::DEFAULT).begin().await?;
            let former = self.entry(name);
            let existed = former.is_some();
            let mut entry = former.unwrap_or_else(|| self.new_entry());
            if existed && members.as_ref().is_none_or(|members| *members == entry.members) {
                return Ok(true);
            }
            entry.members = members.clone().unwrap_or_default();
            let audit =
                Audit::new(by, AuditAction::PutWorkspace, name).detail(json!({"members": entry.members}));
            if change.commit(Kind::Workspace, name, Some(&entry), None, Some(audit)).await? {
                return Ok(existed);
            }
        }
    }

    fn new_entry(&self) -> WorkspaceEntry {
        // The variant bits of a UUID lead this half, so it is never 0.
        let id = WorkspaceId(self.platform.random_uuid().as_u64_pair().1 as i64);
        WorkspaceEntry { id, members: Arc::default(), created_at: Some(self.clock.now()) }
    }

    /// Erases all that a workspace holds but its settled runs, which expire.
    pub async fn delete_workspace(&self, name: &str, by: &Name) -> Result<()> {
        loop {
            let change = self.of(WorkspaceId::DEFAULT).begin().await?;
            let id = self.named(name).ok_or_else(|| no_such_workspace(name))?.id;
            if id.is_default() {
                return Err(Code::InvalidRequest.because(format!("the workspace {name} cannot be deleted")));
            }
            let audit = Audit::new(by, AuditAction::DeleteWorkspace, name);
            let write = change.write(Kind::Workspace, name, None::<&()>, None, Some(audit));
            match self.store.delete_workspace(id, &write).await? {
                Deletion::Done => return Ok(self.refresh().await?),
                Deletion::Outdated => {}
                Deletion::InUse => {
                    return Err(Code::WorkspaceInUse.because(format!(
                        "the workspace {name} has unfinished runs; pause its schedules, and cancel the runs or let them end"
                    )));
                }
            }
        }
    }
}

fn no_such_workspace(name: &str) -> Error {
    Code::NotFound.because(format!("there is no workspace {:?}", excerpt(name)))
}
