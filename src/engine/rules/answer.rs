//! When a write, or a GET of one object, is answered locally.
//!
//! The request has passed [`eligibility`](super::eligibility), and the same request has left a
//! [`Proof`]. It is answered only if [`check`] passes: once when it arrives, and again after the
//! [hold](super::lag) if anything has happened meanwhile.

use std::time::{Duration, Instant};

use super::proof::Proof;
use crate::{api::ResourceVersion, engine::types::Reason};

/// All that is known when a request that has a proof arrives.
pub struct Facts<'a> {
    pub proof: &'a Proof,
    /// The highest version of the object that has been seen, in any reply, list or watch.
    pub newest: Option<ResourceVersion>,
    /// The proof is still valid at that version. See [`view`](super::view).
    pub is_about_newest: bool,
    /// Whether the own watch is [synced](super::sync). `Ok` for an object under `--max-stale`,
    /// which has no watch.
    pub synced: Result<(), Reason>,
    /// The own watch has a backlog, or the hold has failed. See [`lag`](super::lag).
    pub is_lagging: bool,
    /// A write that can change the object has been forwarded, and has no reply yet.
    pub has_write_in_flight: bool,
    /// Such a write got a 5xx or no reply, and the apiserver may still store it.
    pub has_unknown_outcome: bool,
    /// It is a read, and the operator has been [shown](super::reads::shown) a change since the proof.
    pub is_outdated_read: bool,
    /// An [invalidation](super::invalidation) has come since the proof's request was sent.
    pub is_invalidated: bool,
    /// A recent [spot check](super::verification) also covers the proof.
    pub is_spot_checked: bool,
    pub is_write: bool,
    pub verify_interval: Duration,
    pub now: Instant,
}

/// `Ok` if the proof's reply may be repeated, or else why the request is forwarded.
///
/// `is_allowed` says whether the operator [still has the right](super::verification::last_allowed).
/// It is asked late, since asking schedules a SelfSubjectRulesReview.
pub fn check(facts: &Facts<'_>, is_allowed: impl FnOnce() -> bool) -> Result<(), Reason> {
    let proof = facts.proof;
    if proof.pending.is_some() {
        return Err(Reason::Unproven);
    }
    // A change that the watch has shown has ended the proof already. What is left to ask is whether
    // its silence can be trusted.
    facts.synced?;
    nothing_newer(facts)?;
    if facts.is_outdated_read {
        return Err(Reason::Outdated);
    }
    if facts.is_invalidated {
        return Err(Reason::Invalidated);
    }
    if facts.now >= proof.expires {
        return Err(Reason::Expired);
    }
    // Rights, admission and storage change with no watch event.
    if !is_allowed() || !is_verified(facts) {
        return Err(Reason::Verifying);
    }
    if facts.is_write && proof.cadence.get().is_unusual(facts.now) {
        return Err(Reason::UnusualPause);
    }
    if facts.is_lagging {
        return Err(Reason::Lagging);
    }
    Ok(())
}

/// For a request that is forwarded after all: whether nothing is known that contradicts its proof.
/// If so, the forward is a spot check, and any other reply than the proof's is a surprise.
pub fn expects_same_reply(facts: &Facts<'_>) -> bool {
    facts.proof.pending.is_none() && nothing_newer(facts).is_ok() && !facts.is_invalidated
}

fn nothing_newer(facts: &Facts<'_>) -> Result<(), Reason> {
    if !facts.is_about_newest {
        return Err(Reason::Changed);
    }
    if facts.has_unknown_outcome {
        return Err(Reason::OutcomeUnknown);
    }
    if facts.has_write_in_flight {
        return Err(Reason::InFlight);
    }
    Ok(())
}

/// Whether admission and storage are known, within `--verify-interval`, to treat the request as before.
fn is_verified(facts: &Facts<'_>) -> bool {
    let proof = facts.proof;
    if facts.now - proof.sent < facts.verify_interval {
        return true;
    }
    if proof.must_be_reproved {
        return false;
    }
    if proof.write_group.is_none() {
        // A read, or the delete of an absent object, reaches neither admission nor storage.
        return true;
    }
    if proof.version.is_some() && proof.version != facts.newest {
        // Someone has written it since, perhaps through an apiserver that still had an old key.
        return false;
    }
    facts.is_spot_checked
}
