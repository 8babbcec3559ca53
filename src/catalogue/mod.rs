//! What has been published and registered, cached in memory.
//!
//! Every change gives the store a new revision. It comes back with each batch and each lease renewal, and the
//! cache then fetches what changed since the revision that it has. If the store does not know that revision, as
//! after a failover to a standby that was behind, the cache is replaced whole.

mod data_keys;
mod pipelines;
pub mod schedule;
mod schedules;
mod secrets;
mod server_keys;
mod tokens;
mod vault;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

pub use data_keys::DataKeys;
use parking_lot::RwLock;
use pipelines::{Head, Programs};
use secrets::HeldSecret;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use tokens::KnownToken;
use tokens::Tokens;
use tokio::sync::{Mutex, MutexGuard, Notify};
use vault::{Sealed, Vault};

use self::schedule::Scheduled;
use crate::{
    calls::Endpoint,
    model::{
        Code, LimitSpec, Limits, Name, Registration, Result, Webhook, duration::Span, settings::Settings,
    },
    platform::{Clock, Platform},
    store::{CatalogueChanges, CatalogueEntry, Revision, Source, Store, StoreError},
};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_millis(4500);

#[derive(Clone, Copy, Debug, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Pipeline,
    Webhook,
    Secret,
    Schedule,
    Limit,
    Token,
    DataKey,
}

pub struct Catalogue {
    store: Arc<dyn Store>,
    platform: Arc<dyn Platform>,
    clock: Arc<Clock>,
    limits: Limits,
    vault: Vault,
    entries: RwLock<Entries>,
    programs: Programs,
    /// Changes made through this node take turns, so that they do not outrun each other's revision.
    changing: Mutex<()>,
    /// Unknown tokens are looked up one at a time, so that strangers cannot keep the database busy.
    looking_up: Mutex<()>,
    /// A webhook, a secret or a data key has changed.
    pub components_changed: Notify,
    pub schedules_changed: Notify,
}

#[derive(Default)]
struct Entries {
    revision: Revision,
    /// The kind and name of each that exists.
    present: BTreeSet<(String, String)>,
    pipelines: BTreeMap<Name, Head>,
    webhooks: BTreeMap<Name, Arc<WebhookEntry>>,
    secrets: BTreeMap<Name, HeldSecret>,
    tokens: Tokens,
    data_keys: DataKeys,
    schedules: BTreeMap<Name, Arc<Scheduled>>,
    limits: BTreeMap<Name, LimitSpec>,
}

pub struct WebhookEntry {
    pub registration: Arc<Registration>,
    pub url: String,
    /// `None` when its credentials cannot be decrypted.
    pub endpoint: Option<Endpoint>,
    pub has_credentials: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredWebhook {
    /// Without its headers and secret.
    webhook: Webhook,
    credentials: Option<Sealed>,
}

impl Catalogue {
    pub async fn open(
        settings: &Settings,
        store: Arc<dyn Store>,
        platform: Arc<dyn Platform>,
        clock: Arc<Clock>,
    ) -> Result<Self> {
        let catalogue = Self {
            store,
            platform,
            clock,
            limits: settings.limits,
            vault: Vault::open(settings)?,
            entries: RwLock::default(),
            programs: Programs::default(),
            changing: Mutex::new(()),
            looking_up: Mutex::new(()),
            components_changed: Notify::new(),
            schedules_changed: Notify::new(),
        };
        catalogue.refresh().await?;
        Ok(catalogue)
    }

    pub fn revision(&self) -> Revision {
        self.entries.read().revision
    }

    pub async fn catch_up(&self, revision: Revision) -> Result<(), StoreError> {
        if revision != self.revision() { self.refresh().await } else { Ok(()) }
    }

