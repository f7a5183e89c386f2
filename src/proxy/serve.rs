//! The proxy, as the listener sees it.

use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;

use super::{Proxy, body::Body};
use crate::listener::{Handler, Peer};

impl Handler for Proxy {
    type Body = Body;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Body> {
        self.respond(request).await
    }
}
