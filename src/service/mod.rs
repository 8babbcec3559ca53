//! Each operation of weir, once, for every transport: authorise, validate, call the runtime.

mod components;
mod limits;
mod lists;
mod paging;
mod peers;
mod pipelines;
mod runs;
mod schedules;

use std::sync::Arc;

pub use peers::Peer;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

pub use crate::runtime::WorkerSession;
use crate::{
    model::{Code, Name, Result, settings::Settings},
    runtime::{Runtime, catalogue::Catalogue},
    store::Store,
};

#[derive(Clone)]
pub struct Service {
    runtime: Arc<Runtime>,
}

/// Who is asking.
#[derive(Clone, Debug)]
pub struct Caller {
    name: Name,
}

impl Caller {
    /// The program that the service runs in.
    pub fn local() -> Self {
        Self { name: "local".into() }
    }
}

impl Service {
    /// `settings.listen` must be the address that is really bound.
    pub async fn start(settings: Settings, store: Arc<dyn Store>) -> Result<Self> {
        Ok(Self { runtime: Arc::new(Runtime::start(settings, store).await?) })
    }

    pub fn settings(&self) -> &Settings {
        &self.runtime.shared.settings
    }

    pub fn authenticate(&self, bearer: Option<&str>) -> Result<Caller> {
        let Some(token) = &self.settings().token else { return Ok(Caller { name: "anonymous".into() }) };
        // Digests are compared, so that the time taken says nothing of the token.
        match bearer.filter(|bearer| Sha256::digest(bearer) == Sha256::digest(token.expose_secret())) {
            Some(_) => Ok(Caller { name: "admin".into() }),
            None => {
                Err(Code::Unauthenticated
                    .because("this server needs `Authorization: Bearer` with a valid token"))
            }
        }
    }

    pub fn is_ready(&self) -> bool {
        self.runtime.node().is_ok_and(|node| node.is_leased())
    }

    /// Refuses new work, answers those who wait, ends all streams and hands the runs over.
    pub async fn shut_down(&self) {
        self.runtime.shut_down().await;
    }

    fn catalogue(&self) -> &Catalogue {
        &self.runtime.shared.catalogue
    }

    /// The catalogue, with all that any node has acknowledged.
    async fn current_catalogue(&self) -> Result<&Catalogue> {
        self.catalogue().refresh().await?;
        Ok(self.catalogue())
    }

    fn store(&self) -> &dyn Store {
        &*self.runtime.shared.store
    }
}

/// Refuses a name that a definition or a URL could not carry plainly.
fn check_name(what: &str, name: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '-' | '.');
    if (1..=128).contains(&name.chars().count()) && name.chars().all(is_plain) {
        return Ok(());
    }
    let name = crate::model::json::excerpt(name);
    Err(Code::InvalidRequest
        .because(format!("the name of a {what} is 1 to 128 letters, digits, _, - or ., and not {name:?}")))
}
