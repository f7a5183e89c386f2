//! What the ledger remembers of a request while it is being forwarded.

use std::sync::Arc;

use super::{
    Answer,
    entry::{Entry, Presence},
    fingerprint::{Fingerprint, Terms},
    history::History,
    request::Subject,
    sightings::Sighting,
};
use crate::api::{Version, object::Manager};

/// Must come back through [`Ledger::finish`](super::Ledger::finish): until then a write suspends
/// its object's proofs.
#[must_use]
pub struct Ticket {
    pub(super) subject: Option<Subject>,
    pub(super) side_effect: Option<Subject>,
    pub(super) trial: Option<Box<Trial>>,
}

/// The forward of a request that a proof could answer one day.
pub(super) struct Trial {
    pub meaning: Fingerprint,
    pub terms: Terms,
    /// The last time that it was forwarded, if that was within the maximum age.
    pub previous: Option<Sighting>,
    pub era: u32,
    pub attempt: Option<Attempt>,
    /// In observe mode, the answer that was withheld.
    pub withheld: Option<Answer>,
}

/// The object as it was known when a forward began under a running watch.
pub(super) struct Attempt {
    entry: u64,
    shocks: u64,
    /// The highest version seen so far.
    pub before: Version,
    /// The known state was that of `before`.
    pub was_settled: bool,
    pub was_covered: bool,
    pub had_state: bool,
    pub history: History,
    pub writers: Arc<[Manager]>,
}

impl Attempt {
    pub fn new(entry: &Entry) -> Self {
        Self {
            entry: entry.id,
            shocks: entry.shocks,
            before: entry.newest,
            was_settled: entry.presence == Presence::Present && entry.is_settled(),
            was_covered: entry.is_covered,
            had_state: entry.has_state(),
            history: entry.history,
            writers: entry.writers.clone(),
        }
    }

    /// Whether nothing has happened since that could make the reply stale unnoticed.
    pub fn is_undisturbed(&self, entry: &Entry) -> bool {
        (self.entry, self.shocks) == (entry.id, entry.shocks)
    }
}