    /// Fetches all that any node has changed.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        loop {
            let known = self.revision();
            let changes = self.store.catalogue(known).await?;
            let mut entries = self.entries.write();
            if entries.revision == changes.revision {
                return Ok(());
            }
            // Else another refresh came first, and nothing says which of the two revisions is the later.
            if entries.revision == known {
                self.apply(&mut entries, changes);
                return Ok(());
            }
        }
    }

    fn apply(
        &self,
        entries: &mut Entries,
        CatalogueChanges { revision, entries: changes, is_complete }: CatalogueChanges,
    ) {
        let key = |entry: &CatalogueEntry| (entry.kind.clone(), entry.name.clone());
        let mut vanished = if is_complete { entries.present.clone() } else { BTreeSet::new() };
        changes.iter().for_each(|change| _ = vanished.remove(&key(change)));
        if is_complete {
            self.programs.forget_all();
        }
        entries.revision = revision;
        for change in
            vanished.into_iter().map(|(kind, name)| CatalogueEntry { kind, name, body: None }).chain(changes)
        {
            match change.body {
                Some(_) => entries.present.insert(key(&change)),
                None => entries.present.remove(&key(&change)),
            };
            if let Err(error) = self.absorb(entries, &change) {
                tracing::error!(kind = change.kind, name = ?change.name, %error, "a catalogue entry cannot be read");
            }
        }
    }

    fn absorb(&self, entries: &mut Entries, change: &CatalogueEntry) -> serde_json::Result<()> {
        fn read<T: DeserializeOwned>(change: &CatalogueEntry) -> serde_json::Result<Option<T>> {
            change.body.as_deref().map(serde_json::from_slice).transpose()
        }
        fn put<T>(map: &mut BTreeMap<Name, T>, name: Name, entry: Option<T>) {
            match entry {
                Some(entry) => map.insert(name, entry),
                None => map.remove(&name),
            };
        }
        let name = Name::from(change.name.as_str());
        match change.kind.parse() {
            Ok(Kind::Pipeline) => put(&mut entries.pipelines, name, read(change)?),
            Ok(Kind::Webhook) => {
                let webhook = read(change)?.map(|stored| Arc::new(self.open_webhook(&name, stored)));
                put(&mut entries.webhooks, name, webhook);
                self.components_changed.notify_waiters();
            }
            Ok(Kind::Secret) => {
                let secret = read(change)?.map(|stored| HeldSecret::open(&name, stored, &self.vault));
                put(&mut entries.secrets, name, secret);
                self.components_changed.notify_waiters();
            }
            Ok(Kind::DataKey) => {
                entries.data_keys.update(&name, read(change)?, &self.vault);
                self.components_changed.notify_waiters();
            }
            Ok(Kind::Token) => entries.tokens.update(&name, read(change)?),
            Ok(Kind::Schedule) => {
                let scheduled = read(change)?.map(|entry| Scheduled::new(name.clone(), entry)).transpose();
                put(&mut entries.schedules, name, scheduled.map_err(serde::de::Error::custom)?.map(Arc::new));
                self.schedules_changed.notify_waiters();
            }
            Ok(Kind::Limit) => put(&mut entries.limits, name, read(change)?),
            // A newer node has written it.
            Err(_) => {}
        }
        Ok(())
    }

    /// Begins a change, on an up-to-date cache.
    async fn begin(&self) -> Result<Change<'_>> {
        let turn = self.refresh_in_turn(&self.changing).await?;
        Ok(Change { catalogue: self, based_on: self.revision(), _turn: turn })
    }

    /// The deadline covers the queue, or each caller would wait out the silence of the database for all before it.
    async fn refresh_in_turn<'a>(&self, turns: &'a Mutex<()>) -> Result<MutexGuard<'a, ()>> {
        let refresh = async {
            let turn = turns.lock().await;
            self.refresh().await.map(|()| turn)
        };
        Ok(tokio::time::timeout(PATIENCE, refresh).await.map_err(|_| StoreError::Timeout)??)
    }

    /// Stores or deletes an entry that depends on no other, and says whether there was one.
    async fn replace(
        &self,
        kind: Kind,
        name: &str,
        body: Option<&impl Serialize>,
        exists: impl Fn(&Entries) -> bool,
    ) -> Result<bool> {
        loop {
            let change = self.begin().await?;
            let existed = exists(&self.entries.read());
            if (body.is_none() && !existed) || change.commit(kind, name, body, None).await? {
                return Ok(existed);
            }
        }
    }

    pub fn webhook(&self, name: &str) -> Option<Arc<WebhookEntry>> {
        self.entries.read().webhooks.get(name).cloned()
    }

    pub fn webhooks(&self) -> Vec<Arc<WebhookEntry>> {
        self.entries.read().webhooks.values().cloned().collect()
    }

    /// Registers or deletes a webhook, and says whether there was one.
    pub async fn set_webhook(&self, name: &str, webhook: Option<Webhook>) -> Result<bool> {
        let mut stored = None;
        if let Some(mut webhook) = webhook {
            Endpoint::new(&webhook).map_err(|why| Code::InvalidRequest.because(why))?;
            let credentials = (std::mem::take(&mut webhook.headers), webhook.secret.take());
            let is_needed = !credentials.0.is_empty() || credentials.1.is_some();
            let credentials = if is_needed { Some(self.seal(name, &credentials).await?) } else { None };
            stored = Some(StoredWebhook { webhook, credentials });
        }
        self.replace(Kind::Webhook, name, stored.as_ref(), |entries| entries.webhooks.contains_key(name))
            .await
    }

    fn open_webhook(
        &self,
        name: &Name,
        StoredWebhook { webhook, credentials }: StoredWebhook,
    ) -> WebhookEntry {
        let has_credentials = credentials.is_some();
        let credentials = credentials.map(|sealed| self.vault.unseal(name, &sealed)).transpose();
        let endpoint = credentials.and_then(|credentials| {
            let (headers, secret) = credentials.unwrap_or_default();
            Endpoint::new(&Webhook { headers, secret, ..webhook.clone() })
        });
        let Webhook { url, description, inputs, outputs, timeout, vars, .. } = webhook;
        let timeout = timeout.or(Some(Span(WEBHOOK_TIMEOUT)));
        WebhookEntry {
            registration: Arc::new(Registration {
                name: name.clone(),
                description,
                inputs,
                outputs,
                timeout,
                vars,
            }),
            url,
            endpoint: endpoint
                .inspect_err(|why| tracing::error!(webhook = %name, why, "a webhook cannot be read, so its tasks wait"))
                .ok(),
            has_credentials,
        }
    }
}

