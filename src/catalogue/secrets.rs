//! Secrets in the catalogue.

use serde::{Deserialize, Serialize};

use super::{
    Catalogue, Kind,
    vault::{Sealed, Vault},
};
use crate::model::{Result, Secret, Time};

#[derive(Serialize, Deserialize)]
pub struct StoredSecret {
    value: Sealed,
    updated_at: Time,
}

pub struct HeldSecret {
    updated_at: Time,
    /// `None` when it cannot be decrypted.
    value: Option<String>,
}

impl HeldSecret {
    pub fn open(name: &str, StoredSecret { value, updated_at }: StoredSecret, vault: &Vault) -> Self {
        let unreadable =
            |why: &String| tracing::error!(secret = name, why, "a secret cannot be read, so its tasks wait");
        Self { updated_at, value: vault.unseal(name, &value).inspect_err(unreadable).ok() }
    }

    pub fn is_unreadable(&self) -> bool {
        self.value.is_none()
    }
}

impl Catalogue {
    pub fn secrets(&self) -> Vec<Secret> {
        let entries = self.entries.read();
        entries
            .secrets
            .iter()
            .map(|(name, held)| Secret { name: name.clone(), updated_at: held.updated_at })
            .collect()
    }

    /// Sets or deletes a secret, and says whether there was one.
    pub async fn set_secret(&self, name: &str, value: Option<&str>, now: Time) -> Result<bool> {
        let sealed = match value {
            Some(value) => Some(self.seal(name, &value).await?),
            None => None,
        };
        let stored = sealed.map(|value| StoredSecret { value, updated_at: now });
        self.replace(Kind::Secret, name, stored.as_ref(), |entries| entries.secrets.contains_key(name)).await
    }

    pub fn secret(&self, name: &str) -> Option<String> {
        self.entries.read().secrets.get(name)?.value.clone()
    }

    pub fn is_secret_unreadable(&self, name: &str) -> bool {
        self.entries.read().secrets.get(name).is_some_and(HeldSecret::is_unreadable)
    }
}
