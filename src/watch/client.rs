//! The proxy's own requests, each of which is counted.

use std::sync::Arc;

use http::{Method, Response};

use crate::{
    api::route::{Route, Verb},
    telemetry::Telemetry,
    upstream::{Link, ReplyBody, SendError, Upstream},
};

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
        link: Option<&Arc<Link>>,
    ) -> Result<Response<ReplyBody>, SendError> {
        let sent = self.upstream.get(target, accept, link).await;
        if !matches!(sent, Err(SendError::NotSent(_))) {
            let (path, route) = route_of(target);
            self.telemetry.own_request(&route, path);
        }
        sent
    }

    /// The audit log never holds a watch's events.
    pub(super) fn count_reply(&self, target: &str, length: usize) {
        if let (
            path,
            route @ Route {
                verb: Verb::Get | Verb::List,
                ..
            },
        ) = route_of(target)
        {
            self.telemetry.own_reply(&route, path, length);
        }
    }
}

fn route_of(target: &str) -> (&str, Route<'_>) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    (path, Route::parse(&Method::GET, path, query))
}
