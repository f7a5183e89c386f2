//! Taking in the reply to a forward on one Lease, and showing the operator its own duration.

use std::time::Instant;

use bytes::Bytes;
use http::StatusCode;

use super::{
    forward::{Purpose, SentLease},
    record::Record,
    tracked::TrackedLease,
};
use crate::{
    api::{
        lease::{Lease, MAX_LEASE_BYTES},
        reply::Reply,
    },
    engine::rules::leases::stretch,
};

/// Takes in a reply. Returns the body to show in its place, if that differs.
pub fn take_in(
    lease: &mut TrackedLease,
    forward: &SentLease,
    reply: &Reply<'_>,
    now: Instant,
) -> Option<Bytes> {
    let is_success = reply.code.is_success();
    if forward.is_write() {
        note_activity(lease, forward, is_success, now);
    }
    let mut record = None;
    if is_success && forward.shows_what_is_stored {
        record = Record::read(reply, forward.asked, lease.record.as_ref(), now);
    }
    let Some(record) = record else {
        take_in_without_record(lease, forward, reply, now);
        return None;
    };
    if forward.is_write() {
        take_in_write(lease, forward, &record);
    }
    let shown = match forward.purpose {
        Purpose::Untouchable => None,
        Purpose::Inherit(annotation) => record.answer_with(annotation.from, &record.lease.renewed),
        Purpose::Plain | Purpose::Stretch(_) => lease.without_stretch(&record),
    };
    let hides_the_stretch = shown.is_some() && lease.own_stretch(&record.lease).is_some();
    if !forward.is_write() && record.lease.annotation.is_some() && !hides_the_stretch {
        lease.for_guard.shown_as_stored = Some(now);
    }
    keep(lease, record, forward);
    shown.map(|answer| answer.body())
}

fn note_activity(lease: &mut TrackedLease, write: &SentLease, is_success: bool, now: Instant) {
    let activity = &mut lease.activity;
    if write.purpose != Purpose::Untouchable {
        activity.wrote(now);
        activity.follows_write = is_success && activity.last_request <= Some(write.asked.sent);
    }
    if is_success {
        activity.succeeded(now);
    }
}

fn take_in_write(lease: &mut TrackedLease, write: &SentLease, record: &Record) {
    let stored = &record.lease;
    // Anyone may write a Lease back as it is, which makes them no holder.
    let earlier = lease.record.as_ref();
    let is_renewed = earlier.is_none_or(|earlier| !record.is_same_renewal_as(earlier));
    if is_renewed && write.claimed.as_ref() == Some(&stored.holder) {
        lease.for_guard.written_here = stored.version;
    }
    if let Purpose::Inherit(_) = write.purpose {
        lease.inherited = stored.version;
    }

    let Some(own) = &mut lease.stretch else {
        return;
    };
    // The reply to an earlier write says nothing about a later stretch.
    if write.asked.sent < own.sent {
        return;
    }
    let renewals = &mut own.renewals;
    // Admission may have changed the write, or made it a no-op.
    let is_stored_as_sent = stored.holder == renewals.last.holder
        && stored.seconds == renewals.seconds
        && stored.version != renewals.last.version;
    if let Purpose::Stretch(length) = write.purpose
        && is_stored_as_sent
    {
        renewals.times = vec![stored.renewed.clone()];
        own.version = stored.version;
        let is_undisturbed = !lease.freshness.is_doubted_since(write.asked.checkpoint);
        if stretch::allows_answers(stored, is_undisturbed) {
            own.answers_until = Some(write.asked.sent + length);
        }
        return;
    }
    // A patch of its annotations leaves it stretched. Any write of the duration or the time does not.
    if !renewals.include(stored) {
        lease.stretch = None;
    }
}

fn keep(lease: &mut TrackedLease, record: Record, forward: &SentLease) {
    if let Some(earlier) = &lease.record {
        if is_no_better(&record, earlier, forward) {
            return;
        }
        let old = &earlier.lease;
        if old.holder == record.lease.holder && old.seconds > record.lease.seconds {
            lease.for_guard.before_shortening = Some((old.clone(), record.received));
        }
    }
    // This reply is from after all of those, even if a restore has made its version lower.
    lease
        .freshness
        .forget_versions_up_to(forward.asked.checkpoint);
    lease.record = Some(record);
}

fn is_no_better(record: &Record, earlier: &Record, forward: &SentLease) -> bool {
    let version = record.lease.version;
    // A lower version in reply to a later request is not late. It is from a restored etcd.
    if version < earlier.lease.version && earlier.received >= forward.asked.sent {
        return true;
    }
    // So is another renewal under the same version.
    let is_known = version == earlier.lease.version && record.is_same_renewal_as(earlier);
    // A read in another form would cost the operator the record that its renewals are answered from.
    let is_in_other_form = earlier.asked.form.is_some() && earlier.asked.form != record.asked.form;
    is_known && is_in_other_form && !forward.is_write()
}

/// No later answer may be older than what this reply has shown.
fn take_in_without_record(
    lease: &mut TrackedLease,
    forward: &SentLease,
    reply: &Reply<'_>,
    now: Instant,
) {
    let code = reply.code;
    if code.is_success() && !forward.is_write() {
        lease.for_guard.shown_as_stored = Some(now);
    }
    if let (Some(body), Some(encoding)) = (reply.body(), reply.encoding())
        && let Ok(shown) = Lease::read(body, encoding)
        && let Some(version) = shown.version
    {
        lease.freshness.saw(version);
    } else if code.is_success() || matches!(code, StatusCode::NOT_FOUND | StatusCode::CONFLICT) {
        lease.disturb();
    }
    // The guard must not refuse for the sake of a record that is gone.
    let is_too_large = reply
        .body()
        .is_some_and(|body| body.len() > MAX_LEASE_BYTES);
    if forward.shows_what_is_stored && (code == StatusCode::NOT_FOUND || is_too_large) {
        lease
            .record
            .take_if(|record| record.received < forward.asked.sent);
    }
}
