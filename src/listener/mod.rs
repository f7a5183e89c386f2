//! Accepting HTTP connections: the one loop behind the proxy, the admin port and the webhook.

mod activity;
mod connection;
mod room;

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
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::throttle::Throttle;
use activity::Activity;
use room::Room;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For the TLS handshake, and then for a request's headers.
    pub header_timeout: Duration,
    /// For a connection that has served requests and has none open.
    pub idle_timeout: Duration,
    /// A further one replaces the oldest that is idle, or else waits.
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
    let mut room = Room::new(limits.connections);
    let (failing, handshakes): (Throttle, Arc<Throttle>) = Default::default();
    let accept = async {
        loop {
            let stream = match socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    // Usually out of file descriptors: retrying at once would spin.
                    if let Some(suppressed) = failing.admit() {
                        tracing::warn!(%error, suppressed, "cannot accept a connection");
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let (activity, handshakes) = (Arc::<Activity>::default(), handshakes.clone());
            let served = connection::serve(
                stream,
                tls.clone(),
                limits,
                activity.clone(),
                shutdown.clone(),
                handler.clone(),
            );
            let reported = async move {
                if let Err(error) = Box::pin(served).await {
                    report(&error, &handshakes);
                }
            };
            room.admit(activity, reported).await;
        }
    };
    shutdown.run_until_cancelled(accept).await;
    drop(socket);
    room.wait_until_empty().await;
}

/// Clients come and go, but one that fails at TLS is set up wrongly, usually with another CA.
fn report(error: &BoxError, handshakes: &Throttle) {
    let cause = error.downcast_ref().and_then(io::Error::get_ref);
    if cause.is_some_and(|cause| cause.is::<rustls::Error>())
        && let Some(suppressed) = handshakes.admit()
    {
        tracing::warn!(%error, suppressed, "a client's TLS handshake failed");
    } else {
        tracing::debug!(%error, "a client's connection failed");
    }
}
