//! A service of one's own, for the commands that need no server.

use anyhow::Result;

use super::settings::Sources;
use crate::{service::Service, store};

/// The settings that change what a definition does. The rest are about serving it.
const SECTIONS: [&str; 3] = ["chat.", "http.", "limits."];

/// Starts a service that opens no port and writes no file.
pub async fn start() -> Result<Service> {
    let wanted = |key: &str| SECTIONS.iter().any(|section| key.starts_with(section));
    let mut settings = Sources::default().variables(wanted)?.load()?;
    // It stores no secret, and without a key it would look for a server's key file.
    settings.secret_key = Some("00".repeat(32).into());
    Ok(Service::start(settings, store::in_memory().await?).await?)
}
