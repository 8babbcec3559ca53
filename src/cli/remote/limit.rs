//! `weir limit`.

use std::process::ExitCode;

use anyhow::Result;

use super::{connection::Connection, verbatim::Verbatim};
use crate::{
    cli::{
        table::Table,
        terminal::{optional, plain},
    },
    model::{LimitSpec, Quota, Rate, SharedLimit},
};

const TITLES: [&str; 6] = ["NAME", "RATE", "CONCURRENCY", "IN FLIGHT", "EACH RATE", "EACH CONCURRENCY"];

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
        #[arg(long, required_unless_present_any = ["concurrency", "each_rate", "each_concurrency"])]
        rate: Option<Rate>,
        /// The most attempts in flight at once
        #[arg(long, value_name = "N")]
        concurrency: Option<u32>,
        /// The rate for each tenant
        #[arg(long, value_name = "RATE")]
        each_rate: Option<Rate>,
        /// The most attempts of each tenant in flight at once
        #[arg(long, value_name = "N")]
        each_concurrency: Option<u32>,
    },
    /// Delete a limit
    Delete { name: String },
}

pub async fn execute(server: &Connection, args: Args) -> Result<ExitCode> {
    let request = match args.command {
        Command::List => return server.print_all("limits", TITLES, row).await,
        Command::Delete { name } => return server.delete("limits", &name).await,
        Command::Show { name } => server.get(&["limits", &name]),
        Command::Set { name, rate, concurrency, each_rate, each_concurrency } => {
            let each = Some(Quota { rate: each_rate, concurrency: each_concurrency })
                .filter(|it| *it != Quota::default());
            server.put(&["limits", &name], &LimitSpec { rate, concurrency, each })
        }
    };
    let limit: Verbatim<SharedLimit> = server.ask(request?).await?;
    server.print(&limit, Table::new(TITLES, [row(&limit)]))
}

fn row(limit: &SharedLimit) -> [String; 6] {
    [
        plain(&limit.name),
        optional(limit.spec.rate),
        optional(limit.spec.concurrency),
        limit.in_flight.to_string(),
        optional(limit.spec.each().rate),
        optional(limit.spec.each().concurrency),
    ]
}
