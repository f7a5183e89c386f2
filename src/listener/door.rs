//! A listening socket that can refuse connections for a while, as a stopped server's address does.

use std::{net::SocketAddr, time::Duration};

use socket2::Socket;
use tokio::{net::TcpListener, sync::watch};

use super::socket;
use crate::throttle::Throttle;

const BIND_RETRY: Duration = Duration::from_millis(50);

/// Whether a listener takes new connections. Those that it has are not affected.
#[derive(Clone, Default)]
pub struct AcceptGate {
    is_shut: watch::Sender<bool>,
}

impl AcceptGate {
    pub fn shut(&self) {
        self.is_shut.send_replace(true);
    }

    pub fn open(&self) {
        self.is_shut.send_replace(false);
    }

    pub(super) async fn until_shut(&self) {
        let _ = self.is_shut.subscribe().wait_for(|shut| *shut).await;
    }

    /// Closes `listener`, and gives a new one on its `address` once the door is open again.
    pub(super) async fn sit_out(&self, listener: TcpListener, address: SocketAddr) -> TcpListener {
        drop(listener);
        let claim = claim(address);
        let _ = self.is_shut.subscribe().wait_for(|shut| !shut).await;
        drop(claim);
        let failing = Throttle::default();
        loop {
            match socket::bind(address) {
                Ok(listener) => return listener,
                Err(error) if failing.admit().is_some() => {
                    tracing::error!(%error, "cannot take connections again; retrying");
                }
                Err(_) => {}
            }
            tokio::time::sleep(BIND_RETRY).await;
        }
    }
}

/// Keeps the port from other servers and from outgoing connections. Only Linux is known to refuse
/// a connection to a socket that is bound but not listening, instead of ignoring it.
fn claim(address: SocketAddr) -> Option<Socket> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let socket = socket::bound(address).ok()?;
    socket.set_reuse_address(false).ok()?;
    Some(socket)
}
