//! When each scope was last invalidated. `rules/invalidation.rs` says what does that.

use std::time::Instant;

use super::deadlines::Deadlines;
use crate::{api::resource::Resource, engine::types::ScopeHash};

/// For each scope, the time from which a request must have been sent for its reply to be repeated.
/// A time rather than a flag also covers the requests that are in flight.
#[derive(Default)]
pub struct Invalidations(Deadlines);

impl Invalidations {
    /// No reply in `scope` counts if its request was sent before this time.
    pub fn invalidate(&mut self, scope: ScopeHash, sent_before: Instant) {
        self.0.extend(scope, sent_before);
    }

    /// Whether the reply to a request on objects, which was `sent` then, no longer counts.
    pub fn cover(&self, resource: Resource<'_>, namespace: &str, sent: Instant) -> bool {
        let scopes =
            || ScopeHash::covering_resource(resource).chain([ScopeHash::namespace(namespace)]);
        self.0.is_ahead(scopes, sent)
    }

    /// The same for discovery and its like.
    pub fn cover_discovery(&self, sent: Instant) -> bool {
        self.0
            .is_ahead(|| [ScopeHash::EVERYTHING, ScopeHash::DISCOVERY], sent)
    }

    pub(super) fn expire(&mut self, oldest_in_use: Instant) {
        self.0.expire(oldest_in_use);
    }
}
