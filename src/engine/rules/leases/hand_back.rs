//! When a stretched Lease gets its own duration back, and what is written for that.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use crate::{
    api::lease::{Edit, Lease},
    engine::types::ObjectKey,
};

/// How long the next renewal may take before the operator counts as gone, if the last took `gap`.
/// A successor then waits D, and needs the rest of twice D to notice both.
pub fn patience(lease: &Lease, gap: Duration) -> Duration {
    let duration = lease.duration();
    gap.saturating_mul(2).clamp(duration / 3, duration / 2)
}

/// What the holder of a stretch has been doing.
pub struct HolderFacts {
    /// How long ago it last sent a write, or had a reply to one.
    pub silence: Duration,
    pub patience: Duration,
    pub has_write_in_flight: bool,
    pub is_proxy_stopping: bool,
}

/// Whether to try a hand-back now.
pub fn is_due(facts: &HolderFacts) -> bool {
    // A write in flight names the same version as the hand-back, and could lose to it.
    if facts.has_write_in_flight {
        return false;
    }
    facts.is_proxy_stopping || facts.silence >= facts.patience
}

/// Whether a hand-back may also clear the holder, so that a successor need not wait D again.
///
/// `failing_for` runs from the first write that has had no success. client-go gives up less than D
/// after such a try began. A leader that has not tried may only be paused, and would go on leading
/// when it wakes. With `ReleaseOnCancel` it also leads on while its request to release hangs.
pub fn may_clear_holder(
    failing_for: Option<Duration>,
    has_request_in_flight: bool,
    renewal: &Lease,
) -> bool {
    !has_request_in_flight && failing_for.is_some_and(|time| time >= renewal.duration())
}

/// The renewals that this proxy has sent stretched, and the last renewal that they stand for.
#[derive(Clone, Debug)]
pub struct StretchedRenewals {
    /// The operator's last renewal, as it wrote it.
    pub last: Lease,
    /// The stretched duration.
    pub seconds: u32,
    /// The `renewTime` of each that may be stored. There are several after a lost reply.
    pub times: Vec<Vec<u8>>,
}

impl StretchedRenewals {
    /// Whether `stored` is one of them. The holder's name is not enough: a pod of a StatefulSet has
    /// its predecessor's.
    pub fn include(&self, stored: &Lease) -> bool {
        stored.holder == self.last.holder && self.have_set_duration_of(stored)
    }

    /// Also after an admin has put in another holder, to force a failover.
    fn have_set_duration_of(&self, stored: &Lease) -> bool {
        stored.seconds == self.seconds && self.times.contains(&stored.renewed)
    }

    /// Whether `stored` is what the operator was last shown, but for what a hand-back changes. If so,
    /// its next write may be moved to that version: directly, its own would still be current.
    pub fn were_handed_back_as(&self, stored: &Lease) -> bool {
        let last = &self.last;
        stored.has_same_other_fields(last)
            && stored.seconds == last.seconds
            && stored.renewed == last.renewed
            && (stored.holder == last.holder || stored.holder.is_empty())
    }
}

/// One try at a hand-back. The driver reads the Lease, and writes what [`HandBack::edit`] makes of it.
#[derive(Debug)]
pub struct HandBack {
    pub path: String,
    /// For the read and the write. They are the operator's, whose user agent names the field manager.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub(in crate::engine) key: ObjectKey,
    pub(in crate::engine) renewals: StretchedRenewals,
    pub(in crate::engine) clears_holder: bool,
}

impl HandBack {
    /// The body of the PUT, or `None` if the stretch is not stored.
    ///
    /// It keeps the version and the uid that were read. So a late write changes nothing, and does
    /// not bring a deleted Lease back.
    pub fn edit(&self, stored: &[u8]) -> Option<Bytes> {
        let last = &self.renewals.last;
        let lease = Lease::read(stored, last.encoding).ok()?;
        if !self.renewals.have_set_duration_of(&lease) {
            return None;
        }
        let mut edit = Edit {
            seconds: Some(last.seconds),
            renewed: Some(&last.renewed),
            ..Edit::default()
        };
        if self.clears_holder && lease.holder == last.holder {
            edit.holder = Some("");
        }
        Some(edit.apply(stored, last.encoding).ok()?.into())
    }
}
