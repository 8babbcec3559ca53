//! A URL means to weir what it means to libpq. Each is given to both weir and psql.

mod hosts;
mod logins;
mod tls;

use std::{fs, process::Command};

use Outcome::*;
use tempfile::TempDir;
use uuid::Uuid;

use crate::support::{
    postgres::{Postgres, psql, without_libpq_variables, write_private},
    server::{Server, weir},
};

/// Every password and passphrase has this in it.
const SECRET: &str = "hunter2";

type Variables<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Copy)]
enum Outcome {
    Plain,
    Encrypted,
    /// With these words in weir's message.
    Refused(&'static str),
}

/// A Postgres, and a folder that is its clients' home and working directory.
struct Rig {
    postgres: Postgres,
    home: TempDir,
}

impl Rig {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join(".postgresql")).unwrap();
        Self { postgres: Postgres::start(), home }
    }

    fn url(&self, query: &str) -> String {
        format!("{}?{query}", self.postgres.url())
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.path().join(file)).unwrap()
    }

    fn write(&self, file: &str, contents: &str) {
        write_private(&self.home.path().join(file), contents);
    }

    fn at_home(&self, command: Command) -> Command {
        let mut command = without_libpq_variables(command);
        command.current_dir(&self.home).env("HOME", self.home.path());
        command
    }

    fn spawn(&self, url: &str, variables: Variables) -> Server {
        Server::spawn_from(self.at_home(weir()), url, variables)
    }

    async fn check_queries(&self, cases: &[(&str, Outcome)]) {
        for &(query, expected) in cases {
            self.check(&self.url(query), &[], expected).await;
        }
    }

    async fn check(&self, url: &str, variables: Variables<'_>, expected: Outcome) {
        let mut psql = self.at_home(psql(url, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"));
        let output = psql.envs(variables.iter().copied()).output().unwrap();
        let (answer, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert_eq!(answer.trim_end(), expected.ssl_column(), "psql with {url} {variables:?}: {errors}");
        self.check_weir(url, variables, expected).await;
    }

    /// For what weir refuses though libpq does not, and what only a recent libpq has.
    async fn check_weir(&self, url: &str, variables: Variables<'_>, expected: Outcome) {
        let name = Uuid::new_v4().to_string();
        let mut server =
            self.spawn(url, &[variables, &[("PGAPPNAME", &name), ("WEIR_LOG_LEVEL", "trace")]].concat());
        let has_come_up = server.comes_up().await;
        let log = server.process.log();
        assert!(!log.contains(SECRET), "{url} {variables:?}");
        if let Refused(words) = expected {
            assert!(!has_come_up && log.contains(words), "{url} {variables:?} is not refused for {words}");
        } else {
            let sessions = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)";
            let ssl = self.postgres.sql(&format!("{sessions} WHERE application_name = '{name}'"));
            assert_eq!((has_come_up, ssl.as_str()), (true, expected.ssl_column()), "{url} {variables:?}");
        }
    }
}

impl Outcome {
    fn ssl_column(self) -> &'static str {
        match self {
            Plain => "f",
            Encrypted => "t",
            Refused(_) => "",
        }
    }
}
