//! Writes that may still land: those in flight, and those whose outcome is unknown.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::{
    api::resource::Resource,
    engine::key::{Kinds, ObjectKey, Reach},
};

/// The apiserver abandons a request after a minute, unless it is configured otherwise.
pub const LANDING_TIME: Duration = Duration::from_secs(70);
/// Past this many, one deadline covers everything.
const MAX_DEADLINES: usize = 4096;

#[derive(Default)]
pub struct Deadlines(HashMap<Reach, Instant>);

impl Deadlines {
    pub fn extend(&mut self, reach: Reach, until: Instant) {
        let is_full = self.0.len() >= MAX_DEADLINES;
        let deadline = self
            .0
            .entry(if is_full { Kinds::All.reach() } else { reach });
        deadline
            .and_modify(|own| *own = until.max(*own))
            .or_insert(until);
    }

    pub fn is_ahead(&self, mut reaches: impl Iterator<Item = Reach>, now: Instant) -> bool {
        reaches.any(|reach| self.0.get(&reach).is_some_and(|until| now < *until))
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.retain(|_, until| now < *until);
    }
}

#[derive(Default)]
pub struct Holds {
    in_flight: HashMap<Reach, usize>,
    pub unknown: Deadlines,
}

impl Holds {
    pub fn has_write_in_flight(&self, key: &ObjectKey) -> bool {
        !self.in_flight.is_empty()
            && Reach::over(key).any(|reach| self.in_flight.contains_key(&reach))
    }

    pub fn has_unknown_outcome(&self, key: &ObjectKey, now: Instant) -> bool {
        !self.unknown.0.is_empty() && self.unknown.is_ahead(Reach::over(key), now)
    }

    /// Whether a write to any object of the resource may still land.
    pub fn has_write_within(&self, resource: Resource<'_>, now: Instant) -> bool {
        let reaches = || Reach::around(resource).chain([Reach::within(resource)]);
        reaches().any(|reach| self.in_flight.contains_key(&reach))
            || self.unknown.is_ahead(reaches(), now)
    }

    pub fn take(&mut self, reach: Reach) {
        *self.in_flight.entry(reach).or_default() += 1;
    }

    pub fn release(&mut self, reach: Reach) {
        match self.in_flight.get_mut(&reach) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.in_flight.remove(&reach)),
        }
    }
}
