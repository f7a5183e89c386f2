//! Finding what changes with no watch event: rights, admission, encryption keys, storage versions.
//!
//! Nothing of that goes unseen for longer than `--verify-interval`. A kept reply that is younger
//! needs no more evidence. An older one needs both of these, each younger than the interval:
//!
//! | Evidence | Paid for | Finds |
//! |---|---|---|
//! | [`rights`]: a rules review that allows the request | by namespace | A revoked role, a dead token |
//! | [`spot_checks`]: a write of the same sort that got the same reply as before | by resource, verb and namespace | A webhook, a policy, stale storage |
//!
//! Whatever passes through and hints at such a change counts at once. [`signs`] says what does, and
//! [`invalidations`] keeps the outcome. [`writes`] has the writes that are trusted less, and
//! [`cadence`] the request that comes after an unusual pause.

mod cadence;
mod invalidations;
mod rights;
mod signs;
mod spot_checks;
mod writes;

use std::time::{Duration, Instant};

pub use cadence::Cadence;
pub use invalidations::Invalidations;
pub use rights::Rights;
pub use signs::{Asked, Signs};
pub use spot_checks::{SpotCheck, SpotChecks, WriteGroup};
pub use writes::{is_rewrite, may_be_filled_in};

use super::settings::Settings;

/// Of `--max-memory`, each table here may take one part in this many.
const SHARE: usize = 16;
/// A watch sends a bookmark once a minute, so the version in one can be this old.
const BOOKMARK_PERIOD: Duration = Duration::from_secs(61);

pub struct Verifier {
    pub invalidations: Invalidations,
    pub rights: Rights,
    pub signs: Signs,
    pub spot_checks: SpotChecks,
    settings: Settings,
}

impl Verifier {
    pub fn new(settings: Settings) -> Self {
        let room = settings.max_bytes / SHARE;
        Self {
            invalidations: Invalidations::default(),
            rights: Rights::new(settings.verify_interval, room),
            signs: Signs::new(room),
            spot_checks: SpotChecks::new(settings.verify_interval, room),
            settings,
        }
    }

    pub fn expire(&mut self, now: Instant) {
        self.spot_checks.expire(now);
        // No proof, joinable watch or review that is older than both of these is still used.
        let oldest = self.settings.max_age.max(self.settings.verify_interval);
        if let Some(oldest) = now.checked_sub(oldest) {
            self.invalidations.expire(oldest);
            self.rights.expire(oldest);
        }
    }

    pub fn bytes(&self) -> usize {
        self.rights.bytes() + self.signs.bytes() + self.spot_checks.bytes()
    }
}

/// A check starts this long before its evidence runs out, so that no request finds a gap.
pub fn lead(interval: Duration) -> Duration {
    (interval / 4).min(Duration::from_secs(15))
}

/// When a watch whose version has just moved is last known to have heard from etcd. An apiserver
/// that has lost etcd goes on sending bookmarks, but their version stands still.
pub fn last_contact(is_bookmark: bool, now: Instant) -> Option<Instant> {
    if is_bookmark {
        return now.checked_sub(BOOKMARK_PERIOD);
    }
    Some(now)
}
