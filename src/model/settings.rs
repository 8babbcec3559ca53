//! A server's settings. `config/weir.toml` explains each.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use ipnet::IpNet;
use secrecy::SecretString;
use serde::Deserialize;

use super::{Limits, duration::Span};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: SocketAddr,
    /// May hold a password.
    pub database: SecretString,
    pub pipelines: Option<PathBuf>,
    pub advertise: Option<String>,
    pub token: Option<SecretString>,
    pub open: bool,
    pub hosts: Vec<String>,
    pub secret_key: Option<SecretString>,
    /// How long a stopping server waits for the calls that it has in flight.
    pub drain: Span,
    pub tls: TlsSettings,
    pub log: LogSettings,
    pub cluster: ClusterSettings,
    pub worker: WorkerSettings,
    pub http: HttpSettings,
    pub chat: ChatSettings,
    pub retention: RetentionSettings,
    pub limits: Limits,
}

/// PEM files.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// What other nodes' certificates are checked against, in place of the system's roots.
    pub ca_certificate: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSettings {
    pub lease: Span,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerSettings {
    pub grace: Span,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    pub allow: Vec<IpNet>,
    pub deny: Vec<IpNet>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChatSettings {
    pub model: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSettings {
    pub success: Option<Span>,
    pub failure: Option<Span>,
    pub cancelled: Option<Span>,
}

impl Settings {
    pub fn scheme(&self) -> &'static str {
        if self.tls.certificate.is_some() { "https" } else { "http" }
    }

    /// The URL at which other nodes reach this one.
    pub fn advertised_url(&self) -> String {
        let address = match &self.advertise {
            Some(url) if url.contains("://") => return url.clone(),
            Some(address) => address.clone(),
            None if self.listen.ip().is_unspecified() => {
                format!("{}:{}", gethostname::gethostname().display(), self.listen.port())
            }
            None => self.listen.to_string(),
        };
        format!("{}://{address}", self.scheme())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 8470)),
            database: "sqlite://weir.db".into(),
            pipelines: None,
            advertise: None,
            token: None,
            open: false,
            hosts: Vec::new(),
            secret_key: None,
            drain: Span(Duration::from_secs(5)),
            tls: TlsSettings::default(),
            log: LogSettings::default(),
            cluster: ClusterSettings::default(),
            worker: WorkerSettings::default(),
            http: HttpSettings::default(),
            chat: ChatSettings::default(),
            retention: RetentionSettings::default(),
            limits: Limits::default(),
        }
    }
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { format: LogFormat::Text, level: "info".to_owned() }
    }
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self { lease: Span(Duration::from_secs(10)) }
    }
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self { grace: Span(Duration::from_secs(10)) }
    }
}

impl Default for ChatSettings {
    fn default() -> Self {
        Self { model: "gpt-4o-mini".to_owned() }
    }
}
