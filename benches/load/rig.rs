//! A server with a worker, on a database of its own, and what can be read off them.

use std::{
    fs,
    time::{Duration, Instant},
};

use sqlx::{Connection as _, PgConnection};
use tokio::time::sleep;
use weir::client::{Credentials, worker::Worker};

use crate::{
    definitions::{CHAIN_RESULT, start},
    generator::{Amount, Timings, drive},
    support::{
        database::Database,
        server::Server,
        worker::{Crew, echo},
    },
};

pub const CLIENTS: usize = 256;
pub const ROUND: Amount = Amount::For(Duration::from_secs(4));
const LONGEST_WAIT: Duration = Duration::from_secs(900);

pub struct Rig {
    #[expect(dead_code, reason = "it works until it is dropped")]
    pub worker: Option<Crew>,
    pub server: Server,
    pub database: Database,
}

impl Rig {
    pub async fn on_postgres(definition: &str) -> Self {
        Self::new(Database::postgres().await, &[], definition).await
    }

    pub async fn new(database: Database, variables: &[(&str, &str)], definition: &str) -> Self {
        let server = Server::start_with(&database, variables).await;
        server.publish(definition).await;
        let token = variables.iter().find(|(name, _)| *name == "WEIR_TOKEN");
        let credentials = token.map(|(_, token)| Credentials::token(token).unwrap()).unwrap_or_default();
        Self { worker: Some(echo_worker(server.url(), credentials)), server, database }
    }

    pub async fn sql(&self) -> PgConnection {
        PgConnection::connect(self.database.url()).await.unwrap()
    }

    /// How many statements a second the server makes while it is left alone. Each is a transaction, and Postgres
    /// reports those with a delay of up to 10 s.
    pub async fn idle_statements(&self) -> f64 {
        const LENGTH: Duration = Duration::from_secs(30);
        let mut sql = self.sql().await;
        let mut count_after = async |pause| {
            sleep(pause).await;
            let count =
                "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()";
            sqlx::query_scalar::<_, i64>(count).fetch_one(&mut sql).await.unwrap()
        };
        let (before, after) = (count_after(Duration::from_secs(12)).await, count_after(LENGTH).await);
        (after - before) as f64 / LENGTH.as_secs_f64()
    }

    /// The server's resident memory.
    pub fn mebibytes(&self) -> u64 {
        self.memory("VmRSS:")
    }

    pub fn peak_mebibytes(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server.process.id())).unwrap();
        let kibibytes = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
        kibibytes.unwrap().parse::<u64>().unwrap() >> 10
    }

    pub async fn gauge(&self, name: &str) -> f64 {
        let metrics = self.server.get("/metrics").await.ok();
        let value = metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix(name));
        value.unwrap().trim().parse().unwrap()
    }

    /// Starts runs, and waits for none. Each start must be accepted.
    pub async fn start_many(&self, count: u64, body: impl Fn(u64) -> String) {
        drive(&[self.server.url()], CLIENTS, Amount::Count(count), async |http, number| {
            http.post("/runs", None, body(number), "id").await;
        })
        .await;
    }

    pub async fn unsettled(&self) -> i64 {
        sqlx::query_scalar("SELECT count(*) FROM weir_runs").fetch_one(&mut self.sql().await).await.unwrap()
    }

    pub async fn until_settled(&self) {
        let (mut sql, newest) = (self.sql().await, "SELECT id FROM weir_runs ORDER BY id DESC LIMIT 1");
        let is_empty = async || sqlx::query(newest).fetch_optional(&mut sql).await.unwrap().is_none();
        self.until("all runs to end", is_empty).await;
    }

    pub async fn until_parked(&self) {
        self.until("all runs to be parked", async || self.gauge("weir_runs_in_memory").await == 0.0).await;
    }

    /// Has more patience than a test.
    pub async fn until(&self, what: &str, mut holds: impl AsyncFnMut() -> bool) {
        let began = Instant::now();
        while !holds().await {
            assert!(
                began.elapsed() < LONGEST_WAIT,
                "gave up waiting for {what}: {}",
                self.server.process.log()
            );
            sleep(Duration::from_millis(100)).await;
        }
    }
}

pub fn echo_worker(url: &str, credentials: Credentials) -> Crew {
    Crew::start(Worker::new([url]).credentials(credentials).slots(4096).serve(echo("demo/Echo")))
}

/// Starts runs of a chain of three, and waits for each.
pub async fn drive_chain(urls: &[&str], clients: usize) -> Timings {
    drive(urls, clients, ROUND, async |http, _| drop(http.start(start(""), CHAIN_RESULT).await)).await
}
