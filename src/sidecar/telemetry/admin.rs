//! The admin listener's routes.

use std::{net::IpAddr, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header, uri::Authority};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use super::Telemetry;
use crate::{
    api::media,
    listener::{Handler, Peer},
};

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Admin {
    pub telemetry: Arc<Telemetry>,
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
            // Neither the apiserver nor the watches count: restarting the proxy would mend neither.
            "/readyz" if self.shutdown.is_cancelled() => {
                reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "stopping\n")
            }
            "/livez" | "/readyz" => reply(StatusCode::OK, TEXT, "ok\n"),
            "/metrics" => match self.telemetry.render() {
                Ok(text) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, text),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            },
            // Unlike the metrics, it names objects.
            "/report" if !is_from_loopback(&request, peer) => reply(
                StatusCode::FORBIDDEN,
                TEXT,
                "the report is served only to loopback\n",
            ),
            "/report" => match serde_json::to_vec(&self.telemetry.report()) {
                Ok(json) => reply(StatusCode::OK, media::JSON, json),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            },
            _ => reply(
                StatusCode::NOT_FOUND,
                TEXT,
                "try /livez, /readyz, /metrics or /report\n",
            ),
        }
    }
}

/// The routes of a sidecar that cannot work, and must not hold its pod back.
pub struct Standby {
    pub cause: String,
}

impl Handler for Standby {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Full<Bytes>> {
        match request.uri().path() {
            "/livez" | "/readyz" => reply(StatusCode::OK, TEXT, "ok\n"),
            _ => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, self.cause.clone()),
        }
    }
}

/// The host counts too: a mesh's sidecar, or a browser that a DNS name has misled, brings others'
/// requests to loopback.
fn is_from_loopback<B>(request: &Request<B>, peer: Peer) -> bool {
    let header = || Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok();
    let authority = request.uri().authority().cloned().or_else(header);
    peer.is_loopback()
        && authority.is_some_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost")
                || host
                    .parse()
                    .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
        })
}

fn reply(code: StatusCode, media: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = code;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media));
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
            let (remote, local) = (remote.parse().unwrap(), local.parse().unwrap());
            let request = Request::get("/report").header(header::HOST, host).body(());
            let verdict = is_from_loopback(&request.unwrap(), Peer { remote, local });
            assert_eq!(verdict, expected, "{remote} {local} {host}");
        }
    }
}
