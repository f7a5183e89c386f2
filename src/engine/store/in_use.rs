//! Whether the operator uses only a few objects of a resource, which are then watched by name.

use std::time::{Duration, Instant};

use super::cache::{Cache, Weighed};
use crate::{
    api::resource::Resource,
    engine::types::{FieldSelector, ObjectKey, ScopeHash},
};

/// Each watch costs requests of its own, so more objects than this share one.
const FEW: usize = 3;

/// The objects and lists of one resource that were last forwarded, the latest first.
struct Latest([Option<(ScopeHash, Instant)>; FEW + 1]);

impl Weighed for Latest {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

/// A watch starts on the operator's second pass. By then the first has shown how much it uses.
pub struct InUse {
    resources: Cache<ScopeHash, Latest>,
    max_age: Duration,
}

impl InUse {
    pub(super) fn new(max_age: Duration, budget: usize) -> Self {
        Self {
            resources: Cache::new(budget),
            max_age,
        }
    }

    /// A request on an object has been forwarded, or a list with this field selector.
    pub fn note(&mut self, key: &ObjectKey, fields: Option<&FieldSelector>, now: Instant) {
        let resource = ScopeHash::of(key.resource());
        let used = ScopeHash::of((key, fields));
        let mut latest = match self.resources.peek(&resource) {
            Some(latest) => latest.0,
            None => [None; FEW + 1],
        };
        let is_same =
            |entry: &Option<(ScopeHash, Instant)>| entry.is_some_and(|(id, _)| id == used);
        let replaced = latest.iter().position(is_same).unwrap_or(FEW);
        latest[..=replaced].rotate_right(1);
        latest[0] = Some((used, now));
        self.resources.put(resource, Latest(latest));
    }

    /// Whether more than a few have been used within `--max-age`.
    pub fn are_many(&self, resource: Resource<'_>, now: Instant) -> bool {
        let latest = self.resources.peek(&ScopeHash::of(resource));
        latest
            .and_then(|latest| latest.0[FEW])
            .is_some_and(|(_, used)| now - used <= self.max_age)
    }

    pub(super) fn bytes(&self) -> usize {
        self.resources.bytes()
    }
}