/// A change that is decided on the catalogue at one revision.
struct Change<'a> {
    catalogue: &'a Catalogue,
    based_on: Revision,
    _turn: MutexGuard<'a, ()>,
}

impl Change<'_> {
    /// False when another node has changed the catalogue since.
    async fn commit(
        self,
        kind: Kind,
        name: &str,
        body: Option<&impl Serialize>,
        source: Option<&Source>,
    ) -> Result<bool> {
        let body = body.map(|body| serde_json::to_vec(body).expect("catalogue entries have string keys"));
        let entry = CatalogueEntry { kind: <&str>::from(kind).to_owned(), name: name.to_owned(), body };
        let stored = self.catalogue.store.change_catalogue(self.based_on, &entry, source).await?;
        self.catalogue.refresh().await?;
        Ok(stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store;

    #[tokio::test]
    async fn a_change_behind_one_that_hangs_gives_up() {
        let settings = Settings { secret_key: Some("00".repeat(32).into()), ..Settings::default() };
        let (store, platform) =
            (store::in_memory().await.unwrap(), crate::platform::System::start().unwrap());
        let clock = Arc::new(Clock::new(platform.clone()));
        let catalogue = Catalogue::open(&settings, store, platform, clock).await.unwrap();
        let _hanging = catalogue.changing.lock().await;
        assert_eq!(catalogue.begin().await.err().unwrap().code, Code::Unavailable);
    }
}
