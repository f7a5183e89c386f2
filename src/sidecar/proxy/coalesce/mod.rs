//! `--coalesce`: passes on fewer of the MODIFIED events of a relayed watch.
//!
//! An object's first MODIFIED event passes at once, and opens a *window* for that object. Further
//! ones within the window are delayed until it ends, and each replaces the one before.
//!
//! Invariants:
//!
//! - Events leave in the order in which they came. So whatever version a client resumes from, each
//!   event that it has not received either has a later version, or was replaced by one that has.
//! - An event is dropped only for a later MODIFIED event of the same object.
//! - Bytes that can't be read pass through unchanged.
//!
//! Start with `queue.rs`, which has the rules. `coalescer.rs` cuts the bytes into events, and
//! `body.rs` adds the timer and the memory budget.

mod body;
mod coalescer;
mod queue;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub use body::CoalescedBody;
use bytes::Bytes;
use coalescer::Coalescer;
use http::{StatusCode, response::Parts};
use queue::Queue;

use crate::{
    api::{
        media::{BodyFormat, Encoding},
        resource::ResourcePattern,
        route::{Route, Verb},
    },
    engine::ResourceKey,
    sidecar::telemetry::Telemetry,
};

/// The window for a request: that of the last rule which matches, if the request is a watch.
pub fn window(rules: &[(ResourcePattern, Duration)], route: &Route<'_>) -> Option<Duration> {
    if route.verb != Verb::Watch {
        return None;
    }
    rules
        .iter()
        .rfind(|(pattern, _)| pattern.matches(route.resource))
        .map(|(_, window)| *window)
}

/// The encoding of the reply to a watch, or `None` if its body can't be cut into events.
pub fn readable_encoding(reply: &Parts) -> Option<Encoding> {
    let framing = BodyFormat::of(&reply.headers)?;
    if reply.status != StatusCode::OK || framing.gzip {
        return None;
    }
    Some(framing.encoding)
}

/// Coalesces the events in `body`, and counts the dropped ones under the resource of `route`.
pub fn wrap<B: http_body::Body<Data = Bytes> + Unpin>(
    body: B,
    encoding: Encoding,
    window: Duration,
    telemetry: &Arc<Telemetry>,
    route: &Route<'_>,
) -> CoalescedBody<B> {
    let coalescer = Coalescer::new(encoding, Queue::new(window, queue::LIMITS));
    let telemetry = telemetry.clone();
    let resource = ResourceKey::new(route.resource);
    let count_replaced = Box::new(move |events| telemetry.coalesced(resource.resource(), events));
    CoalescedBody::new(body, coalescer, count_replaced)
}
