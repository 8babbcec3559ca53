//! Each operation of weir, once, for every transport: authorise, validate, call the runtime.

mod access;
mod components;
mod limits;
mod lists;
pub mod overview;
mod paging;
mod peers;
mod pictures;
mod pipelines;
mod reveal;
mod runs;
mod schedules;
mod secrets;
mod sites;
mod starts;
mod status;
mod tokens;

use std::sync::Arc;

pub use access::Caller;
pub use peers::Peer;
pub use pictures::Picture;
use sites::Sites;

pub(crate) use crate::runtime::WorkerSession;
use crate::{
    catalogue::Catalogue,
    expr::{PLAIN_NAME, is_plain_name},
    model::{Code, Result, Time, settings::Settings},
    platform::{Platform, System},
    runtime::{Internet, Network, Runtime},
    store::Store,
};

#[derive(Clone)]
pub struct Service {
    runtime: Arc<Runtime>,
    sites: Arc<Sites>,
}

impl Service {
    /// `settings.listen` must be the address that is really bound.
    pub async fn start(settings: Settings, store: Arc<dyn Store>) -> Result<Self> {
        let network = Internet::open(&settings)?;
        Self::start_on(settings, store, System::start()?, network).await
    }

    pub(crate) async fn start_on(
        settings: Settings,
        store: Arc<dyn Store>,
        platform: Arc<dyn Platform>,
        network: Arc<dyn Network>,
    ) -> Result<Self> {
        let sites = Arc::new(Sites::new(&settings));
        Ok(Self { runtime: Arc::new(Runtime::start(settings, store, platform, network).await?), sites })
    }

    pub fn settings(&self) -> &Settings {
        self.runtime.settings()
    }

    /// Refuses new work, answers those who wait, ends all streams and hands the runs over.
    pub async fn shut_down(&self) {
        self.runtime.shut_down().await;
    }

    fn catalogue(&self) -> &Catalogue {
        self.runtime.catalogue()
    }

    /// The catalogue, with all that any node has acknowledged.
    async fn current_catalogue(&self) -> Result<&Catalogue> {
        self.catalogue().refresh().await?;
        Ok(self.catalogue())
    }

    fn now(&self) -> Time {
        self.runtime.clock().now()
    }
}

/// Refuses a name that a definition or a URL could not carry plainly.
fn check_name(what: &str, name: &str) -> Result<()> {
    if is_plain_name(name) {
        return Ok(());
    }
    let name = crate::model::json::excerpt(name);
    Err(Code::InvalidRequest.because(format!("the name of a {what} is {PLAIN_NAME}, and not {name:?}")))
}
