//! Runs a sqlx connection over a stream that weir has opened. sqlx takes neither a stream nor a
//! certificate verifier, so it connects to a Unix socket of this process, and a task copies the bytes.

use std::{io, path::PathBuf, process};

use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader, copy_buf, split},
    net::{UnixListener, UnixStream},
};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

const BUFFER_BYTES: usize = 64 << 10;

pub async fn connect(
    options: PgConnectOptions,
    server: impl AsyncRead + AsyncWrite + Send + 'static,
) -> sqlx::Result<PgConnection> {
    let (folder, _temporary) = socket_folder()?;
    let listener = UnixListener::bind(folder.join(format!(".s.PGSQL.{}", options.get_port())))?;
    let relay =
        AbortOnDropHandle::new(tokio::spawn(async { copy(accept_own(listener).await?, server).await }));
    match options.socket(folder).connect().await {
        Ok(connection) => {
            drop(relay.detach());
            Ok(connection)
        }
        // sqlx sees only that its socket closed. The cause, such as a TLS alert, is the relay's error.
        Err(sqlx::Error::Io(error)) => Err(relay.await.ok().and_then(Result::err).unwrap_or(error).into()),
        Err(error) => Err(error),
    }
}

/// Linux's abstract namespace needs no writable file system.
fn socket_folder() -> io::Result<(PathBuf, Option<TempDir>)> {
    if cfg!(target_os = "linux") {
        return Ok((format!("\0weir-{}", Uuid::new_v4()).into(), None));
    }
    let folder = TempDir::new()?;
    Ok((folder.path().to_owned(), Some(folder)))
}

/// Any process may connect to the socket, and would be logged in by weir's client certificate.
async fn accept_own(listener: UnixListener) -> io::Result<UnixStream> {
    loop {
        let (stream, _) = listener.accept().await?;
        if stream.peer_cred()?.pid() == Some(process::id().cast_signed()) {
            return Ok(stream);
        }
    }
}

/// Ends when either side closes. `copy_bidirectional` would wait for both, and a server may be silent.
async fn copy(mut driver: UnixStream, server: impl AsyncRead + AsyncWrite) -> io::Result<u64> {
    let (from_driver, mut to_driver) = driver.split();
    let (from_server, mut to_server) = split(server);
    let mut from_driver = BufReader::with_capacity(BUFFER_BYTES, from_driver);
    let mut from_server = BufReader::with_capacity(BUFFER_BYTES, from_server);
    tokio::select! {
        // A server's last words say why a write to it fails.
        biased;
        ended = copy_buf(&mut from_server, &mut to_driver) => ended,
        ended = copy_buf(&mut from_driver, &mut to_server) => ended,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn another_process_is_not_relayed() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path).unwrap();
        let script =
            "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); s.send(b'x')";
        assert!(process::Command::new("python3").args(["-c", script]).arg(&path).status().unwrap().success());
        UnixStream::connect(&path).await.unwrap().write_u8(b'y').await.unwrap();
        assert_eq!(accept_own(listener).await.unwrap().read_u8().await.unwrap(), b'y');
    }
}
