//! What a caller gets when its request can't be taken to the apiserver and back.

use std::sync::Arc;

use http::{HeaderValue, Method, Response, StatusCode, header, request::Parts};

use super::{body::Body, local};
use crate::upstream::{SendError, Upstream};

pub struct Outage {
    _upstream: Arc<Upstream>,
}

impl Outage {
    pub fn new(upstream: Arc<Upstream>) -> Self {
        Self {
            _upstream: upstream,
        }
    }

    pub(super) fn reply(&self, request: &Parts, error: SendError) -> Response<Body> {
        if let SendError::NotSent(_) = error {
            return local::failure(StatusCode::SERVICE_UNAVAILABLE, error);
        }
        let mut reply = local::failure(StatusCode::BAD_GATEWAY, error);
        // client-go sends a GET again after a lost connection, but after a 5xx only if asked to.
        if request.method == Method::GET {
            let soon = HeaderValue::from_static("1");
            reply.headers_mut().insert(header::RETRY_AFTER, soon);
        }
        reply
    }
}
