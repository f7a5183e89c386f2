//! Accepting HTTP connections: the one loop behind the proxy, the admin port and the webhook.

mod activity;
mod connection;
mod door;
mod hangup;
mod long_url;
mod oversized;
mod room;
mod socket;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use activity::Activity;
use bytes::Bytes;
pub use connection::MAX_HEADERS;
pub use door::AcceptGate;
pub use hangup::{Hangup, Severed};
use http::{Request, Response};
use hyper::body::Incoming;
pub use long_url::LongUrlWarning;
use room::Room;
pub use socket::bind;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use crate::throttle::Throttle;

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

    /// What the handler shuts to have new connections refused. By default it stays open.
    fn door(&self) -> AcceptGate {
        AcceptGate::default()
    }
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
    let (door, address) = (handler.door(), socket.local_addr());
    let accept = async {
        let mut socket = socket;
        loop {
            let stream = match &address {
                Ok(address) => tokio::select! {
                    biased;
                    () = door.until_shut() => {
                        socket = door.sit_out(socket, *address).await;
                        continue;
                    }
                    stream = next_connection(&socket, &failing) => stream,
                },
                // Without its address the socket could not be opened again.
                Err(_) => next_connection(&socket, &failing).await,
            };
            let (activity, handshakes) = (Arc::<Activity>::default(), handshakes.clone());
            let served = connection::serve(
                stream,
                tls.clone(),
                limits,
                activity.clone(),
                shutdown.child_token(),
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
    room.wait_until_empty().await;
}

async fn next_connection(socket: &TcpListener, failing: &Throttle) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                // Usually out of file descriptors: retrying at once would spin.
                if let Some(suppressed) = failing.admit() {
                    tracing::warn!(%error, suppressed, "cannot accept a connection");
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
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
