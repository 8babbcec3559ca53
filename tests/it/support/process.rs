//! A child process that dies with its test, and whose output is shown if the test fails.

use std::{
    fs,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use tempfile::NamedTempFile;

use super::until_some;

const LINES_SHOWN: usize = 60;

pub struct Process {
    name: String,
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(name: impl Into<String>, mut command: Command) -> Self {
        let name = name.into();
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, command, child, log }
    }

    /// Kills it if it still runs, and runs the same command again.
    pub fn respawn(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its stdout and stderr so far, over all its lives.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        until_some(&format!("{} to exit", self.name), async || self.exit_status()).await
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    /// Sends `TERM`, `STOP` or `CONT`.
    pub fn signal(&mut self, signal: &str) {
        // Once it has been reaped, its id may be another's.
        assert_eq!(self.exit_status(), None, "{} has exited", self.name);
        // The shell's own `kill`, since a small system has no such program.
        let kill = format!("kill -{signal} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        // Its other threads run on until the one that took the signal gets a core.
        let is_running = |stat: String| !stat.contains(") T ");
        while signal == "STOP"
            && fs::read_to_string(format!("/proc/{}/stat", self.id())).is_ok_and(is_running)
        {
            thread::yield_now();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("--- the end of the log of {} ---\n{tail}", self.name);
        }
    }
}
