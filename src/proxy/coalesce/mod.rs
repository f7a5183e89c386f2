//! `--coalesce`: thinning the MODIFIED events of the watches that are relayed.

mod body;
mod queue;
mod stream;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Response, StatusCode, header};

use crate::{
    api::{
        media::Framing,
        resource::ResourcePattern,
        route::{Route, Verb},
    },
    engine::ResourceKey,
    telemetry::Telemetry,
};

pub use body::Coalesced;

/// How one watch is thinned.
pub struct Thinning {
    thinner: stream::Thinner,
    count_absorbed: Box<dyn Fn(u64) + Send + Sync>,
}

impl Thinning {
    /// `None` unless one of the `rules` applies to this reply.
    pub fn of<B>(
        rules: &[(ResourcePattern, Duration)],
        telemetry: &Arc<Telemetry>,
        route: &Route<'_>,
        reply: &mut Response<B>,
    ) -> Option<Self> {
        if route.verb != Verb::Watch || reply.status() != StatusCode::OK {
            return None;
        }
        let (_, window) = rules
            .iter()
            .rfind(|(pattern, _)| pattern.matches(route.resource))?;
        let framing = Framing::of(reply.headers()).filter(|framing| !framing.gzip)?;
        let (telemetry, resource) = (telemetry.clone(), ResourceKey::new(route.resource));
        // A short stream that a gateway has buffered comes with one.
        reply.headers_mut().remove(header::CONTENT_LENGTH);
        Some(Self {
            thinner: stream::Thinner::new(
                framing.encoding,
                queue::Queue::new(*window, queue::LIMITS),
            ),
            count_absorbed: Box::new(move |events| {
                telemetry.coalesced(resource.resource(), events)
            }),
        })
    }

    pub fn around<B: http_body::Body<Data = Bytes> + Unpin>(self, body: B) -> Coalesced<B> {
        Coalesced::new(body, self.thinner, self.count_absorbed)
    }
}
