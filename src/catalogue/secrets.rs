//! Secrets in the catalogue.

use serde::{Deserialize, Serialize};

use super::{
    Catalogue, Kind,
    vault::{Sealed, Vault},
};
use crate::model::{Result, Secret, Time};

const VALUES_REMEMBERED: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct StoredSecret {
    value: Sealed,
    updated_at: Time,
}

#[derive(Default)]
pub struct HeldSecret {
    /// `None` once it is deleted.
    updated_at: Option<Time>,
    /// `None` also when it cannot be decrypted.
    value: Option<String>,
    /// Newest first. A call that left before a change may still repeat one of these.
    former: Vec<String>,
}

impl HeldSecret {
    pub fn exists(&self) -> bool {
        self.updated_at.is_some()
    }

    pub fn is_unreadable(&self) -> bool {
        self.exists() && self.value.is_none()
    }

    pub fn update(&mut self, name: &str, stored: Option<StoredSecret>, vault: &Vault) {
        self.former.splice(..0, self.value.take());
        self.former.truncate(VALUES_REMEMBERED);
        self.updated_at = stored.as_ref().map(|stored| stored.updated_at);
        self.value = stored.and_then(|stored| {
            let unreadable = |why: &String| {
                tracing::error!(secret = name, why, "a secret cannot be read, so its tasks wait")
            };
            vault.unseal(name, &stored.value).inspect_err(unreadable).ok()
        });
    }
}

impl Catalogue {
    pub fn secrets(&self) -> Vec<Secret> {
        let entries = self.entries.read();
        let describe = |(name, held): (&_, &HeldSecret)| {
            Some(Secret { name: Clone::clone(name), updated_at: held.updated_at? })
        };
        entries.secrets.iter().filter_map(describe).collect()
    }

    /// Sets or deletes a secret, and says whether there was one.
    pub async fn set_secret(&self, name: &str, value: Option<&str>, now: Time) -> Result<bool> {
        let sealed = match value {
            Some(value) => Some(self.seal(name, &value).await?),
            None => None,
        };
        let stored = sealed.map(|value| StoredSecret { value, updated_at: now });
        self.replace(Kind::Secret, name, stored.as_ref(), |entries| {
            entries.secrets.get(name).is_some_and(HeldSecret::exists)
        })
        .await
    }

    pub fn secret(&self, name: &str) -> Option<String> {
        self.entries.read().secrets.get(name)?.value.clone()
    }

    pub fn is_secret_unreadable(&self, name: &str) -> bool {
        self.entries.read().secrets.get(name).is_some_and(HeldSecret::is_unreadable)
    }

    /// The values that an outcome may repeat.
    pub fn secret_values(&self, name: &str) -> Vec<String> {
        let entries = self.entries.read();
        let held = entries.secrets.get(name).into_iter();
        held.flat_map(|held| held.value.iter().chain(&held.former)).cloned().collect()
    }
}
