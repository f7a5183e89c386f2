//! The proxy's own requests, each of which is counted.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};

use crate::{
    api::{
        MAX_OBJECT,
        route::{Route, Verb},
    },
    telemetry::Telemetry,
    upstream::{Link, ReplyBody, SendError, Upstream},
};

const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: u64 = 300;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("the apiserver answered a {} with {code}", verb.as_str())]
    Refused {
        verb: Verb,
        code: StatusCode,
        retry_after: Option<Duration>,
    },
    #[error("the apiserver's reply was late, cut off or unreadable")]
    Incomplete,
    #[error("the resource has no watch with ordered versions")]
    Unwatchable,
    #[error("the cluster does not serve the resource")]
    Unserved,
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(code.as_u16()),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub upstream: Arc<Upstream>,
    pub telemetry: Arc<Telemetry>,
}

impl Client {
    /// A successful reply, with its body still to come.
    pub(super) async fn open(
        &self,
        target: &str,
        accept: &'static str,
        link: Option<&Arc<Link>>,
    ) -> Result<Response<ReplyBody>, CallError> {
        let (path, route) = route_of(target);
        let sent = tokio::time::timeout(TIMEOUT, self.upstream.get(target, accept, link)).await;
        if !matches!(sent, Ok(Err(SendError::NotSent(_)))) {
            self.telemetry.own_request(&route, path);
        }
        let reply = sent.map_err(|_| CallError::Incomplete)??;
        if reply.status() == StatusCode::OK {
            return Ok(reply);
        }
        let seconds = reply
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after =
            seconds.map(|seconds: u64| Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER)));
        Err(CallError::Refused {
            verb: route.verb,
            code: reply.status(),
            retry_after,
        })
    }

    pub(super) async fn fetch(
        &self,
        target: &str,
        accept: &'static str,
    ) -> Result<Bytes, CallError> {
        let body = self.open(target, accept, None).await?.into_body();
        let body = Limited::new(body, MAX_OBJECT)
            .map_err(drop::<crate::listener::BoxError>)
            .boxed_unsync();
        match tokio::time::timeout(TIMEOUT, body.collect()).await {
            Ok(Ok(body)) => {
                let (body, (path, route)) = (body.to_bytes(), route_of(target));
                self.telemetry.own_reply(&route, path, &body);
                Ok(body)
            }
            _ => Err(CallError::Incomplete),
        }
    }
}

fn route_of(target: &str) -> (&str, Route<'_>) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    (path, Route::parse(&Method::GET, path, query))
}
