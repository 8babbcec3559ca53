//! `weir workers`.

use std::process::ExitCode;

use anyhow::Result;

use super::connection::Connection;
use crate::{
    cli::terminal::{self, plain},
    model::Worker,
};

#[derive(clap::Args)]
pub struct Args {}

pub async fn execute(server: &Connection, _: Args) -> Result<ExitCode> {
    let row = |worker: &Worker| {
        let draining = if worker.draining { " (draining)" } else { "" };
        let components: Vec<_> = worker.components.iter().map(|component| plain(component)).collect();
        [
            plain(&worker.name),
            format!("{}/{}{draining}", worker.busy, worker.slots),
            terminal::time(worker.connected_at),
            components.join(", "),
        ]
    };
    server.print_all("workers", ["NAME", "BUSY", "CONNECTED", "COMPONENTS"], row).await
}
