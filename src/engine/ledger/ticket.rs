//! What the ledger remembers of a request while it is being forwarded.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{diagnose::Withheld, prove::Baseline, store::Repeat};
use crate::{
    api::{media::Media, reply::Reply},
    engine::{
        answer::Head,
        key::ScopeHash,
        reason::Reason,
        request::{Fingerprint, Subject, Tolerance},
        verify::{Cadence, WriteGroup},
    },
};

/// A forward. Until it comes back, a write suspends its object's proofs. Dropping it means
/// "outcome unknown".
#[must_use]
pub struct InFlight {
    pub(super) forward: Option<Box<Forward>>,
    pub(super) abandoned: Abandoned,
}

/// The forwards whose tickets were dropped. The ledger collects them before it does anything else.
pub type Abandoned = Arc<Mutex<Vec<Forward>>>;

pub struct Forward {
    /// It is a write that succeeds only on the version that the operator has seen.
    pub names_version: bool,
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
    pub group: Option<WriteGroup>,
    /// With this request.
    pub cadence: Cadence,
    /// The body of an update or a patch.
    pub written: Option<(Bytes, Media)>,
    /// What its proof says of the reply. Any other is a sign of a change that no watch has shown.
    pub expected: Option<Expected>,
}

/// A proof that only its age, or a doubt about the watch, kept from being used.
pub struct Expected {
    pub head: Arc<Head>,
    pub raised_version: bool,
}

impl Expected {
    /// For a reply that changed nothing. A version that it never raised before means that the
    /// object was stored under another key or storage version.
    pub fn is_met_by(&self, reply: &Reply<'_>, raised_version: bool) -> bool {
        self.head.matches(reply) && (self.raised_version || !raised_version)
    }
}

impl Forward {
    pub fn writes(&self) -> impl Iterator<Item = ScopeHash> {
        self.subject
            .iter()
            .chain(&self.side_effect)
            .flat_map(Subject::writes)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(forward) = self.forward.take() {
            self.abandoned.lock().push(*forward);
        }
    }
}
