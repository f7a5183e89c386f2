//! Lets a listener refuse connections for a while, as the address of a stopped server does.

use std::{net::SocketAddr, time::Duration};

use socket2::Socket;
use tokio::{net::TcpListener, sync::watch};

use super::socket;
use crate::throttle::Throttle;

const BIND_RETRY: Duration = Duration::from_millis(50);

/// A switch for whether a listener takes new connections. Existing connections are not affected.
/// It starts open, and its clones share its state.
#[derive(Clone, Default)]
pub struct AcceptGate {
    is_closed: watch::Sender<bool>,
}

impl AcceptGate {
    /// Makes the listener refuse new connections.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
    }

    /// Makes the listener take new connections.
    pub fn open(&self) {
        self.is_closed.send_replace(false);
    }

    /// Resolves once the gate is closed.
    pub(super) async fn closed(&self) {
        let _ = self
            .is_closed
            .subscribe()
            .wait_for(|is_closed| *is_closed)
            .await;
    }

    async fn opened(&self) {
        let _ = self
            .is_closed
            .subscribe()
            .wait_for(|is_closed| !is_closed)
            .await;
    }

    /// Closes `listener`, and returns a new one on its `address` once the gate is open again.
    pub(super) async fn refuse_until_open(
        &self,
        listener: TcpListener,
        address: SocketAddr,
    ) -> TcpListener {
        drop(listener);
        let reservation = reserve_port(address);
        self.opened().await;
        drop(reservation);
        bind_with_retries(address).await
    }
}

/// Binds `address` without listening, to keep the port from other servers and from outgoing
/// connections. Returns `None` if that is not possible, and the port then stays free.
fn reserve_port(address: SocketAddr) -> Option<Socket> {
    // Only Linux is known to refuse a connection to such a socket, instead of ignoring it.
    if !cfg!(target_os = "linux") {
        return None;
    }
    let socket = socket::bind_without_listening(address).ok()?;
    socket.set_reuse_address(false).ok()?;
    Some(socket)
}

async fn bind_with_retries(address: SocketAddr) -> TcpListener {
    let errors = Throttle::default();
    loop {
        let error = match socket::bind(address) {
            Ok(listener) => return listener,
            Err(error) => error,
        };
        if errors.admit().is_some() {
            tracing::error!(%error, "cannot take connections again; retrying");
        }
        tokio::time::sleep(BIND_RETRY).await;
    }
}
