//! `weir watch`: a run's history as it happens, across broken connections and restarts.

use std::{
    io,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use console::style;
use reqwest::header::ACCEPT;

use super::{
    connection::Connection,
    selection::{RUN_HELP, RunPath},
    verbatim::Verbatim,
};
use crate::{
    cli::{
        progress::Progress,
        summary::{self, Summary},
        terminal::{self, plain},
    },
    model::{self, Code, Entry, RunView, json},
};

/// How long the server may be away.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "With --json, each entry is one line. Exit status: 0 success, 1 failure or cancelled."
)]
pub struct Args {
    #[arg(help = RUN_HELP)]
    run: RunPath,
}

pub async fn execute(server: &Connection, args: Args) -> Result<ExitCode> {
    let run: RunView = server.ask(server.get(&args.run.join(&[]))?).await?;
    let progress = Progress::new(&run.summary.pipeline)?;
    // By id, since a key may pass to a newer run.
    let mut watch = Watch { server, run: run.summary.id.into(), progress, seen: 0, away_since: None };
    let run = watch.until_ended().await?;
    drop(watch);
    if !server.wants_json {
        terminal::print(format_args!("\n{}", Summary(&run)))?;
    }
    Ok(summary::exit_code(&run.summary))
}

/// Whether asking again may help.
pub fn is_passing(error: &anyhow::Error) -> bool {
    let may_pass = |refusal: &model::Error| {
        matches!(refusal.code, Code::Overloaded | Code::Unavailable | Code::Internal)
    };
    let is_ours = error.is::<io::Error>() || error.is::<serde_json::Error>();
    !is_ours && error.downcast_ref().is_none_or(may_pass)
}

struct Watch<'a> {
    server: &'a Connection,
    run: RunPath,
    progress: Progress,
    /// The number of the last entry shown.
    seen: u64,
    away_since: Option<Instant>,
}

impl Watch<'_> {
    async fn until_ended(&mut self) -> Result<RunView> {
        loop {
            let seen = self.seen;
            match self.connect().await {
                Ok(run) if run.summary.has_ended() => return Ok(run),
                Ok(_) if self.seen > seen => continue,
                Ok(_) => {}
                Err(error) => self.bear(error)?,
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Gives the error back unless connecting again may help.
    fn bear(&mut self, error: anyhow::Error) -> Result<()> {
        let is_late = self.away_since.is_some_and(|since| since.elapsed() > PATIENCE);
        if is_late || !is_passing(&error) {
            return Err(error);
        }
        if self.away_since.is_none() {
            self.away_since = Some(Instant::now());
            self.progress.suspend(|| terminal::note("lost the server; trying again"));
        }
        Ok(())
    }

    /// Shows one stream, and gives the run as it was before: if that had ended, no entry is left.
    async fn connect(&mut self) -> Result<RunView> {
        let server = self.server;
        let run = server.ask(server.get(&self.run.join(&[]))?).await?;
        let request = server.get(&self.run.join(&["history"]))?.header(ACCEPT, "text/event-stream");
        let mut stream = server.send(request.header("last-event-id", self.seen)).await?;
        self.away_since = None;
        let mut line = Vec::new();
        while let Some(chunk) = stream.chunk().await? {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if line.ends_with(b"\n") {
                    line.strip_prefix(b"data:").map_or(Ok(()), |data| self.show(data))?;
                    line.clear();
                }
            }
        }
        Ok(run)
    }

    /// An event's data is one line: an entry, or a refusal.
    fn show(&mut self, data: &[u8]) -> Result<()> {
        let entry: Verbatim<Entry> = match serde_json::from_slice(data) {
            Ok(entry) => entry,
            Err(_) => return Err(serde_json::from_slice::<model::Error>(data)?.into()),
        };
        let text = if self.server.wants_json { serde_json::to_string(&entry)? } else { describe(&entry) };
        self.progress.suspend(|| terminal::print(text))?;
        self.seen = entry.seq;
        self.progress.note(entry.value);
        Ok(())
    }
}

fn describe(entry: &Verbatim<Entry>) -> String {
    let detail = &entry.detail;
    let parts = [
        entry.task.as_deref().map(plain),
        entry.status.map(summary::task_status),
        entry.attempt.filter(|&attempt| attempt > 1).map(|attempt| format!("(attempt {attempt})")),
        detail.event.as_deref().map(plain),
        detail.node.as_deref().map(plain),
        detail.from.as_ref().and_then(|from| Some(format!("{} ->", plain(from.as_ref()?)))),
        detail.to.as_deref().map(plain),
        detail.error.as_ref().map(|error| plain(&json::excerpt(&error.to_string()))),
        detail.reason.as_deref().map(|reason| format!("({})", plain(&json::excerpt(reason)))),
        detail.by.as_deref().map(|by| format!("by {}", plain(by))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let (time, kind) = (style(terminal::time(entry.at)).dim(), plain(&json::as_text(&entry.json["type"])));
    format!("{time}  {kind:14}  {}", parts.join(" ")).trim_end().to_owned()
}
