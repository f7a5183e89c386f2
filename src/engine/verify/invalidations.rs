//! What the apiserver said before a sign of change no longer counts.

use std::time::Instant;

use crate::{
    api::resource::Resource,
    engine::{
        deadlines::Deadlines,
        key::{Kinds, ScopeHash},
    },
};

/// For everything, a resource or a namespace: the time from which a request must have been sent
/// for its reply to make a proof, or its watch to be joined. That also covers those in flight.
#[derive(Default)]
pub struct Invalidations(Deadlines);

impl Invalidations {
    pub fn invalidate(&mut self, reach: ScopeHash, sent_before: Instant) {
        self.0.extend(reach, sent_before);
    }

    pub fn invalidate_all(&mut self, sent_before: Instant) {
        self.invalidate(Kinds::All.reach(), sent_before);
    }

    pub fn cover(&self, resource: Resource<'_>, namespace: &str, sent: Instant) -> bool {
        let reaches = || ScopeHash::around(resource).chain([ScopeHash::namespace(namespace)]);
        self.0.is_ahead(reaches, sent)
    }

    pub(super) fn expire(&mut self, oldest_in_use: Instant) {
        self.0.expire(oldest_in_use);
    }
}
