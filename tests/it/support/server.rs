//! The real `weir serve`, on a port of its own.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
    ops::Deref,
    process::{Command, ExitStatus},
};

use tokio::net::TcpSocket;
use weir::client::{Client, Credentials};

use super::{database::Database, process::Process, rest::Rest, until_some};

/// The `weir` binary, with none of the `WEIR_` variables of whoever runs the tests.
pub fn weir() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WEIR_")) {
        command.env_remove(name);
    }
    command
}

/// Killed when dropped. Derefs to a [`Rest`] client, which has the token if `WEIR_TOKEN` is set.
pub struct Server {
    pub process: Process,
    rest: Rest,
    _port: Port,
}

impl Server {
    pub async fn start(database: &Database) -> Self {
        Self::start_with(database, &[]).await
    }

    pub async fn start_with(database: &Database, variables: &[(&str, &str)]) -> Self {
        let mut server = Self::spawn(database, variables);
        server.ready().await;
        server
    }

    /// Does not wait for it, so it suits a server that should refuse to start.
    pub fn spawn(database: &Database, variables: &[(&str, &str)]) -> Self {
        Self::spawn_from(weir(), database.url(), variables)
    }

    /// Like `spawn`, with any command for weir and any URL.
    pub fn spawn_from(mut command: Command, database: &str, variables: &[(&str, &str)]) -> Self {
        let port = Port::reserve();
        command.arg("serve").env("WEIR_LISTEN", port.address.to_string());
        command.env("WEIR_DATABASE", database).envs(variables.iter().copied());
        let token = variables.iter().find(|(name, _)| *name == "WEIR_TOKEN").map(|(_, token)| *token);
        let rest = Rest::new(format!("http://{}", port.address)).with_token(token);
        Self { process: Process::spawn(format!("weir at {}", port.address), command), rest, _port: port }
    }

    pub async fn ready(&mut self) {
        assert!(self.comes_up().await, "the server has exited");
    }

    /// Waits until it is ready or has exited.
    pub async fn comes_up(&mut self) -> bool {
        until_some("the server to be ready", async || {
            if self.process.exit_status().is_some() {
                return Some(false);
            }
            let reply = self.rest.request("GET", "/readyz").try_send().await;
            reply.is_ok_and(|reply| reply.status == 200).then_some(true)
        })
        .await
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.signal("TERM");
        self.process.exited().await
    }

    pub fn freeze(&mut self) {
        self.process.signal("STOP");
    }

    pub fn thaw(&mut self) {
        self.process.signal("CONT");
    }

    /// Kills it if it still runs, and starts it again at the same address.
    pub async fn restart(&mut self) {
        self.process.respawn();
        self.ready().await;
    }

    /// A gRPC client with no token.
    pub fn client(&self) -> Client {
        Client::new(self.url(), Credentials::default()).unwrap()
    }
}

impl Deref for Server {
    type Target = Rest;

    fn deref(&self) -> &Rest {
        &self.rest
    }
}

/// A free port on loopback, which stays free for its program across restarts.
pub struct Port {
    pub address: SocketAddr,
    /// Linux lets a listener share the port with a socket that only binds, and hands it to nobody else.
    _claim: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self { address: socket.local_addr().unwrap(), _claim: cfg!(target_os = "linux").then_some(socket) }
    }
}
