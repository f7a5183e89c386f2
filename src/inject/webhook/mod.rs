//! The mutating admission webhook.

mod certificate;
mod review;
mod self_managed;

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;

use super::pod::Injector;
use crate::listener::{Handler, Peer};
pub use certificate::{CertificateFiles, ServedCertificate, Source};
pub use self_managed::SelfManaged;

/// The apiserver accepts objects of up to 3 MiB, and a review can hold two.
const MAX_REVIEW_BYTES: usize = 7 << 20;
/// The apiserver waits no longer than this for any webhook.
const BODY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

pub struct Webhook {
    pub injector: Injector,
}

impl Handler for Webhook {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Self::Body> {
        match (request.method(), request.uri().path()) {
            (&Method::POST, "/inject") => self.admit(request.into_body()).await,
            // A handshake needs a certificate, so whoever gets this far has found the webhook ready.
            (&Method::GET, "/readyz") => text(StatusCode::OK, "ok"),
            _ => text(
                StatusCode::NOT_FOUND,
                "expected POST /inject or GET /readyz",
            ),
        }
    }
}

impl Webhook {
    async fn admit(&self, body: Incoming) -> Response<Full<Bytes>> {
        let read = Limited::new(body, MAX_REVIEW_BYTES).collect();
        let body = match tokio::time::timeout(BODY_TIMEOUT, read).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                return text(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "a review may have up to 7 MiB",
                );
            }
            _ => return text(StatusCode::BAD_REQUEST, "the review did not arrive whole"),
        };
        match review::answer(&self.injector, &body) {
            Some(review) => reply(StatusCode::OK, "application/json", review.to_string()),
            None => text(
                StatusCode::BAD_REQUEST,
                "expected an AdmissionReview with a request",
            ),
        }
    }
}

fn text(status: StatusCode, message: &str) -> Response<Full<Bytes>> {
    reply(status, "text/plain", format!("{message}\n"))
}

fn reply(status: StatusCode, media_type: &'static str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let media_type = http::HeaderValue::from_static(media_type);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}
