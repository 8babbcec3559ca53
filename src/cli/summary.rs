//! A run as people read it: a table of its tasks, and how it came out.

use std::{fmt, time::Duration};

use console::{Alignment, Style, measure_text_width, pad_str, style};

use super::terminal::plain;
use crate::model::{RunStatus, RunView, TaskState, TaskStatus, Time, Waiting, duration::Span, json};

pub struct Summary<'a>(pub &'a RunView);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunView { summary: run, tasks, result, .. } = self.0;
        let mut rows = vec![["TASK", "STATUS", "TIME", "DETAIL"].map(|title| style(title).dim().to_string())];
        rows.extend(tasks.iter().map(|(name, task)| {
            let status = task_style(task.status).apply_to(task.status).to_string();
            [plain(name), status, took(task.started_at, task.finished_at).unwrap_or_default(), detail(task)]
        }));
        write_table(f, &rows)?;

        write!(f, "\n{}: {}", run.pipeline, run_style(run.status).bold().apply_to(run.status))?;
        if let Some(time) = took(Some(run.created_at), run.finished_at) {
            write!(f, " in {time}")?;
        }
        if let Some(state) = &run.state {
            write!(f, "\nstate: {}", plain(state))?;
        }
        for waiting in &run.waiting {
            write!(f, "\nwaiting: {}", plain(&describe(waiting)))?;
        }
        if let Some(error) = &run.error {
            let place = error.task.as_ref().map(|task| format!(" in {task}")).unwrap_or_default();
            write!(f, "\n{}", plain(&format!("error{place}: {error}")))?;
        }
        match result.as_ref().filter(|result| !result.is_empty()) {
            Some(result) => write!(f, "\nresult: {:#}", serde_json::json!(result)),
            None => Ok(()),
        }
    }
}

fn write_table<const N: usize>(f: &mut fmt::Formatter<'_>, rows: &[[String; N]]) -> fmt::Result {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    for row in rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// The one thing most worth knowing about a task.
fn detail(task: &TaskState) -> String {
    let output = task.output.as_ref().filter(|output| !output.is_empty());
    let text = match (&task.error, &task.reason, output) {
        (Some(error), ..) => error.to_string(),
        (None, Some(reason), _) => reason.clone(),
        (None, None, Some(output)) => serde_json::json!(output).to_string(),
        (None, None, None) => String::new(),
    };
    let attempts = if task.attempts > 1 { format!("({} attempts) ", task.attempts) } else { String::new() };
    attempts + &plain(&json::excerpt(&text))
}

fn describe(waiting: &Waiting) -> String {
    let mut text = format!("{} for {}", waiting.task.as_deref().unwrap_or("the run"), waiting.kind);
    if !waiting.events.is_empty() {
        text += &format!(" {}", waiting.events.join(" or "));
    }
    if let Some(reason) = &waiting.reason {
        text += &format!(" ({reason})");
    }
    text
}

fn took(start: Option<Time>, end: Option<Time>) -> Option<String> {
    let time = end?.since(start?);
    Some(match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => Span(Duration::from_secs(seconds)).to_string(),
    })
}

fn task_style(status: TaskStatus) -> Style {
    match status {
        TaskStatus::Success => Style::new().green(),
        TaskStatus::Failure => Style::new().red(),
        TaskStatus::Running | TaskStatus::Blocked => Style::new().yellow(),
        TaskStatus::Init | TaskStatus::Skipped | TaskStatus::Omitted | TaskStatus::Cancelled => {
            Style::new().dim()
        }
    }
}

fn run_style(status: RunStatus) -> Style {
    match status {
        RunStatus::Success => Style::new().green(),
        RunStatus::Failure | RunStatus::Cancelled => Style::new().red(),
        RunStatus::Queued | RunStatus::Running | RunStatus::Blocked => Style::new().yellow(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::RunId;

    #[test]
    fn lines_up_tasks_and_keeps_their_text_inert() {
        let (start, end) = ("2027-01-31T15:04:05Z", "2027-01-31T15:04:06.5Z");
        let error = json!({"code": "declined", "message": "no\n\u{1b}[2Jfunds", "task": "charge"});
        let run = json!({
            "id": RunId::generate(), "pipeline": "order", "version": 1, "status": "failure", "labels": {},
            "error": error, "waiting": [], "created_at": start, "finished_at": end, "input": {}, "data": {},
            "tasks": {
                "予約": {"status": "success", "attempts": 1, "output": {"n": u64::MAX}, "started_at": start, "finished_at": start},
                "charge": {"status": "failure", "attempts": 2, "error": error, "started_at": start, "finished_at": end},
                "ship": {"status": "omitted", "attempts": 0},
            },
        });
        let shown = Summary(&serde_json::from_value(run).unwrap()).to_string();
        let expected = [
            "TASK    STATUS   TIME  DETAIL",
            "予約    success  0ms   {\"n\":18446744073709551615}",
            "charge  failure  1.5s  (2 attempts) declined: no  [2Jfunds",
            "ship    omitted",
            "",
            "order: failure in 1.5s",
            "error in charge: declined: no  [2Jfunds",
        ];
        assert_eq!(console::strip_ansi_codes(&shown), expected.join("\n"));
    }
}
