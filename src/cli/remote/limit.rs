//! `weir limit`.

use std::process::ExitCode;

use anyhow::Result;

use super::{connection::Connection, verbatim::Verbatim};
use crate::{
    cli::{
        table::Table,
        terminal::{optional, plain},
    },
    model::{LimitSpec, Rate, SharedLimit},
};

const TITLES: [&str; 4] = ["NAME", "RATE", "CONCURRENCY", "IN FLIGHT"];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the limits
    List,
    /// Show a limit
    Show { name: String },
    /// Make a limit, or replace one
    Set {
        name: String,
        /// Such as 10/s, 100/m or 5/30s
        #[arg(long, required_unless_present = "concurrency")]
        rate: Option<Rate>,
        /// The most attempts in flight at once
        #[arg(long, value_name = "N")]
        concurrency: Option<u32>,
    },
    /// Delete a limit
    Delete { name: String },
}

pub async fn execute(server: &Connection, args: Args) -> Result<ExitCode> {
    let request = match args.command {
        Command::List => return server.print_all("limits", TITLES, row).await,
        Command::Delete { name } => return server.delete("limits", &name).await,
        Command::Show { name } => server.get(&["limits", &name]),
        Command::Set { name, rate, concurrency } => {
            server.put(&["limits", &name], &LimitSpec { rate, concurrency })
        }
    };
    let limit: Verbatim<SharedLimit> = server.ask(request?).await?;
    server.print(&limit, Table::new(TITLES, [row(&limit)]))
}

fn row(limit: &SharedLimit) -> [String; 4] {
    [
        plain(&limit.name),
        optional(limit.spec.rate),
        optional(limit.spec.concurrency),
        limit.in_flight.to_string(),
    ]
}
