//! All that is kept of one Lease, and the facts that `rules/leases/` is given from it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    activity::Activity,
    record::Record,
    stretch::{HandBackState, Stretch},
};
use crate::{
    api::{ResourceVersion, lease::Lease},
    engine::{
        rules::{
            freshness::Freshness,
            leases::{
                election::HolderLibrary,
                guard::{self, OwnStretch},
                hand_back::{self, HandBack, HolderFacts},
                request,
            },
        },
        types::{Answer, Incoming, ObjectKey},
    },
};

/// One Lease that a request has named.
#[derive(Default)]
pub struct TrackedLease {
    /// The last reply that showed it.
    pub record: Option<Record>,
    /// Each write that is sent counts as a doubt here, as does any sign of another writer.
    pub freshness: Freshness,
    pub stretch: Option<Stretch>,
    pub activity: Activity,
    pub library: HolderLibrary,
    pub for_guard: GuardMemory,
    /// The version of the last write that kept a stretched duration which its sender had read.
    pub inherited: Option<ResourceVersion>,
    pub failed_checks: Option<FailedChecks>,
    /// In observe mode, the end of the stretch that there would be.
    pub simulated_stretch: Option<Instant>,
    /// Each write has a clone while it is in flight.
    pub writes_in_flight: Arc<()>,
    /// So has each forward of any sort.
    pub forwards_in_flight: Arc<()>,
}

/// What only the guard needs to know.
#[derive(Default)]
pub struct GuardMemory {
    /// The version that the last write of a holder through this proxy has made.
    pub written_here: Option<ResourceVersion>,
    /// The Lease before its holder's duration last fell, as at the end of a stretch, and when that was.
    pub before_shortening: Option<(Lease, Instant)>,
    /// When a caller may last have been shown the stored record of a stretch.
    pub shown_as_stored: Option<Instant>,
}

/// Where health checks never pass, as when a gateway hides `/healthz`, a stretch would only cost.
#[derive(Clone, Copy)]
pub struct FailedChecks {
    pub in_a_row: u32,
    pub no_stretch_until: Instant,
}

/// What the guard goes by, beyond one Lease.
#[derive(Clone, Copy)]
pub struct GuardSettings {
    /// `--stretch-leases`.
    pub flag: Duration,
    /// A caller has listed or watched Leases, which shows them as they are stored.
    pub are_leases_listed: bool,
}

impl TrackedLease {
    /// Something may have happened to the Lease, so nothing is answered until a reply shows it.
    pub fn disturb(&mut self) {
        self.freshness.doubt();
        if let Some(stretch) = &mut self.stretch {
            stretch.answers_until = None;
        }
    }

    /// This proxy's stretch, if `stored` is one of the renewals that it has sent stretched.
    pub fn own_stretch(&self, stored: &Lease) -> Option<&Stretch> {
        let stretch = self.stretch.as_ref()?;
        stretch.renewals.include(stored).then_some(stretch)
    }

    /// Whether a newer version than the record's has been seen.
    pub fn has_newer_than(&self, record: &Record) -> bool {
        self.freshness.newest() > record.lease.version
    }

    /// What the operator is shown of a record, with the stretch hidden. `None` to show it as it is.
    pub fn without_stretch(&self, record: &Record) -> Option<Answer> {
        let stored = &record.lease;
        let Some(stretch) = self.own_stretch(stored) else {
            if self.inherited != stored.version {
                return None;
            }
            // The holder has copied a stretched duration, and may read before it writes again.
            return record.answer_with(stored.annotation?.from, &stored.renewed);
        };
        let last = &stretch.renewals.last;
        // The original duration goes only with the last renewal's time, or the Lease would look
        // expired. That time is spelled in the renewal's encoding.
        if last.encoding != stored.encoding {
            return None;
        }
        record.answer_with(last.seconds, &last.renewed)
    }

