//! The proxy, as the listener sees it.

use std::sync::Arc;

use http::{Request, Response};
use http_body_util::{BodyExt, combinators::MapErr};
use hyper::body::Incoming;
use tower::BoxError;

use super::{Proxy, body::Body, outage};
use crate::{
    listener::{AcceptGate, Handler, Peer},
    upstream::BodyError,
};

impl Handler for Proxy {
    type Body = MapErr<Body, fn(BodyError) -> BoxError>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Self::Body> {
        let reply = self.respond(request).await;
        if outage::is_suspected(&reply) {
            // The caller dials again at once, and must find the door as the apiserver's is.
            Box::pin(self.outage.investigate(&self.telemetry)).await;
        }
        reply.map(|body| body.map_err(outage::break_off as _))
    }

    fn door(&self) -> AcceptGate {
        self.outage.door()
    }
}
