//! The routes of the admin listener: `/livez`, `/readyz`, `/metrics` and `/report`.

use std::{net::IpAddr, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header, uri::Authority};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use super::recorder::Telemetry;
use crate::{
    api::media,
    listener::{Handler, Peer},
};

/// The admin routes of a proxy that is running.
pub struct Admin {
    pub telemetry: Arc<Telemetry>,
    /// Once this is cancelled, `/readyz` fails.
    pub shutdown: CancellationToken,
}

impl Handler for Admin {
    type Body = Full<Bytes>;

    async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
    ) -> Response<Full<Bytes>> {
        match request.uri().path() {
            "/readyz" if self.shutdown.is_cancelled() => {
                text_reply(StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
            }
            // The probes ignore the apiserver and the watches: a restart of the proxy mends neither.
            "/livez" | "/readyz" => text_reply(StatusCode::OK, "ok\n"),
            "/metrics" => self.metrics(),
            // Unlike the metrics, the report names objects.
            "/report" if is_from_loopback(&request, peer) => self.report(),
            "/report" => text_reply(
                StatusCode::FORBIDDEN,
                "the report is served only to loopback\n",
            ),
            _ => text_reply(
                StatusCode::NOT_FOUND,
                "try /livez, /readyz, /metrics or /report\n",
            ),
        }
    }
}

impl Admin {
    fn metrics(&self) -> Response<Full<Bytes>> {
        match self.telemetry.render_metrics() {
            Ok(text) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, text),
            Err(error) => text_reply(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }

    fn report(&self) -> Response<Full<Bytes>> {
        match serde_json::to_vec(&self.telemetry.report()) {
            Ok(json) => reply(StatusCode::OK, media::JSON, json),
            Err(error) => text_reply(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}

/// The admin routes of a sidecar that cannot work. Its probes pass, so that its pod still starts.
pub struct Standby {
    /// Why the sidecar cannot work. Every other path gets this text, with a 503.
    pub cause: String,
}

impl Handler for Standby {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Full<Bytes>> {
        match request.uri().path() {
            "/livez" | "/readyz" => text_reply(StatusCode::OK, "ok\n"),
            _ => text_reply(StatusCode::SERVICE_UNAVAILABLE, self.cause.clone()),
        }
    }
}

/// Whether the request came over loopback, and also names a loopback host.
///
/// The connection alone proves too little. A service mesh's sidecar brings other pods' requests to
/// loopback, and so does a browser in which a DNS name resolves to 127.0.0.1.
fn is_from_loopback<B>(request: &Request<B>, peer: Peer) -> bool {
    peer.is_loopback() && authority(request).is_some_and(|named| is_loopback_host(named.host()))
}

/// The host and port that a request names: in its URI, as HTTP/2 does, or else in `Host`.
fn authority<B>(request: &Request<B>) -> Option<Authority> {
    if let Some(authority) = request.uri().authority() {
        return Some(authority.clone());
    }
    let host = request.headers().get(header::HOST)?;
    Authority::try_from(host.as_bytes()).ok()
}

fn is_loopback_host(host: &str) -> bool {
    // An IPv6 address is in brackets.
    let host = host.trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

fn text_reply(code: StatusCode, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    reply(code, "text/plain; charset=utf-8", body)
}

fn reply(
    code: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = code;
    let content_type = HeaderValue::from_static(content_type);
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_and_the_host_must_be_loopback() {
        for (remote, local, host, expected) in [
            ("127.0.0.1:1", "127.0.0.1:2", "localhost:9444", true),
            ("[::ffff:127.0.0.1]:1", "[::1]:2", "[::1]:9444", true),
            ("192.0.2.1:1", "192.0.2.2:2", "127.0.0.1", false),
            ("127.0.0.6:1", "192.0.2.2:2", "127.0.0.1", false),
            ("127.0.0.1:1", "127.0.0.1:2", "192.0.2.2:9444", false),
            ("127.0.0.1:1", "127.0.0.1:2", "", false),
        ] {
            let remote = remote.parse().unwrap();
            let local = local.parse().unwrap();
            let request = Request::get("/report").header(header::HOST, host).body(());
            let verdict = is_from_loopback(&request.unwrap(), Peer { remote, local });
            assert_eq!(verdict, expected, "{remote} {local} {host}");
        }
    }
}
