//! The proxy's own requests, each of which is counted.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use tokio::time::timeout;

use crate::{
    api::{
        route::{Route, Verb},
        status,
    },
    engine::HEALTH_PATH,
    sidecar::telemetry::Telemetry,
    upstream::{H2Connection, ReplyBody, SendError, Upstream},
};

const LONGEST_REFUSAL: usize = 8 * 1024;
const REFUSAL_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Client {
    pub upstream: Arc<Upstream>,
    pub telemetry: Arc<Telemetry>,
}

impl Client {
    pub(super) async fn get(
        &self,
        target: &str,
        accept: &'static str,
        link: Option<&Arc<H2Connection>>,
    ) -> Result<Response<ReplyBody>, SendError> {
        let sent = self.upstream.get(target, accept, link).await;
        self.count(&Method::GET, target, sent.as_ref().err());
        sent
    }

    pub(super) async fn post(
        &self,
        target: &str,
        body: Bytes,
    ) -> Result<Response<ReplyBody>, SendError> {
        let sent = self.upstream.post(target, body).await;
        self.count(&Method::POST, target, sent.as_ref().err());
        sent
    }

    pub(super) async fn send(
        &self,
        method: Method,
        target: &str,
        headers: &[(HeaderName, HeaderValue)],
        body: Bytes,
    ) -> Result<Response<ReplyBody>, SendError> {
        let headers = headers.iter().cloned().collect();
        let sent = self
            .upstream
            .write(method.clone(), target, headers, body)
            .await;
        self.count(&method, target, sent.as_ref().err());
        sent
    }

    /// The check before the local renewal of a Lease. It is counted apart from other own requests.
    pub(super) async fn is_healthy(&self, link: Option<&Arc<H2Connection>>) -> bool {
        self.telemetry.lease_checked();
        let Ok(reply) = self.upstream.get(HEALTH_PATH, "*/*", link).await else {
            return false;
        };
        // On HTTP/1.1, a reply that is left unread would cost its connection.
        reply.status() == StatusCode::OK
            && Limited::new(reply.into_body(), LONGEST_REFUSAL)
                .collect()
                .await
                .is_ok()
    }

    /// RBAC's refusal names the user to whom the right would have to be granted.
    pub(super) async fn learn_account(&self, refusal: &mut ReplyBody) {
        let body = timeout(
            REFUSAL_TIME,
            Limited::new(refusal, LONGEST_REFUSAL).collect(),
        )
        .await;
        if let Ok(Ok(body)) = body
            && let Some(user) = status::refused_user(&body.to_bytes())
        {
            self.telemetry.refused_as(user);
        }
    }

    fn count(&self, method: &Method, target: &str, error: Option<&SendError>) {
        if error.is_none_or(SendError::was_sent) {
            let (path, route) = route_of(method, target);
            self.telemetry.own_request(&route, path);
        }
    }

    /// The audit log never holds a watch's events.
    pub(super) fn count_reply(&self, method: &Method, target: &str, length: usize) {
        let (path, route) = route_of(method, target);
        if route.verb != Verb::Watch {
            self.telemetry.own_reply(&route, path, length);
        }
    }
}

fn route_of<'a>(method: &Method, target: &'a str) -> (&'a str, Route<'a>) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    (path, Route::parse(method, path, query))
}
