//! What has been published and registered, cached in memory.
//!
//! One counter in the store is raised by every change. It comes back with each batch and each lease
//! renewal, and the cache then fetches what changed since the revision that it has.

mod mask;
mod pipelines;
mod schedules;
mod secrets;
mod tokens;
mod vault;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use mask::mask;
use parking_lot::RwLock;
use pipelines::{Head, Programs};
use secrets::HeldSecret;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use tokens::KnownToken;
use tokens::Tokens;
use tokio::sync::{Mutex, MutexGuard, watch};
use vault::{Sealed, Vault};

use super::schedules::Scheduled;
use crate::{
    calls::Endpoint,
    model::{
        Code, Failure, LimitSpec, Limits, Name, Registration, Result, Webhook, codes, duration::Span,
        settings::Settings,
    },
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
}

pub struct Catalogue {
    store: Arc<dyn Store>,
    limits: Limits,
    vault: Vault,
    entries: RwLock<Entries>,
    programs: Programs,
    /// Changes made through this node take turns, so that they do not outrun each other's revision.
    changing: Mutex<()>,
    /// Unknown tokens are looked up one at a time, so that strangers cannot keep the database busy.
    looking_up: Mutex<()>,
    component_changes: watch::Sender<()>,
    schedule_changes: watch::Sender<()>,
}

#[derive(Default)]
struct Entries {
    revision: Revision,
    pipelines: BTreeMap<Name, Head>,
    webhooks: BTreeMap<Name, Arc<WebhookEntry>>,
    secrets: BTreeMap<Name, HeldSecret>,
    tokens: Tokens,
    schedules: BTreeMap<Name, Arc<Scheduled>>,
    limits: BTreeMap<Name, LimitSpec>,
}

pub struct WebhookEntry {
    pub registration: Arc<Registration>,
    pub url: String,
    /// An error when its credentials cannot be decrypted.
    pub(super) endpoint: Result<Endpoint, Failure>,
}

#[derive(Serialize, Deserialize)]
struct StoredWebhook {
    /// Without its headers and secret.
    webhook: Webhook,
    credentials: Option<Sealed>,
}

impl Catalogue {
    pub(super) async fn open(settings: &Settings, store: Arc<dyn Store>) -> Result<Self> {
        let catalogue = Self {
            store,
            limits: settings.limits,
            vault: Vault::open(settings)?,
            entries: RwLock::default(),
            programs: Programs::default(),
            changing: Mutex::new(()),
            looking_up: Mutex::new(()),
            component_changes: watch::Sender::new(()),
            schedule_changes: watch::Sender::new(()),
        };
        catalogue.refresh().await?;
        Ok(catalogue)
    }

    pub fn revision(&self) -> Revision {
        self.entries.read().revision
    }

    pub(super) async fn catch_up(&self, revision: Revision) -> Result<()> {
        if revision != self.revision() { self.refresh().await } else { Ok(()) }
    }

    /// Fetches all that any node has changed.
    pub async fn refresh(&self) -> Result<()> {
        let known = self.revision();
        let CatalogueChanges { revision, entries: changes, is_complete } =
            self.store.catalogue(known).await?;
        // The database has gone back, to a backup or to a standby that was behind.
        let rewound = is_complete && known != 0;
        if rewound {
            self.programs.forget_all();
        }
        let mut entries = self.entries.write();
        if rewound {
            *entries = Entries::default();
        }
        if revision > entries.revision {
            entries.revision = revision;
            for change in changes {
                if let Err(error) = self.absorb(&mut entries, &change) {
                    tracing::error!(kind = change.kind, name = ?change.name, %error, "a catalogue entry cannot be read");
                }
            }
        }
        Ok(())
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
                self.component_changes.send_replace(());
            }
            Ok(Kind::Secret) => {
                entries.secrets.entry(name.clone()).or_default().update(&name, read(change)?, &self.vault)
            }
            Ok(Kind::Token) => entries.tokens.update(&name, read(change)?),
            Ok(Kind::Schedule) => {
                let scheduled = read(change)?.map(|entry| Scheduled::new(name.clone(), entry)).transpose();
                put(&mut entries.schedules, name, scheduled.map_err(serde::de::Error::custom)?.map(Arc::new));
                self.schedule_changes.send_replace(());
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
        tokio::time::timeout(PATIENCE, refresh).await.map_err(|_| StoreError::Timeout)?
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

    pub(super) fn component_changes(&self) -> watch::Receiver<()> {
        self.component_changes.subscribe()
    }

    pub fn webhook(&self, name: &str) -> Option<Arc<WebhookEntry>> {
        self.entries.read().webhooks.get(name).cloned()
    }

    pub fn webhooks(&self) -> Vec<Arc<WebhookEntry>> {
        self.entries.read().webhooks.values().cloned().collect()
    }

    /// Registers or deletes a webhook, and says whether there was one.
    pub async fn set_webhook(&self, name: &str, webhook: Option<Webhook>) -> Result<bool> {
        let seal = |mut webhook: Webhook| -> Result<StoredWebhook> {
            Endpoint::new(&webhook).map_err(|why| Code::InvalidRequest.because(why))?;
            let credentials = (std::mem::take(&mut webhook.headers), webhook.secret.take());
            let needed = !credentials.0.is_empty() || credentials.1.is_some();
            Ok(StoredWebhook {
                webhook,
                credentials: needed.then(|| self.vault.seal(name, &credentials)).transpose()?,
            })
        };
        let stored = webhook.map(seal).transpose()?;
        self.replace(Kind::Webhook, name, stored.as_ref(), |entries| entries.webhooks.contains_key(name))
            .await
    }

    fn open_webhook(
        &self,
        name: &Name,
        StoredWebhook { webhook, credentials }: StoredWebhook,
    ) -> WebhookEntry {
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
                .map_err(|why| Failure::new(codes::INVALID_PARAMS, format!("the webhook {name}: {why}"))),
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
        let catalogue = Catalogue::open(&settings, store::in_memory().await.unwrap()).await.unwrap();
        let _hanging = catalogue.changing.lock().await;
        assert_eq!(catalogue.begin().await.err().unwrap().code, Code::Unavailable);
    }
}
