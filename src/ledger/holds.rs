//! Writes that may still land: those in flight, and those whose outcome is unknown.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{
    Reason,
    key::Key,
    request::{Effect, Subject},
};

/// The apiserver abandons a request after a minute, unless it is configured otherwise.
pub const LANDING_TIME: Duration = Duration::from_secs(70);
const MAX_UNKNOWN: usize = 4096;

/// Keyed by object, or by resource for a write that can reach any of its objects.
#[derive(Default)]
pub struct Holds {
    in_flight: HashMap<Box<str>, usize>,
    unknown_until: HashMap<Box<str>, Instant>,
    /// Takes over when there are too many unknown outcomes to list.
    all_unknown_until: Option<Instant>,
}

fn reach(subject: &Subject) -> Option<&str> {
    match subject.effect {
        Effect::Write | Effect::BlindWrite => Some(subject.key.as_str()),
        Effect::Sweep => Some(subject.key.resource()),
        Effect::Glance | Effect::Read | Effect::DryRun | Effect::Generate => None,
    }
}

impl Holds {
    pub fn check(&self, key: &Key, now: Instant) -> Result<(), Reason> {
        let holders = [key.as_str(), key.resource()];
        let unknown = holders
            .iter()
            .filter_map(|holder| self.unknown_until.get(*holder));
        if unknown
            .chain(&self.all_unknown_until)
            .any(|until| now < *until)
        {
            return Err(Reason::OutcomeUnknown);
        }
        if holders
            .iter()
            .any(|holder| self.in_flight.contains_key(*holder))
        {
            return Err(Reason::InFlight);
        }
        Ok(())
    }

    pub fn take(&mut self, subject: &Subject) {
        if let Some(reach) = reach(subject) {
            *self.in_flight.entry(reach.into()).or_default() += 1;
        }
    }

    pub fn release(&mut self, subject: &Subject) {
        let Some(reach) = reach(subject) else { return };
        match self.in_flight.get_mut(reach) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.in_flight.remove(reach)),
        }
    }

    pub fn extend_for_unknown_outcome(&mut self, subject: &Subject, now: Instant) {
        let Some(reach) = reach(subject) else { return };
        self.unknown_until.retain(|_, until| now < *until);
        if self.unknown_until.len() < MAX_UNKNOWN {
            self.unknown_until.insert(reach.into(), now + LANDING_TIME);
        } else {
            self.all_unknown_until = Some(now + LANDING_TIME);
        }
    }
}
