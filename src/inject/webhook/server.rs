//! The webhook's HTTP routes.

use std::{error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use kube::Client;
use tokio::time::timeout;

use super::review::{PodReview, SelectedBy};
use crate::{
    api::media,
    inject::{
        lookup::look_up_surroundings,
        pod::{AdmissionContext, Injector, TokenMounts},
    },
    listener::{Handler, Peer},
    throttle::Throttle,
};

/// The apiserver accepts objects of up to 3 MiB, and a review can hold two.
const MAX_REVIEW_BYTES: usize = 7 << 20;
/// The apiserver waits no longer than this for any webhook.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for reading a namespace's limits. After 5 s the apiserver goes on without the webhook.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves the apiserver's admission reviews, and the readiness probe.
pub struct Webhook {
    injector: Injector,
    client: Option<Client>,
    lookup_failures: Throttle,
}

impl Handler for Webhook {
    type Body = Full<Bytes>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Peer) -> Response<Self::Body> {
        let (head, body) = request.into_parts();
        match (&head.method, head.uri.path()) {
            (&Method::POST, "/inject") => self.admit(body, SelectedBy::Pod).await,
            (&Method::POST, "/inject/namespace") => self.admit(body, SelectedBy::Namespace).await,
            // A handshake needs a certificate, so whoever gets this far has found the webhook ready.
            (&Method::GET, "/readyz") => text_reply(StatusCode::OK, "ok"),
            _ => text_reply(
                StatusCode::NOT_FOUND,
                "expected POST /inject or GET /readyz",
            ),
        }
    }
}

impl Webhook {
    /// `client` reads the namespaces' limits. It is `None` if the webhook has no way to the cluster.
    pub fn new(injector: Injector, client: Option<Client>) -> Self {
        Self {
            injector,
            client,
            lookup_failures: Throttle::default(),
        }
    }

    async fn admit(&self, body: Incoming, selected_by: SelectedBy) -> Response<Full<Bytes>> {
        let body = Limited::new(body, MAX_REVIEW_BYTES).collect();
        let body = match timeout(BODY_TIMEOUT, body).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                return text_reply(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "a review may have up to 7 MiB",
                );
            }
            _ => return text_reply(StatusCode::BAD_REQUEST, "the review did not arrive whole"),
        };
        let Some(review) = PodReview::parse(&body, selected_by) else {
            return text_reply(
                StatusCode::BAD_REQUEST,
                "expected an AdmissionReview with a request",
            );
        };
        let surroundings = self.surroundings(&review).await;
        match review.answer(&self.injector, &surroundings) {
            Ok(answer) => reply(StatusCode::OK, media::JSON, answer),
            Err(error) => text_reply(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
        }
    }

    /// Reads the limits of the pod's namespace, but only for a pod that is to get the sidecar.
    async fn surroundings(&self, review: &PodReview) -> AdmissionContext {
        let unknown = AdmissionContext::unknown(TokenMounts::Final);
        let Some(client) = &self.client else {
            return unknown;
        };
        if !matches!(review.needs_sidecar(), Ok(true)) {
            return unknown;
        }
        let lookup = look_up_surroundings(client, review.namespace(), TokenMounts::Final);
        match timeout(LOOKUP_TIMEOUT, lookup).await {
            Ok(lookup) => {
                if let Some(error) = &lookup.failure {
                    self.log_lookup_failure(error);
                }
                lookup.surroundings
            }
            Err(timed_out) => {
                self.log_lookup_failure(&timed_out);
                unknown
            }
        }
    }

    fn log_lookup_failure(&self, error: &dyn Error) {
        if self.lookup_failures.admit().is_some() {
            tracing::warn!(%error, "cannot read a namespace's limits, and goes by the pod's own containers");
        }
    }
}

fn text_reply(status: StatusCode, message: &str) -> Response<Full<Bytes>> {
    reply(status, "text/plain", format!("{message}\n"))
}

fn reply(status: StatusCode, media_type: &'static str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let media_type = HeaderValue::from_static(media_type);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}
