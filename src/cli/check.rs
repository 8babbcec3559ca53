//! `weir check`: publishes files to a service that is then thrown away.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde::Serialize;

use super::{
    files::{self, Definition},
    local, publish, report, terminal,
};
use crate::model::{Fault, Name};

#[derive(clap::Args)]
pub struct Args {
    /// Definitions in YAML or JSON, or folders of them. They may nest each other by name
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print each file's errors and warnings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Verdict<'a> {
    file: String,
    name: Option<&'a Name>,
    valid: bool,
    errors: &'a [Fault],
    warnings: &'a [Fault],
}

pub async fn execute(args: Args) -> Result<ExitCode> {
    let service = local::start().await?;
    let load = |path: &PathBuf| {
        Definition::load(path, &service.settings().limits)
            .unwrap_or_else(|error| Definition::unread(path, &error))
    };
    let mut definitions: Vec<_> = files::expand(&args.paths)?.iter().map(load).collect();
    publish::each(&service, &mut definitions).await?;

    if args.json {
        terminal::print_json(&definitions.iter().map(verdict).collect::<Vec<_>>())?;
    } else {
        for definition in &definitions {
            report::show(definition);
            let verdict = if definition.is_valid() { "ok" } else { "invalid" };
            terminal::print(format_args!("{}: {verdict}", definition.path.display()))?;
        }
    }
    Ok(if definitions.iter().all(Definition::is_valid) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn verdict(definition: &Definition) -> Verdict<'_> {
    Verdict {
        file: definition.path.display().to_string(),
        name: definition.name(),
        valid: definition.is_valid(),
        errors: &definition.errors,
        warnings: &definition.warnings,
    }
}
