//! The components that do I/O: `Http`, `ChatGPT` and webhooks.
//!
//! Each turns its task into a [`Request`](request::Request) and a reply into an outcome. Sending,
//! with the address guard, redirects and the size limit, is written once, in [`transport`].

mod chat;
mod guard;
mod http;
#[cfg(test)]
mod mock;
mod params;
mod redact;
mod request;
mod transport;
mod webhook;

use transport::Transport;
pub use webhook::Endpoint;

use crate::{
    builtins::Remote,
    model::{Outcome, Task, settings::Settings},
};

/// Makes a server's calls over HTTP, on shared connections. Dropping a call's future abandons it.
pub struct Outbound {
    transport: Transport,
    chat_model: String,
}

impl Outbound {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        Ok(Self { transport: Transport::new(settings)?, chat_model: settings.chat.model.clone() })
    }

    /// Runs one attempt of a built-in. The task's secrets are already filled in.
    pub async fn builtin(&self, which: Remote, task: &Task) -> Outcome {
        match which {
            Remote::Http => http::call(&self.transport, task).await,
            Remote::ChatGpt => chat::call(&self.transport, task, &self.chat_model).await,
        }
        .unwrap_or_else(Outcome::from)
    }

    /// Posts a task to a webhook and reads its outcome.
    pub async fn webhook(&self, endpoint: &Endpoint, task: &Task) -> Outcome {
        endpoint.call(&self.transport, task).await.unwrap_or_else(Outcome::from)
    }
}

/// Must come before the process builds an HTTP client.
pub fn install_cryptography() {
    // This fails only when the process has a provider already, which serves as well.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but tonic and sqlx use it too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
