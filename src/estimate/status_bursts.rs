//! Finds the statuses that an operator writes in several steps, in a log without their bodies.
//!
//! Flux, for one, patches a status to "reconciling" and then to "ready" in each pass. Without the
//! bodies these look like one patch that is repeated. Their pace gives them away: an operator has no
//! reason to send the same status twice within a moment, pass after pass.

use std::time::Duration;

use foldhash::HashMap;

use super::{hash::hash, read::Timestamp, request::RequestFacts};
use crate::api::route::{Route, Verb};

/// A patch that follows another within this time belongs to the same pass.
const SAME_PASS: Duration = Duration::from_millis(250);
/// An operator's start has a few quick passes, which must not decide the matter.
const MIN_QUICK_PATCHES: u64 = 8;

/// One account's patches of one status.
struct Patches {
    count: u64,
    /// Those within [`SAME_PASS`] of the one before.
    quick: u64,
    last: Timestamp,
}

/// The status patches without bodies, by a hash of their account and object.
#[derive(Default)]
pub struct StatusBursts(HashMap<u64, Patches>);

impl StatusBursts {
    /// Takes the next request. Every request must be observed before any is judged.
    pub fn observe(&mut self, facts: &RequestFacts, route: &Route<'_>, time: Timestamp) {
        let Some(key) = key(facts, route) else {
            return;
        };
        let patches = self.0.entry(key).or_insert(Patches {
            count: 0,
            quick: 0,
            last: Timestamp(0),
        });
        patches.count += 1;
        patches.quick += u64::from(time.since(patches.last) < SAME_PASS);
        patches.last = time;
    }

    /// Whether the request is a status patch, and a third of those on its object were quick.
    pub fn is_written_in_steps(&self, facts: &RequestFacts, route: &Route<'_>) -> bool {
        let patches = key(facts, route).and_then(|key| self.0.get(&key));
        patches.is_some_and(|it| it.quick >= MIN_QUICK_PATCHES && 3 * it.quick >= it.count)
    }
}

fn key(facts: &RequestFacts, route: &Route<'_>) -> Option<u64> {
    let is_status_patch = route.verb == Verb::Patch && route.subresource == "status";
    (is_status_patch && facts.body.is_none())
        .then(|| hash((facts.account, route.resource, route.namespace, route.name)))
}
