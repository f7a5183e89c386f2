//! The mutating admission webhook.

mod certificate;
mod review;
mod self_managed;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
pub use certificate::{CertificateFiles, ServedCertificate, Source};
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
pub use review::NOT_INJECTED;
use review::Review;
pub use self_managed::SelfManaged;

use super::{
    pod::{Injector, Surroundings, TokenMounts},
    survey::survey,
};
use crate::{
    client::Api,
    listener::{Handler, Peer},
    throttle::Throttle,
};

/// The apiserver accepts objects of up to 3 MiB, and a review can hold two.
const MAX_REVIEW_BYTES: usize = 7 << 20;
/// The apiserver waits no longer than this for any webhook.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Well within the 5 s after which the apiserver goes on without the webhook.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Webhook {
    pub injector: Injector,
    /// `None` if it has no way to the cluster.
    pub api: Option<Arc<Api>>,
    pub blindness: Throttle,
}

impl Handler for Webhook {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Self::Body> {
        match (request.method(), request.uri().path()) {
            (&Method::POST, "/inject") => self.admit(request.into_body(), false).await,
            (&Method::POST, "/inject/namespace") => self.admit(request.into_body(), true).await,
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
    async fn admit(&self, body: Incoming, is_for_namespace: bool) -> Response<Full<Bytes>> {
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
        let Some(review) = Review::read(&body, is_for_namespace) else {
            return text(
                StatusCode::BAD_REQUEST,
                "expected an AdmissionReview with a request",
            );
        };
        let answer = review.answer(&self.injector, &self.surroundings(&review).await);
        reply(StatusCode::OK, "application/json", answer.to_string())
    }

    async fn surroundings(&self, review: &Review) -> Surroundings {
        let unknown = Surroundings::unknown(TokenMounts::Final);
        let (Some(api), Ok(true)) = (&self.api, review.needs_sidecar()) else {
            return unknown;
        };
        let surveyed = survey(api, review.namespace(), TokenMounts::Final);
        let surveyed = tokio::time::timeout(SURVEY_TIMEOUT, surveyed).await;
        let (around, failure) = surveyed.unwrap_or_else(|late| (unknown, Some(late.into())));
        if let Some(error) = failure.filter(|_| self.blindness.admit().is_some()) {
            tracing::warn!(%error, "cannot read a namespace's limits, and goes by the pod's own containers");
        }
        around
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
