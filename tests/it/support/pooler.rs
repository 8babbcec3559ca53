//! PgBouncer in transaction mode, in front of a test's database.

use std::{env, io::Write, process::Command};

use reqwest::Url;
use tempfile::NamedTempFile;
use tokio::net::TcpStream;

use super::{database::Database, process::Process, server::Port, until};

pub struct Pooler {
    pub process: Process,
    pub url: String,
    _held: (Port, NamedTempFile),
}

impl Pooler {
    pub async fn start(database: &Database) -> Self {
        let program = env::var("PGBOUNCER")
            .expect("this test needs PgBouncer: run scripts/test, which gets it and sets PGBOUNCER");
        let (mut url, port) = (Url::parse(database.url()).unwrap(), Port::reserve());
        let mut config = NamedTempFile::new().unwrap();
        // Fewer server connections than the nodes open, handed out in turn, so that none can be counted on.
        write!(
            config,
            "[databases]\n* = host={} port={} user={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 8\nserver_round_robin = 1\n\
             ignore_startup_parameters = options\nlog_connections = 0\nlog_disconnections = 0\n",
            url.host_str().unwrap(),
            url.port().unwrap_or(5432),
            url.username(),
            port.address.port(),
        )
        .unwrap();
        let mut command = Command::new(program);
        // It refuses to run as root.
        if Command::new("id").arg("-u").output().unwrap().stdout == b"0\n" {
            command.args(["--user", "nobody"]);
        }
        command.arg(config.path());
        let process = Process::spawn("PgBouncer", command);
        until("PgBouncer to listen", async || TcpStream::connect(port.address).await.is_ok()).await;
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(port.address.port())).unwrap();
        Self { process, url: url.into(), _held: (port, config) }
    }
}
