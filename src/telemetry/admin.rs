//! The admin listener's routes.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use super::Telemetry;
use crate::listener::{Handler, Peer};

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Admin {
    pub telemetry: Arc<Telemetry>,
    pub shutdown: CancellationToken,
}

impl Handler for Admin {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Full<Bytes>> {
        match request.uri().path() {
            // Neither the apiserver nor the watches count: restarting the proxy would mend neither.
            "/readyz" if self.shutdown.is_cancelled() => {
                reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "stopping\n")
            }
            "/livez" | "/readyz" => reply(StatusCode::OK, TEXT, "ok\n"),
            "/metrics" => match self.telemetry.render() {
                Ok(text) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, text),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            },
            _ => reply(
                StatusCode::NOT_FOUND,
                TEXT,
                "try /livez, /readyz or /metrics\n",
            ),
        }
    }
}

fn reply(code: StatusCode, media: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = code;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media));
    reply
}
