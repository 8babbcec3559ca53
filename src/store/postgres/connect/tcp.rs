//! Opens a TCP connection with the `keepalives` parameters and `tcp_user_timeout`.

use std::{io, net::SocketAddr, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::{Invalid, parameters::Parameters};

/// `None` is a parameter that was not given, and 0 asks for the system's default.
#[derive(Default, PartialEq)]
pub struct TcpOptions {
    keepalives: Option<u32>,
    idle_seconds: Option<u32>,
    interval_seconds: Option<u32>,
    count: Option<u32>,
    user_timeout_millis: Option<u32>,
}

impl TcpOptions {
    pub fn new(parameters: &Parameters) -> Result<Self, Invalid> {
        Ok(Self {
            keepalives: parameters.number("keepalives")?,
            idle_seconds: parameters.number("keepalives_idle")?,
            interval_seconds: parameters.number("keepalives_interval")?,
            count: parameters.number("keepalives_count")?,
            user_timeout_millis: parameters.number("tcp_user_timeout")?,
        })
    }

    pub fn are_given(&self) -> bool {
        *self != Self::default()
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        if self.keepalives != Some(0) {
            socket.set_tcp_keepalive(&self.keepalive())?;
        }
        #[cfg(target_os = "linux")]
        if let Some(millis) = self.user_timeout_millis {
            socket.set_tcp_user_timeout(Some(Duration::from_millis(millis.into())))?;
        }
        Ok(stream)
    }

    fn keepalive(&self) -> TcpKeepalive {
        let mut keepalive = TcpKeepalive::new();
        if let Some(seconds @ 1..) = self.idle_seconds {
            keepalive = keepalive.with_time(Duration::from_secs(seconds.into()));
        }
        if let Some(seconds @ 1..) = self.interval_seconds {
            keepalive = keepalive.with_interval(Duration::from_secs(seconds.into()));
        }
        if let Some(count @ 1..) = self.count {
            keepalive = keepalive.with_retries(count);
        }
        keepalive
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_socket_gets_the_options() {
        let url =
            "postgres://?keepalives_idle=7&keepalives_interval=8&keepalives_count=9&tcp_user_timeout=4000";
        let options = TcpOptions::new(&Parameters::read(url, |_| None).unwrap()).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = options.connect(listener.local_addr().unwrap()).await.unwrap();
        let socket = SockRef::from(&stream);
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap().as_secs(), 7);
        assert_eq!(socket.tcp_keepalive_interval().unwrap().as_secs(), 8);
        assert_eq!(socket.tcp_keepalive_retries().unwrap(), 9);
        assert_eq!(socket.tcp_user_timeout().unwrap(), Some(Duration::from_secs(4)));
    }
}
