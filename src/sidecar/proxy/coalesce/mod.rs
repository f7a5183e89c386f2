//! `--coalesce`: thinning the MODIFIED events of the watches that are relayed.

mod body;
mod queue;
mod stream;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub use body::Coalesced;
use bytes::Bytes;
use http::{StatusCode, header, response::Parts};

use crate::{
    api::{
        media::Framing,
        resource::ResourcePattern,
        route::{Route, Verb},
    },
    engine::ResourceKey,
    sidecar::telemetry::Telemetry,
};

/// The window of the last of the `rules` that applies, if this is a watch.
pub fn window(rules: &[(ResourcePattern, Duration)], route: &Route<'_>) -> Option<Duration> {
    let applies =
        |pattern: &ResourcePattern| route.verb == Verb::Watch && pattern.matches(route.resource);
    rules
        .iter()
        .rfind(|(pattern, _)| applies(pattern))
        .map(|(_, window)| *window)
}

/// `None` unless the reply is a watch that can be read.
pub fn thin<B: http_body::Body<Data = Bytes> + Unpin>(
    reply: &mut Parts,
    window: Duration,
    telemetry: &Arc<Telemetry>,
    route: &Route<'_>,
) -> Option<impl FnOnce(B) -> Coalesced<B> + use<B>> {
    let framing =
        Framing::of(&reply.headers).filter(|it| !it.gzip && reply.status == StatusCode::OK)?;
    let (telemetry, resource) = (telemetry.clone(), ResourceKey::new(route.resource));
    // A short stream that a gateway has buffered comes with one.
    reply.headers.remove(header::CONTENT_LENGTH);
    let thinner = stream::Thinner::new(framing.encoding, queue::Queue::new(window, queue::LIMITS));
    let count_absorbed = Box::new(move |events| telemetry.coalesced(resource.resource(), events));
    Some(move |body| Coalesced::new(body, thinner, count_absorbed))
}
