//! Accepting HTTP connections: the one loop behind the proxy, the admin port and the webhook.

mod activity;
mod connection;

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use socket2::{Domain, Socket, Type};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For the TLS handshake, and then for a request's headers.
    pub header_timeout: Duration,
    /// For a connection that has served requests and has none open.
    pub idle_timeout: Duration,
    /// Further connections wait in the kernel's backlog.
    pub connections: usize,
}

/// Both ends of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub remote: SocketAddr,
    pub local: SocketAddr,
}

impl Peer {
    /// A service mesh dials the pod's address from a loopback one, so both ends count.
    pub fn is_loopback(&self) -> bool {
        [self.remote, self.local]
            .iter()
            .all(|end| end.ip().to_canonical().is_loopback())
    }
}

pub trait Handler: Send + Sync + 'static {
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static;

    fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
    ) -> impl Future<Output = Response<Self::Body>> + Send;
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {source}")]
pub struct BindError {
    address: SocketAddr,
    source: io::Error,
}

/// Binds `address`. `[::]` means every address of both families, or of the one that exists.
pub fn bind(address: SocketAddr) -> Result<TcpListener, BindError> {
    let bound = match bind_exactly(address) {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED
                && error.kind() != io::ErrorKind::AddrInUse =>
        {
            bind_exactly((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        other => other,
    };
    bound.map_err(|source| BindError { address, source })
}

fn bind_exactly(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    TcpListener::from_std(socket.into())
}

/// Serves until `shutdown`, then returns once the requests in flight have finished.
pub async fn serve<H: Handler>(
    socket: TcpListener,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
    shutdown: CancellationToken,
    handler: Arc<H>,
) {
    let room = Arc::new(Semaphore::new(limits.connections));
    let connections = TaskTracker::new();
    let accept = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            let stream = match socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    // Usually out of file descriptors: retrying at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let served = connection::serve(
                stream,
                tls.clone(),
                limits,
                shutdown.clone(),
                handler.clone(),
            );
            connections.spawn(async move {
                if let Err(error) = Box::pin(served).await {
                    tracing::debug!(%error, "a client's connection failed");
                }
                drop(place);
            });
        }
    };
    shutdown.run_until_cancelled(accept).await;
    drop(socket);
    connections.close();
    connections.wait().await;
}
