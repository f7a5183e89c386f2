//! Taking in the reply to a forward on one Lease, and showing the operator its own duration.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::StatusCode;

use super::Tracked;
use crate::{
    api::{
        id::Id,
        lease::{Lease, MAX_LEASE, Mark},
        reply::Reply,
    },
    engine::{
        answer::Answer,
        key::ObjectKey,
        leases::record::{Record, form_of_no_request},
    },
};

pub struct SentLease {
    pub key: ObjectKey,
    /// It replaces the caller's.
    pub body: Option<Bytes>,
    /// Answers would be given on this Lease if it had an own watch.
    pub wants_watch: bool,
    pub(super) purpose: Purpose,
    /// The holder that it names, if it is a write that names one.
    pub(super) claimed: Option<String>,
    /// `None` if the reply can be a sign of another writer, and no more.
    pub(super) form: Option<Id>,
    /// For a write, a clone of [`Tracked::writes`].
    pub(super) write: Option<Arc<()>>,
    pub(super) _in_flight: Arc<()>,
    pub(super) sent: Instant,
    pub(super) disturbances: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Plain,
    /// No saving may touch it, so its reply goes to the caller as it is.
    Overheard,
    /// If it succeeds, it covers renewals for this long from its sending.
    Stretch(Duration),
    /// It keeps a stretched duration that the caller has read.
    Inherit(Mark),
}

impl Tracked {
    /// Returns the body to show in place of the reply's.
    pub fn replied(
        &mut self,
        forward: SentLease,
        reply: &Reply<'_>,
        now: Instant,
    ) -> Option<Bytes> {
        let is_success = reply.code.is_success();
        if forward.write.is_some() && forward.purpose != Purpose::Overheard {
            self.last_write = Some(now);
            self.follows_write = is_success && self.last_request <= Some(forward.sent);
        }
        if forward.write.is_some() && is_success {
            self.last_success = Some(now);
        }
        let earlier = self.record.as_ref();
        let record = match forward.form {
            Some(form) if is_success => Record::read(reply, form, earlier, forward.sent, now),
            _ => None,
        };
        let Some(record) = record else {
            self.take_in_other_reply(&forward, reply, now);
            return None;
        };
        if forward.write.is_some() {
            // Anyone may write a Lease back as it is.
            let is_renewed = earlier.is_none_or(|it| !record.repeats(it));
            if is_renewed && forward.claimed.as_ref() == Some(&record.lease.holder) {
                self.written = record.lease.version;
            }
            if matches!(forward.purpose, Purpose::Inherit(_)) {
                self.inherited = record.lease.version;
            }
            self.take_in_write(&forward, &record.lease);
        }
        let shown = match forward.purpose {
            Purpose::Overheard => None,
            Purpose::Inherit(mark) => record.show_as(mark.from, &record.lease.renewed),
            Purpose::Plain | Purpose::Stretch(_) => self.disguise(&record),
        };
        let is_stretched_here = self.own_stretch(&record.lease).is_some();
        if record.lease.mark.is_some()
            && !(is_stretched_here && shown.is_some())
            && forward.write.is_none()
        {
            self.shown_stretched = Some(now);
        }
        self.keep(record, &forward);
        shown.map(|answer| answer.body())
    }

    fn take_in_write(&mut self, forward: &SentLease, stored: &Lease) {
        // The reply to an earlier write says nothing about a later stretch.
        let Some(stretch) = self.stretch.as_mut().filter(|it| it.sent <= forward.sent) else {
            return;
        };
        let renewals = &mut stretch.renewals;
        match forward.purpose {
            // Admission may have changed the write.
            Purpose::Stretch(length)
                if (&stored.holder, stored.seconds)
                    == (&renewals.last.holder, renewals.seconds)
                    && stored.version != renewals.last.version =>
            {
                renewals.times = vec![stored.renewed.clone()];
                stretch.version = stored.version;
                // Without its mark, no rival's sidecar would guard it.
                if forward.disturbances == self.disturbances && stored.mark.is_some() {
                    stretch.answers_until = Some(forward.sent + length);
                }
            }
            // A patch of its annotations leaves it stretched.
            _ if renewals.includes(stored) => {}
            _ => self.stretch = None,
        }
    }

    fn keep(&mut self, record: Record, forward: &SentLease) {
        if let Some(earlier) = &self.record {
            let (version, known) = (record.lease.version, earlier.lease.version);
            // A lower version in reply to a later request is from a restored etcd.
            let is_late = version < known && earlier.received >= forward.sent;
            // So is another renewal under the same version.
            let is_known = version == known && record.repeats(earlier);
            let is_in_other_form = ![record.form, form_of_no_request()].contains(&earlier.form);
            if is_late || is_known && is_in_other_form && forward.write.is_none() {
                return;
            }
            let (old, new) = (&earlier.lease, &record.lease);
            if old.holder == new.holder && old.seconds > new.seconds {
                self.shortened = Some((old.clone(), record.received));
            }
        }
        self.newest.take_if(|(_, at)| *at < forward.sent);
        self.record = Some(record);
        self.record_disturbances = forward.disturbances;
    }

    /// No later answer may be older than what this reply has shown.
    fn take_in_other_reply(&mut self, forward: &SentLease, reply: &Reply<'_>, now: Instant) {
        let body = reply.body().zip(reply.encoding());
        let lease = body.and_then(|(body, encoding)| Lease::read(body, encoding).ok());
        if forward.write.is_none() && reply.code.is_success() {
            self.shown_stretched = Some(now);
        }
        match (lease.and_then(|lease| lease.version), reply.code) {
            (Some(version), _) => self.saw(version, now),
            (None, StatusCode::NOT_FOUND | StatusCode::CONFLICT) => self.disturb(),
            (None, code) if code.is_success() => self.disturb(),
            (None, _) => {}
        }
        // The guard must not refuse for the sake of a record that is gone.
        let is_too_large = reply.body().is_some_and(|body| body.len() > MAX_LEASE);
        if forward.form.is_some() && (reply.code == StatusCode::NOT_FOUND || is_too_large) {
            self.record.take_if(|record| record.received < forward.sent);
        }
    }

    /// What the operator is shown of a record that this proxy has stretched.
    pub(super) fn disguise(&self, record: &Record) -> Option<Answer> {
        let stored = &record.lease;
        let Some(stretch) = self.own_stretch(stored) else {
            if self.inherited != stored.version {
                return None;
            }
            // The holder has copied a stretched duration, and may read before it writes again.
            return record.show_as(stored.mark?.from, &stored.renewed);
        };
        let renewals = &stretch.renewals;
        // D goes only with the last renewal's time, or the Lease would look expired. That time is
        // spelled in the renewal's encoding.
        if renewals.last.encoding != stored.encoding {
            return None;
        }
        record.show_as(renewals.last.seconds, &renewals.last.renewed)
    }
}
