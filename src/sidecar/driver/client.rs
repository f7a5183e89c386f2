//! Sends the proxy's own requests, and counts each.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Response};
use http_body_util::{BodyExt, Limited};
use tokio::time::timeout;

use crate::{
    api::{
        impersonation::Impersonation,
        route::{Route, Verb},
        status,
    },
    engine::{HEALTH_PATH, allows_local_renewal},
    sidecar::telemetry::Telemetry,
    upstream::{H2Connection, ReplyBody, SendError, Upstream},
};

/// The most that is read of a 403 or of a health check's reply.
const MAX_SHORT_BODY: usize = 8 * 1024;
/// How long the body of a 403 may take to arrive.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

/// Sends requests with the proxy's credentials, and counts them as the proxy's own.
#[derive(Clone)]
pub struct Client {
    /// The connections to the apiserver.
    pub upstream: Arc<Upstream>,
    /// Where the requests are counted.
    pub telemetry: Arc<Telemetry>,
}

impl Client {
    /// Sends a GET, over `connection` if that still takes requests.
    pub(super) async fn get(
        &self,
        target: &str,
        accept: &'static str,
        connection: Option<&Arc<H2Connection>>,
    ) -> Result<Response<ReplyBody>, SendError> {
        let sent = self.upstream.get(target, accept, connection).await;
        self.count(&Method::GET, target, sent.as_ref().err());
        sent
    }

    /// Sends a POST of JSON.
    pub(super) async fn post(
        &self,
        target: &str,
        body: Bytes,
        impersonation: &Impersonation,
    ) -> Result<Response<ReplyBody>, SendError> {
        let sent = self.upstream.post(target, body, impersonation).await;
        self.count(&Method::POST, target, sent.as_ref().err());
        sent
    }

    /// Sends a request with the given headers.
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

    /// Runs the health check that comes before the local renewal of a Lease. It is counted apart
    /// from other own requests.
    pub(super) async fn is_healthy(&self, connection: Option<&Arc<H2Connection>>) -> bool {
        self.telemetry.lease_checked();
        let Ok(reply) = self.upstream.get(HEALTH_PATH, "*/*", connection).await else {
            return false;
        };
        if connection.is_some_and(|connection| connection.bypassed.is_cancelled()) {
            // It went over another connection, perhaps to another apiserver than the watch's.
            return false;
        }
        if !allows_local_renewal(reply.status()) {
            return false;
        }
        // On HTTP/1.1, a reply that is left unread would cost its connection.
        let body = Limited::new(reply.into_body(), MAX_SHORT_BODY);
        body.collect().await.is_ok()
    }

    /// Records the user that a 403 names, to whom the missing right would have to be granted.
    pub(super) async fn learn_account(&self, refusal: &mut ReplyBody) {
        let body = Limited::new(refusal, MAX_SHORT_BODY).collect();
        if let Ok(Ok(body)) = timeout(REFUSAL_TIMEOUT, body).await
            && let Some(user) = status::refused_user(&body.to_bytes())
        {
            self.telemetry.refused_as(user);
        }
    }

    /// Counts a request, unless it provably did not reach the apiserver.
    fn count(&self, method: &Method, target: &str, error: Option<&SendError>) {
        if error.is_none_or(SendError::was_sent) {
            let (path, route) = route_of(method, target);
            self.telemetry.own_request(&route, path);
        }
    }

    /// Counts the size of a reply. A watch is left out, since the audit log never holds its events.
    pub(super) fn count_reply(&self, method: &Method, target: &str, length: usize) {
        let (path, route) = route_of(method, target);
        if route.verb != Verb::Watch {
            self.telemetry.own_reply(&route, path, length);
        }
    }
}

/// The path of `target`, and its route.
fn route_of<'a>(method: &Method, target: &'a str) -> (&'a str, Route<'a>) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    (path, Route::parse(method, path, query))
}
