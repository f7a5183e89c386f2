//! Holding back a takeover of a stretched Lease that comes too early.
//!
//! client-go waits for the duration in the Lease, so its takeovers never do. This is for a rival
//! that runs another library than the holder, as during a rollout.

use std::{sync::Arc, time::Instant};

use http::{HeaderMap, HeaderValue, StatusCode, header};

use super::{
    Tracked,
    stretch::{
        HandBackState, {self},
    },
};
use crate::{
    api::{
        lease::{Claim, Lease},
        media::{JSON, Media},
        route::Verb,
        status,
    },
    engine::{
        answer::{Answer, Head},
        request::Incoming,
        settings::{QUIET_STRETCH, Settings},
    },
};

/// Whom the request would make the holder. `None` if it leaves that as it is.
pub fn claim(incoming: &Incoming<'_>) -> Option<Claim> {
    let route = incoming.route;
    if !route.subresource.is_empty() {
        return None;
    }
    let has_no_body = incoming.body.is_some_and(|body| body.is_empty());
    match route.verb {
        // The apiserver ignores the query of a DELETE that has a body.
        Verb::Delete if route.query.is_dry_run() && has_no_body => None,
        Verb::Delete => Some(Claim::default()),
        _ if route.query.is_dry_run() => None,
        Verb::Update | Verb::Patch => {
            Claim::read(incoming.body.map(|it| &**it), Media::of(incoming.headers))
        }
        _ => None,
    }
}

impl Tracked {
    /// Whether the Lease has to be read before a write that makes `claim` can be judged.
    pub fn guard_needs_read(&self, claim: &Claim, settings: &Settings, now: Instant) -> bool {
        if claim.is_release() {
            return false;
        }
        let Some(record) = &self.record else {
            return true;
        };
        let stored = &record.lease;
        // One without a duration is never valid, and would cost a read with each write.
        let has_run_out = stored.seconds > 0 && !record.is_valid(now);
        if claim.version.is_none() {
            // The apiserver will not refuse it, whoever has come to hold the Lease.
            let is_takeover = claim.holder != stored.holder && !self.is_holders_own(stored, now);
            return has_run_out
                || self.has_newer_than(record)
                || is_takeover && (!claim.holder.is_empty() || stored.mark.is_some());
        }
        // A restored etcd uses versions again, so no takeover passes on the word of an old record.
        let may_be_takeover = claim.holder != stored.holder || has_run_out;
        claim.version != stored.version || (may_be_takeover && !self.is_early(claim, settings, now))
    }

    pub(super) fn refuse(
        &self,
        incoming: &Incoming<'_>,
        settings: &Settings,
        now: Instant,
    ) -> Option<Answer> {
        // Most writes are on a Lease that is not stretched, and need not be parsed.
        if settings.observe_only || !self.may_be_stretched(settings) {
            return None;
        }
        if !self.is_early(&claim(incoming)?, settings, now) {
            return None;
        }
        let json = (header::CONTENT_TYPE, HeaderValue::from_static(JSON));
        let head = Head::new(StatusCode::CONFLICT, &HeaderMap::from_iter([json]));
        let cause = "the Lease is still valid by its own leaseDurationSeconds";
        let body = status::failure(StatusCode::CONFLICT, cause);
        Some(Answer::new(head.into(), body))
    }

    fn is_early(&self, claim: &Claim, settings: &Settings, now: Instant) -> bool {
        let Some(record) = &self.record else {
            return false;
        };
        let stored = &record.lease;
        let is_takeover = !stored.holder.is_empty()
            && claim.holder != stored.holder
            && !claim.is_release()
            // The apiserver itself refuses one that names an older version. A newer one may be a
            // further stretch, which a watch that hangs has not shown.
            && claim.version.is_none_or(|it| Some(it) >= stored.version);
        let is_valid = match self.own_stretch(stored) {
            Some(own) => self.since_success(now) < own.renewals.last.duration(),
            None => record.is_valid(now),
        };
        let is_stretched = |lease: &Lease| {
            lease.mark.is_some() || is_stretched_without_mark(lease, claim, settings)
        };
        // A rival may have judged by the stretch that has just ended. If it names that version, the
        // apiserver refuses it.
        let was_stretched = self.shortened.as_ref().is_some_and(|(earlier, at)| {
            claim.version.is_none() && now - *at < stored.duration() && is_stretched(earlier)
        });
        is_takeover
            && is_valid
            && (is_stretched(stored) || was_stretched)
            && !self.is_holders_own(stored, now)
    }

    /// Whether a write through this proxy is as good as the holder's. A rival in the holder's pod
    /// is shown each renewal, as it would be directly, unless it has seen the stored record.
    fn is_holders_own(&self, stored: &Lease, now: Instant) -> bool {
        let may_be_misled = self.is_listed
            || self
                .shown_stretched
                .is_some_and(|at| now - at < stored.duration());
        let is_stretched_here = self.own_stretch(stored).is_some();
        let has_written_it = self.written.is_some() && self.written == stored.version;
        if stored.mark.is_none() && !is_stretched_here {
            return has_written_it;
        }
        (has_written_it || is_stretched_here) && !may_be_misled
    }

    fn may_be_stretched(&self, settings: &Settings) -> bool {
        let length = settings
            .stretch_leases
            .unwrap_or_default()
            .min(QUIET_STRETCH);
        let stored = self.record.as_ref().map(|record| &record.lease);
        self.shortened.is_some()
            || stored.is_some_and(|it| it.mark.is_some() || it.duration() > length)
    }

    /// If it is forgotten, the wait for a takeover starts afresh, and the read before a takeover
    /// has nowhere to leave its record.
    pub fn is_guarded(&self, settings: &Settings) -> bool {
        self.may_be_stretched(settings) || Arc::strong_count(&self.forwards) > 1
    }

    pub fn is_stretched(&self) -> bool {
        let stretch = self.stretch.as_ref();
        stretch.is_some_and(|it| it.hand_back != HandBackState::Done)
    }
}

/// The sidecar of release f6433a4 leaves no mark, and stretches for any library. During an upgrade
/// its stretch is known by being just the flag, or the preset's, longer than the rival's duration.
fn is_stretched_without_mark(stored: &Lease, claim: &Claim, settings: &Settings) -> bool {
    let lengths = [
        settings.stretch_leases.unwrap_or(QUIET_STRETCH),
        QUIET_STRETCH,
    ];
    let excess = claim
        .seconds
        .and_then(|asked| u64::from(stored.seconds).checked_sub(asked));
    lengths
        .into_iter()
        .any(|length| excess == Some(stretch::whole_seconds(length)))
}
