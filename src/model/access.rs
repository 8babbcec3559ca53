//! Tokens, roles and secrets.

use serde::{Deserialize, Serialize};

use super::{Name, Time};

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Reads.
    Viewer,
    /// Also starts runs and acts on them.
    Operator,
    /// Only connects as a worker.
    Worker,
    Admin,
}

impl Role {
    /// Whether it may do all that `other` may.
    pub fn includes(self, other: Role) -> bool {
        self == other || matches!((self, other), (Self::Admin, _) | (Self::Operator, Self::Viewer))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What history calls whoever uses it.
    pub name: Name,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Token {
    pub id: Name,
    pub name: Name,
    pub role: Role,
    pub created_at: Time,
    /// Shown once, when it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    pub value: String,
}

/// A secret, without its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Secret {
    pub name: Name,
    pub updated_at: Time,
}
