//! `weir serve`.

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
use tokio::net::{TcpListener, TcpSocket};

use super::{
    files::{self, Definition},
    publish,
    settings::Sources,
    terminal,
};
use crate::{api, model::settings::Settings, service::Service, store};

/// Connections that may wait to be accepted, as when every worker returns after a restart.
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
#[command(after_help = "Every setting is a key in the config file and a variable: cluster.lease is \
                        WEIR_CLUSTER_LEASE. A flag beats a variable, which beats the file.")]
pub struct Args {
    /// The address and port to serve on [default: 127.0.0.1:8470]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// postgres://... or sqlite://PATH [default: sqlite://weir.db]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// A folder of definitions to publish at the start
    #[arg(long, value_name = "DIR")]
    pipelines: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "WEIR_CONFIG")]
    config: Option<PathBuf>,
}

pub async fn execute(args: Args) -> Result<ExitCode> {
    let mut settings = Sources::default()
        .file(args.config.as_deref())?
        .variables(|_| true)?
        .flag("listen", args.listen.as_deref())
        .flag("database", args.database.as_deref())
        .flag("pipelines", args.pipelines.as_deref())
        .load()?;
    check_exposure(&settings)?;
    terminal::start_logging(&settings.log);
    let mut stop = Box::pin(stop_signal().context("cannot listen for signals")?);

    let folder = settings.pipelines.as_deref().map(|folder| files::folder(folder, &settings.limits));
    let definitions = folder.transpose()?.unwrap_or_default();
    // The port comes first: holding it shows that an earlier server at this address is gone.
    let listener = bind(&settings).with_context(|| format!("cannot listen on {}", settings.listen))?;
    settings.listen = listener.local_addr()?;
    let service = tokio::select! {
        started = start(settings, definitions) => started?,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };

    tracing::info!("listening on http://{}", service.settings().listen);
    api::serve(listener, service, stop).await?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

fn check_exposure(settings: &Settings) -> Result<()> {
    ensure!(
        settings.token.is_some() || settings.open || settings.listen.ip().to_canonical().is_loopback(),
        "{} is not a loopback address, and without a token anyone who reaches it could run anything; \
         set WEIR_TOKEN, or WEIR_OPEN=true if the network is trusted",
        settings.listen
    );
    Ok(())
}

fn bind(settings: &Settings) -> io::Result<TcpListener> {
    let socket = if settings.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let two servers share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(settings.listen)?;
    socket.listen(BACKLOG)
}

async fn start(settings: Settings, mut definitions: Vec<Definition>) -> Result<Service> {
    let store = store::open(settings.database.expose_secret()).await.context("cannot open the database")?;
    let service = Service::start(settings, store).await?;
    if let Err(error) = publish::all(&service, &mut definitions).await {
        // It may have taken over runs already.
        service.shut_down().await;
        return Err(error);
    }
    for Definition { path, warnings, .. } in &definitions {
        tracing::info!("published {}", path.display());
        warnings.iter().for_each(|warning| tracing::warn!("{}: {warning}", path.display()));
    }
    Ok(service)
}

/// Completes at SIGTERM or Ctrl-C, including one that arrives before it is first polled.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
