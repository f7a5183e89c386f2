//! `--coalesce`: thinning the MODIFIED events of the watches that are relayed.

mod body;
mod queue;
mod stream;
#[cfg(test)]
mod tests;

use http::{Response, StatusCode, header};

use super::{Proxy, body::Body};
use crate::{
    api::{
        media::Framing,
        route::{Route, Verb},
    },
    ledger::ResourceKey,
};

pub use body::Coalesced;

/// Wraps the relayed body, so the ledger sees each event when it arrives, however long it is held.
pub fn apply(proxy: &Proxy, route: &Route<'_>, mut reply: Response<Body>) -> Response<Body> {
    if route.verb != Verb::Watch || reply.status() != StatusCode::OK {
        return reply;
    }
    let mut rules = proxy.coalesce.iter();
    let rule = rules.rfind(|(pattern, _)| pattern.matches(route.resource));
    let framing = Framing::of(reply.headers()).filter(|framing| !framing.gzip);
    let (Some((_, window)), Some(framing)) = (rule, framing) else {
        return reply;
    };
    let thinner = stream::Thinner::new(framing.encoding, queue::Queue::new(*window, queue::LIMITS));
    let (telemetry, resource) = (proxy.telemetry.clone(), ResourceKey::new(route.resource));
    let count = Box::new(move |events| telemetry.coalesced(resource.resource(), events));
    // A short stream that a gateway has buffered comes with one.
    reply.headers_mut().remove(header::CONTENT_LENGTH);
    reply.map(|body| Body::Coalesced(Box::new(Coalesced::new(body, thinner, count))))
}
