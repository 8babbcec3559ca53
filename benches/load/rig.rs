//! A server with a worker, on a database of its own, and what can be read off them.

use std::{fs, time::Duration};

use sqlx::{Connection as _, PgConnection};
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

    /// The server's resident memory.
    pub fn mebibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server.process.id())).unwrap();
        let kibibytes = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        kibibytes.unwrap().parse::<u64>().unwrap() >> 10
    }
}

pub fn echo_worker(url: &str, credentials: Credentials) -> Crew {
    Crew::start(Worker::new([url]).credentials(credentials).slots(4096).serve(echo("demo/Echo")))
}

/// Starts runs of a chain of three, and waits for each.
pub async fn drive_chain(urls: &[&str], clients: usize) -> Timings {
    drive(urls, clients, ROUND, async |http, _| drop(http.start(start(""), CHAIN_RESULT).await)).await
}