    /// `None` if no reply has shown the Lease.
    pub fn guard_facts(&self, settings: GuardSettings, now: Instant) -> Option<guard::Facts<'_>> {
        let record = self.record.as_ref()?;
        let stored = &record.lease;
        let memory = &self.for_guard;
        let is_recent = |at: Instant| now - at < stored.duration();
        Some(guard::Facts {
            stored,
            unchanged_for: record.unchanged_for(now),
            has_newer: self.has_newer_than(record),
            has_frozen_renew_time: record.has_frozen_renew_time,
            before_shortening: match &memory.before_shortening {
                Some((earlier, at)) if is_recent(*at) => Some(earlier),
                _ => None,
            },
            own_stretch: self.own_stretch(stored).map(|stretch| OwnStretch {
                has_run_out: self.activity.since_success(now) >= stretch.renewals.last.duration(),
            }),
            was_written_here: memory.written_here.is_some()
                && memory.written_here == stored.version,
            may_have_misled_a_caller: settings.are_leases_listed
                || memory.shown_as_stored.is_some_and(is_recent),
            flag: settings.flag,
        })
    }

    /// Whether the guard could refuse any write.
    pub fn may_be_guarded(&self, flag: Duration) -> bool {
        let Some(record) = &self.record else {
            return false;
        };
        self.for_guard.before_shortening.is_some()
            || record.has_frozen_renew_time
            || guard::may_apply_to(&record.lease, flag)
    }

    /// Whether the guard would miss it. If it is forgotten, the wait for a takeover starts afresh,
    /// and the read before a takeover has nowhere to leave its record.
    pub fn is_needed_by_guard(&self, flag: Duration) -> bool {
        self.may_be_guarded(flag) || Arc::strong_count(&self.forwards_in_flight) > 1
    }

    /// Whether a stretch of this proxy's may be stored.
    pub fn is_stretched(&self) -> bool {
        self.hand_back_state()
            .is_some_and(|state| state != HandBackState::Done)
    }

    /// Whether a try at a hand-back is under way.
    pub fn is_being_handed_back(&self) -> bool {
        self.hand_back_state() == Some(HandBackState::InFlight)
    }

    /// Whether the holder of a stretch is due to renew, and has not been seen to fail yet.
    pub fn expects_renewal(&self) -> bool {
        self.hand_back_state() == Some(HandBackState::NotTried) && !self.activity.is_failing()
    }

    fn hand_back_state(&self) -> Option<HandBackState> {
        self.stretch.as_ref().map(|stretch| stretch.hand_back)
    }

    /// Whether a hand-back may have replaced the version that the request names.
    pub fn may_conflict_with_hand_back(&self, incoming: &Incoming<'_>) -> bool {
        match &self.stretch {
            // The first condition spares most writes a parse.
            Some(stretch) if stretch.hand_back != HandBackState::NotTried => {
                request::written(incoming).is_some_and(|write| stretch.may_conflict_with(&write))
            }
            _ => false,
        }
    }

    /// Starts a try at a hand-back, if one is due.
    pub fn hand_back(
        &mut self,
        key: &ObjectKey,
        is_proxy_stopping: bool,
        now: Instant,
    ) -> Option<HandBack> {
        let stretch = self.stretch.as_mut()?;
        let holder = HolderFacts {
            silence: self.activity.since_write(now),
            patience: stretch.patience,
            has_write_in_flight: Arc::strong_count(&self.writes_in_flight) > 1,
            is_proxy_stopping,
        };
        if !hand_back::is_due(&holder) {
            return None;
        }
        let failing_for = self.activity.failing_for(now);
        let has_request_in_flight = Arc::strong_count(&self.forwards_in_flight) > 1;
        let clears_holder =
            hand_back::may_clear_holder(failing_for, has_request_in_flight, &stretch.renewals.last);
        let hand_back = stretch.try_hand_back(key, clears_holder, now)?;
        self.disturb();
        Some(hand_back)
    }

    /// That try has ended. `is_done` says that the Lease is rid of the stretch.
    pub fn tried_hand_back(&mut self, is_done: bool, now: Instant) {
        if let Some(stretch) = &mut self.stretch {
            stretch.tried_hand_back(is_done, now);
        }
        // The try may have outlived its stretch, and written over a later one.
        self.disturb();
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.record.as_ref().map_or(0, Record::bytes)
            + self.library.bytes()
            + self.stretch.as_ref().map_or(0, Stretch::bytes)
    }
}
