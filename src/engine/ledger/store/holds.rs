//! Writes that may still land: those in flight, and those whose outcome is unknown.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::{
    api::resource::Resource,
    engine::{
        deadlines::Deadlines,
        key::{ObjectKey, ScopeHash},
    },
};

/// The apiserver abandons a request after a minute, unless it is configured otherwise.
pub const LANDING_TIME: Duration = Duration::from_secs(70);

#[derive(Default)]
pub struct Holds {
    in_flight: HashMap<ScopeHash, usize>,
    pub unknown: Deadlines,
}

impl Holds {
    pub fn has_write_in_flight(&self, key: &ObjectKey) -> bool {
        !self.in_flight.is_empty()
            && ScopeHash::over(key).any(|reach| self.in_flight.contains_key(&reach))
    }

    pub fn has_unknown_outcome(&self, key: &ObjectKey, now: Instant) -> bool {
        self.unknown.is_ahead(|| ScopeHash::over(key), now)
    }

    /// Whether a write to any object of the resource may still land.
    pub fn has_write_within(&self, resource: Resource<'_>, now: Instant) -> bool {
        let reaches = || ScopeHash::around(resource).chain([ScopeHash::within(resource)]);
        reaches().any(|reach| self.in_flight.contains_key(&reach))
            || self.unknown.is_ahead(reaches, now)
    }

    pub fn take(&mut self, reach: ScopeHash) {
        *self.in_flight.entry(reach).or_default() += 1;
    }

    pub fn release(&mut self, reach: ScopeHash) {
        match self.in_flight.get_mut(&reach) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.in_flight.remove(&reach)),
        }
    }
}
