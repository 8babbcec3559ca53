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
    expr::{PLAIN_NAME, is_plain_name},
    model::{Code, Result, settings::Settings},
    runtime::{Runtime, catalogue::Catalogue},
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
        let sites = Arc::new(Sites::new(&settings));
        Ok(Self { runtime: Arc::new(Runtime::start(settings, store).await?), sites })
    }

    pub fn settings(&self) -> &Settings {
        &self.runtime.shared.settings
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
    if is_plain_name(name) {
        return Ok(());
    }
    let name = crate::model::json::excerpt(name);
    Err(Code::InvalidRequest.because(format!("the name of a {what} is {PLAIN_NAME}, and not {name:?}")))
}
