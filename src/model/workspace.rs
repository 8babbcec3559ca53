//! Workspaces, which keep the teams on one server apart.

use serde::{Deserialize, Serialize};

use super::{Members, Name, Time};

/// What everything in a workspace is stored under. It is random, so a workspace that is deleted and made
/// again inherits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkspaceId(pub i64);

impl WorkspaceId {
    /// That of `default`, and of all that was stored before there were workspaces.
    pub const DEFAULT: Self = Self(0);

    pub fn is_default(&self) -> bool {
        *self == Self::DEFAULT
    }

    pub fn qualify(self, name: impl Into<Name>) -> QualifiedName {
        QualifiedName { workspace: self, name: name.into() }
    }

    /// Bytes that stand for a text in this workspace and in no other. In `default` they are the text itself,
    /// and elsewhere they start with a byte that no UTF-8 has.
    pub fn key(self, text: &str) -> Vec<u8> {
        match self {
            Self::DEFAULT => text.into(),
            Self(id) => [&[0xff][..], &id.to_be_bytes(), text.as_bytes()].concat(),
        }
    }
}

/// A name, with the workspace in which it means something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QualifiedName {
    pub workspace: WorkspaceId,
    pub name: Name,
}

impl QualifiedName {
    pub fn key(&self) -> Vec<u8> {
        self.workspace.key(&self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSpec {
    /// Who may sign in by single sign-on. Default: as they are, and nobody in a new workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Members>,
    /// With this many runs unfinished, a start gets 429. Default: as it is, and 10 million in a new workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schema(minimum = 1))]
    pub max_unfinished: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Workspace {
    pub name: Name,
    pub members: Members,
    pub max_unfinished: u64,
    /// Null for `default`, which has always been there.
    pub created_at: Option<Time>,
}
