//! `weir token`.

use std::process::ExitCode;

use anyhow::Result;

use super::connection::Connection;
use crate::{
    cli::{
        terminal::{self, optional, plain},
        values,
    },
    model::{Name, NewToken, Role, Token},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tokens
    List,
    /// Make a token and print it. It is shown only this once
    Create {
        /// Who it is for, as history will name them
        name: Name,
        /// viewer, operator, worker or admin
        #[arg(long, value_parser = values::word::<Role>)]
        role: Role,
    },
    /// Revoke a token
    #[command(alias = "revoke")]
    Delete {
        /// Its id, as `weir token list` shows it
        id: String,
    },
}

pub async fn execute(server: &Connection, args: Args) -> Result<ExitCode> {
    match args.command {
        Command::List => {
            let row = |token: &Token| {
                [
                    token.id.to_string(),
                    plain(&token.name),
                    token.role.to_string(),
                    terminal::time(token.created_at),
                ]
            };
            server.print_all("tokens", ["ID", "NAME", "ROLE", "CREATED"], row).await
        }
        Command::Create { name, role } => {
            let token: Token = server.ask(server.post(&["tokens"], &NewToken { name, role })?).await?;
            if !server.wants_json {
                terminal::note(format_args!(
                    "The token has the id {}, and is shown only this once:",
                    token.id
                ));
            }
            server.print(&token, optional(token.token.as_ref()))
        }
        Command::Delete { id } => server.delete("tokens", &id).await,
    }
}
