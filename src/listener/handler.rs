//! What a server has to implement to run behind the listener.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use tower::BoxError;

use super::accept_gate::AcceptGate;

/// Replies to the requests of one listener.
pub trait Handler: Send + Sync + 'static {
    /// The body of a reply.
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static;

    /// Replies to one request. The future is dropped if the client disconnects.
    fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
    ) -> impl Future<Output = Response<Self::Body>> + Send;

    /// The gate that the handler closes to have new connections refused. By default it stays open.
    fn accept_gate(&self) -> AcceptGate {
        AcceptGate::default()
    }
}

/// The addresses of both ends of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    /// The client's address.
    pub remote: SocketAddr,
    /// The address that the client connected to.
    pub local: SocketAddr,
}

impl Peer {
    /// Whether both ends are loopback addresses. The client's alone would not do, since a service
    /// mesh connects to the pod's address from a loopback one.
    pub fn is_loopback(&self) -> bool {
        [self.remote, self.local]
            .iter()
            .all(|end| end.ip().to_canonical().is_loopback())
    }
}
