//! The command line. Each command translates to and from the service, and holds no rule of its own.

mod check;
mod files;
mod graph;
mod local;
mod progress;
mod publish;
mod report;
mod run;
mod serve;
mod settings;
mod summary;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use console::style;

/// Runs pipelines, rule trees, state machines and saga flows durably.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    /// Serve REST and gRPC on one port
    Serve(serve::Args),
    /// Run a definition here, with no server and no files left
    Run(run::Args),
    /// Check definitions as publishing them would
    Check(check::Args),
    /// Print a definition as a Mermaid flowchart
    Graph(graph::Args),
}

pub async fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Serve(args) => serve::execute(args).await,
        Command::Run(args) => run::execute(args).await,
        Command::Check(args) => check::execute(args).await,
        Command::Graph(args) => graph::execute(args),
    };
    done.unwrap_or_else(|error| {
        terminal::note(format_args!("{}: {error:#}", style("error").for_stderr().red().bold()));
        ExitCode::FAILURE
    })
}
