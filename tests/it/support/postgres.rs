//! A whole Postgres for one test, which may reconfigure it.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use reqwest::Url;

use super::until;

/// Stopped and removed when dropped. Its superuser is `weir`, and its database `postgres`.
pub struct Postgres {
    pub port: u16,
    /// The folder of its data and its Unix socket.
    pub data: PathBuf,
    script: Child,
}

impl Postgres {
    pub fn start() -> Self {
        // The script cleans up when its input ends, so even a test that is killed leaves nothing.
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/with-postgres"))
            .args(["sh", "-c", "echo $WEIR_TEST_POSTGRES $WEIR_TEST_POSTGRES_DATA; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(script.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let (url, data) = line.trim_end().split_once(' ').expect("Postgres starts");
        Self { port: Url::parse(url).unwrap().port().unwrap(), data: data.into(), script }
    }

    pub fn url(&self) -> String {
        format!("postgres://weir@127.0.0.1:{}/postgres", self.port)
    }

    /// Goes by the Unix socket, which stays open to the superuser.
    pub fn sql(&self, sql: &str) -> String {
        run_sql(&format!("postgres://weir@:{}/postgres?host={}", self.port, self.data.display()), sql)
    }

    /// Puts a file into the data folder, as Postgres's own.
    pub fn install(&self, name: &str, contents: impl AsRef<[u8]>) {
        let (path, owner) = (self.data.join(name), fs::metadata(&self.data).unwrap());
        write_private(&path, contents);
        chown(path, Some(owner.uid()), Some(owner.gid())).unwrap();
    }

    /// Replaces the rules of `pg_hba.conf` for TCP.
    pub async fn admit(&self, rules: &str) {
        self.install("pg_hba.conf", format!("local all all trust\n{rules}\n"));
        self.configure(&[]).await;
    }

    /// Waits until new sessions have these settings, and all that is installed.
    pub async fn configure(&self, settings: &[&str]) {
        for setting in settings {
            self.sql(&format!("ALTER SYSTEM SET {setting}"));
        }
        let before = self.sql("SELECT pg_conf_load_time()");
        self.sql("SELECT pg_reload_conf()");
        until("Postgres to reload", async || self.sql("SELECT pg_conf_load_time()") != before).await;
    }

    /// Restarts it as a standby that follows nobody.
    pub fn demote(&self) {
        self.install("standby.signal", "");
        let owner = fs::metadata(&self.data).unwrap();
        let mut pg_ctl = program("pg_ctl");
        pg_ctl.args(["restart", "--silent", "--wait", "--log=log", "--pgdata"]).arg(&self.data);
        assert!(pg_ctl.current_dir(&self.data).uid(owner.uid()).gid(owner.gid()).status().unwrap().success());
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // `wait` closes the script's input first.
        self.script.wait().unwrap();
    }
}

pub fn write_private(path: &Path, contents: impl AsRef<[u8]>) {
    fs::write(path, contents).unwrap();
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
}

/// Takes away the `PG*` variables of whoever runs the tests.
pub fn without_libpq_variables(mut command: Command) -> Command {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
    command
}

fn program(name: &str) -> Command {
    let folder =
        env::var_os("PG_BIN").expect("this test needs Postgres: run scripts/test, which sets PG_BIN");
    // It may hold links to the server's programs alone.
    let initdb = Path::new(&folder).join("initdb").canonicalize().unwrap();
    without_libpq_variables(Command::new(initdb.with_file_name(name)))
}

pub fn psql(url: &str, sql: &str) -> Command {
    let mut psql = program("psql");
    psql.args([
        "--no-psqlrc",
        "--no-password",
        "--no-align",
        "--tuples-only",
        "--quiet",
        "--command",
        sql,
        url,
    ]);
    psql
}

/// What psql prints.
pub fn run_sql(url: &str, sql: &str) -> String {
    let output = psql(url, sql).output().unwrap();
    assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}
