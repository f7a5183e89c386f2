//! Rule 6: holding back a takeover that comes too early.

use std::{sync::Arc, time::Instant};

use super::Tracked;
use crate::{
    api::lease::Lease,
    engine::{answer::Answer, settings::Settings},
};

impl Tracked {
    /// A restored etcd uses versions again, so no takeover passes on the word of an old record.
    pub fn needs_read(&self, lease: &Lease, settings: &Settings, now: Instant) -> bool {
        self.record.as_ref().is_none_or(|record| {
            // One without a duration is never valid, and would cost a read with each write.
            let has_run_out = record.lease.seconds > 0 && !record.is_valid(now);
            let may_be_takeover = lease.holder != record.lease.holder || has_run_out;
            lease.version != record.lease.version
                || (may_be_takeover && self.refuse(lease, settings, now).is_none())
        })
    }

    pub(super) fn refuse(
        &self,
        lease: &Lease,
        settings: &Settings,
        now: Instant,
    ) -> Option<Answer> {
        let record = self.record.as_ref().filter(|_| !settings.observe_only)?;
        let is_held = match &self.stretch {
            Some(stretch) => self.gap(now) < stretch.last.lease.duration(),
            None => record.is_valid(now),
        };
        record.refuse(lease, settings).filter(|_| is_held)
    }

    /// Whether rule 6 needs it. If it is forgotten, the wait for a takeover starts afresh, and the
    /// read before a takeover has nowhere to leave its record.
    pub fn is_guarded(&self, settings: &Settings) -> bool {
        let record = self.record.as_ref();
        record.is_some_and(|it| it.may_be_stretched(settings))
            || Arc::strong_count(&self.forwards) > 1
    }
}
