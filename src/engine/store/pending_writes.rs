//! The writes that may still land: those in flight, and those whose outcome is unknown.

use std::time::Instant;

use foldhash::HashMap;

use super::deadlines::Deadlines;
use crate::{
    api::resource::Resource,
    engine::types::{ObjectKey, ScopeHash},
};

/// By the scopes that the writes can change.
#[derive(Default)]
pub struct PendingWrites {
    in_flight: HashMap<ScopeHash, usize>,
    unknown: Deadlines,
}

impl PendingWrites {
    /// A write to `scope` is being forwarded.
    pub fn began(&mut self, scope: ScopeHash) {
        *self.in_flight.entry(scope).or_default() += 1;
    }

    /// That forward is over, with a reply or without.
    pub fn ended(&mut self, scope: ScopeHash) {
        match self.in_flight.get_mut(&scope) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                self.in_flight.remove(&scope);
            }
        }
    }

    /// Something in `scope` may change, with nothing more to show it, until this time.
    pub fn may_land_until(&mut self, scope: ScopeHash, until: Instant) {
        self.unknown.extend(scope, until);
    }

    /// Whether a write that can change the object has no reply yet.
    pub fn is_in_flight(&self, key: &ObjectKey) -> bool {
        !self.in_flight.is_empty()
            && ScopeHash::covering_object(key).any(|scope| self.in_flight.contains_key(&scope))
    }

    /// Whether a write that can change the object has failed in a way that does not rule out its landing.
    pub fn has_unknown_outcome(&self, key: &ObjectKey, now: Instant) -> bool {
        self.unknown
            .is_ahead(|| ScopeHash::covering_object(key), now)
    }

    /// Whether a write to any object of the resource may still land.
    pub fn any_on(&self, resource: Resource<'_>, now: Instant) -> bool {
        let scopes =
            || ScopeHash::covering_resource(resource).chain([ScopeHash::some_object_of(resource)]);
        scopes().any(|scope| self.in_flight.contains_key(&scope))
            || self.unknown.is_ahead(scopes, now)
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.unknown.expire(now);
    }
}
