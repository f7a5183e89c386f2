//! What the ledger remembers of a request while it is being forwarded.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::{diagnose::Withheld, prove::Baseline, store::Repeat};
use crate::engine::{
    key::Reach,
    reason::Reason,
    request::{Fingerprint, Subject, Tolerance},
};

/// A forward. Until it comes back, a write suspends its object's proofs. Dropping it means
/// "outcome unknown".
#[must_use]
pub struct Ticket {
    pub(super) forward: Option<Box<Forward>>,
    pub(super) abandoned: Abandoned,
}

/// The forwards whose tickets were dropped. The ledger collects them before it does anything else.
pub type Abandoned = Arc<Mutex<Vec<Forward>>>;

pub struct Forward {
    pub reason: Reason,
    pub sent: Instant,
    pub subject: Option<Subject>,
    pub side_effect: Option<Subject>,
    pub attempt: Option<Attempt>,
}

/// The forward of a request that a proof could answer one day.
pub struct Attempt {
    pub meaning: Fingerprint,
    pub tolerance: Tolerance,
    pub api_version: String,
    /// The last time that it was forwarded, if that was within the maximum age.
    pub previous: Option<Repeat>,
    /// With the id of the entry that it was taken from.
    pub baseline: Option<(u64, Baseline)>,
    pub withheld: Option<Withheld>,
}

impl Forward {
    pub fn writes(&self) -> impl Iterator<Item = Reach> {
        self.subject
            .iter()
            .chain(&self.side_effect)
            .flat_map(Subject::writes)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(forward) = self.forward.take() {
            self.abandoned.lock().push(*forward);
        }
    }
}
