//! The end of a forward: taking in what its reply has shown, and remembering the request.

use std::time::Instant;

use http::StatusCode;

use super::{
    forward::{AbandonedForwards, Forward, ObjectForward, ProofAttempt},
    proving::{self, Exchange, Learned},
};
use crate::{
    api::{
        object::{Difference, Shape},
        reply::Reply,
        route::Verb,
    },
    engine::{
        intake,
        rules::{
            evidence::Evidence,
            fingerprint::Fingerprint,
            invalidation::{Governs, LANDING_TIME},
            reads::shown::ObjectReply,
            request::{Access, Subject},
            verification,
            view::Source,
        },
        store::{Change, LastForward, ReplyDetail, Store},
        types::{Reason, RequestedForm, WatchNeed},
    },
};

/// How a forward has ended.
#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    /// The apiserver provably did not process the request.
    NotSent,
    /// It may have, and there is no reply.
    Unknown,
    /// The body was relayed unread, as `needs_reply` allowed.
    Unread(StatusCode),
    Replied(&'a Reply<'a>),
}

impl Outcome<'_> {
    /// Whether a write with this outcome may have been stored, with no reply that shows it.
    pub fn may_have_landed_unseen(self) -> bool {
        match self {
            Self::NotSent => false,
            Self::Unknown => true,
            Self::Unread(code) => code.is_server_error(),
            Self::Replied(reply) => reply.code.is_server_error(),
        }
    }
}

/// What is to be reported and done after a forward.
pub struct Finished {
    /// Why the request was forwarded.
    pub reason: Reason,
    /// Why it changed its object again, if it did.
    pub change: Option<Change>,
    /// The watch that would let the request with this fingerprint be answered.
    pub need: Option<(WatchNeed, Fingerprint)>,
}

/// Whether the reply's body has to be read before it is relayed. Ask once its headers have arrived:
/// an object that is tracked only later is proven by a later reply.
pub fn needs_body(store: &Store, forward: &ObjectForward) -> bool {
    let Some(forward) = &forward.forward else {
        return false;
    };
    let Some(subject) = &forward.subject else {
        return false;
    };
    let resource = subject.key.resource();
    if subject.access == Access::StatusCodeOnly {
        return false;
    }
    let may_tell_of_others = subject.defines().is_some() || Governs::of(resource).is_some();
    let may_show_a_change = subject.is_on_object_status_or_scale && store.shown.follows(resource);
    if forward.attempt.is_some() || may_tell_of_others || may_show_a_change {
        return true;
    }
    if !subject.is_write() {
        return store.observations.observes(resource)
            || store.objects.get(subject.key.as_str()).is_some();
    }
    if subject.is_on_object_status_or_scale {
        // Any tracked object may be the same under another API group.
        return store.objects.len() > 0;
    }
    // The reply to a blind write on a subresource may be a stream, which the caller must not wait for.
    subject.access != Access::BlindWrite && store.objects.tracks(resource)
}

/// Takes in the outcome of a forward.
pub fn finish(
    store: &mut Store,
    mut forward: ObjectForward,
    outcome: Outcome<'_>,
    now: Instant,
) -> Option<Finished> {
    let forward = forward.forward.take()?;
    Some(take_outcome(store, *forward, outcome, now))
}

/// Takes in the forwards that were dropped without an outcome.
pub fn finish_abandoned(store: &mut Store, abandoned: &AbandonedForwards, now: Instant) {
    let forwards = std::mem::take(&mut *abandoned.0.lock());
    for forward in forwards {
        take_outcome(store, forward, Outcome::Unknown, now);
    }
}

fn take_outcome(
    store: &mut Store,
    forward: Forward,
    outcome: Outcome<'_>,
    now: Instant,
) -> Finished {
    let mut finished = Finished {
        reason: forward.reason,
        change: None,
        need: None,
    };
    for scope in forward.subjects().flat_map(Subject::written_scopes) {
        store.pending_writes.ended(scope);
    }
    let (code, reply) = match outcome {
        Outcome::NotSent => return finished,
        // No reply says as little as a gateway's error.
        Outcome::Unknown => (StatusCode::BAD_GATEWAY, None),
        Outcome::Unread(code) => (code, None),
        Outcome::Replied(reply) => (reply.code, Some(reply)),
    };
    if code.is_server_error() {
        for scope in forward.subjects().flat_map(Subject::written_scopes) {
            store
                .pending_writes
                .may_land_until(scope, now + LANDING_TIME);
        }
    }
    // A 404 is about the object that was named, and then nothing else was written.
    if code != StatusCode::NOT_FOUND
        && let Some(other) = &forward.side_effect
    {
        let evidence = Evidence::of(other, code, None);
        store.observations.reply(other, &evidence);
        intake::objects::evidence(store, other, &evidence, Source::Elsewhere, now);
    }
    let Some(subject) = &forward.subject else {
        return finished;
    };
    let evidence = take_in_beyond_the_object(store, &forward, subject, code, reply, now);
    let (Some(attempt), Some(reply)) = (forward.attempt, reply) else {
        intake::objects::evidence(store, subject, &evidence, Source::Elsewhere, now);
        return finished;
    };
    let record = record_of(subject, &attempt, &evidence, reply, forward.sent, now);
    let exchange = Exchange {
        subject,
        evidence: &evidence,
        reply,
        record,
    };
    conclude_attempt(store, exchange, attempt, &mut finished, now);
    finished
}

/// Takes in all that a reply says about anything but its own object's state. Returns the evidence
/// about that.
fn take_in_beyond_the_object<'a>(
    store: &mut Store,
    forward: &Forward,
    subject: &Subject,
    code: StatusCode,
    reply: Option<&'a Reply<'_>>,
    now: Instant,
) -> Evidence<'a> {
    let mut evidence = Evidence::of(subject, code, reply);
    // An enforcing proxy would have answered this request, and never seen the reply. It must not
    // cost a kept read what observe mode counts for it.
    let is_only_observed = forward.reason == Reason::Observed;
    let may_land_later = subject.is_write() && code.is_server_error();
    let stored_by = if may_land_later {
        now + LANDING_TIME
    } else {
        now
    };

    intake::restores::check_reply(store, subject, &evidence, code, forward.sent, now);
    if subject.is_write() {
        intake::aliases::write(store, subject, &evidence, code, reply, now);
    }
    if !is_only_observed {
        let shown = ObjectReply {
            subject,
            evidence: &evidence,
            code,
            body: reply.and_then(Reply::body),
            names_version: forward.names_version,
        };
        store.shown.reply(&shown, forward.sent, now);
    }
    intake::signs::reply(store, subject, &evidence, stored_by, now);
    if may_be_from_another_history(store, subject, &evidence, forward.sent) {
        evidence = Evidence::MayHaveChanged;
    }
    intake::definitions::reply(store, subject, &evidence, stored_by, now);
    if !is_only_observed {
        store.observations.reply(subject, &evidence);
    }
    evidence
}

/// A high version from before a restore of etcd would hide the real ones that the watch delivers.
fn may_be_from_another_history(
    store: &Store,
    subject: &Subject,
    evidence: &Evidence<'_>,
    sent: Instant,
) -> bool {
    if let Evidence::Object(_, revision) = evidence
        && let Some(tracked) = store.objects.get(subject.key.as_str())
        && let Some(watch) = store.watch_of(tracked)
    {
        return Some(revision.version) > tracked.state.newest()
            && !watch.sync.shares_history_with(sent);
    }
    false
}

/// Makes or drops the request's proof, and keeps the record of this forward.
fn conclude_attempt(
    store: &mut Store,
    exchange: Exchange<'_>,
    mut attempt: ProofAttempt,
    finished: &mut Finished,
    now: Instant,
) {
    let key = &exchange.subject.key;
    let losses_before = store.objects.losses();
    let learned = proving::learn(store, &exchange, &mut attempt, now);

    let contradicts_a_proof = attempt.expected.is_some()
        && matches!(learned, Learned::Unprovable | Learned::Changed(_))
        && verification::is_conclusive(exchange.reply.code);
    if contradicts_a_proof {
        intake::signs::surprise(store, key.resource(), now);
    }
    if store.objects.losses() != losses_before && store.objects.get(key.as_str()).is_none() {
        finished.reason = Reason::MemoryLimit;
    }
    if exchange.record.obstacle.is_none() {
        store.in_use.note(key, None, now);
    }
    let request = attempt.request;
    // A watch costs requests, so only a repeat that can be proven gets one.
    if attempt.previous.is_some()
        && exchange.record.obstacle.is_none()
        && let Some(need) = watch_need(store, &exchange, attempt)
    {
        finished.need = Some((need, request));
    }
    let mut record = exchange.record;
    match learned {
        // From now on the proof keeps the count.
        Learned::Proven => record.cadence = record.cadence.without_last(),
        Learned::Changed(change) => finished.change = change,
        Learned::Unprovable | Learned::Nothing => {}
    }
    store.last_forwards.put(request, record);
    store.trim(now);
}

/// `None` if the watches that there are will do.
fn watch_need(
    store: &mut Store,
    exchange: &Exchange<'_>,
    mut attempt: ProofAttempt,
) -> Option<WatchNeed> {
    let key = &exchange.subject.key;
    let is_watched = store.watches.any_covers(key);
    if is_watched {
        // While the status changes, answers are made of the watch's objects. So a request that
        // tolerates that needs a watch in the form that it asks for.
        let Evidence::Object(object, _) = exchange.evidence else {
            return None;
        };
        let has_only_other_forms = store.watches.covering(key).all(|(_, watch)| {
            let form = watch.coverage.form;
            form.is_some_and(|form| form != object.form)
        });
        if object.form.shape != Shape::Full
            || !has_only_other_forms
            || attempt.tolerance.get() != Difference::Status
        {
            return None;
        }
    }
    Some(WatchNeed {
        key: key.clone(),
        fields: None,
        form: RequestedForm {
            version: attempt.api_version,
            encoding: exchange.encoding(),
        },
        needs_this_form: is_watched,
        is_watched_alone: false,
    })
}

fn record_of(
    subject: &Subject,
    attempt: &ProofAttempt,
    evidence: &Evidence<'_>,
    reply: &Reply<'_>,
    sent: Instant,
    now: Instant,
) -> LastForward {
    let mut record = LastForward {
        sent,
        latency: now - sent,
        cadence: attempt.cadence,
        obstacle: evidence.obstacle(subject.verb),
        is_watch_forbidden: false,
        version: None,
        version_asked: sent,
        detail: None,
    };
    match (evidence, &attempt.previous) {
        (Evidence::Object(object, revision), _) => {
            record.version = Some(revision.version);
            if subject.access == Access::DryRun {
                let hash = reply.body().map(blake3::hash);
                record.detail = hash.map(|hash| ReplyDetail::DryRun(hash).into());
            } else if subject.verb == Verb::Create
                && object.form.shape == Shape::Full
                && let Ok(digests) = object.digests()
            {
                record.detail = Some(ReplyDetail::Created(object.form, digests).into());
            }
        }
        // A create that fails shows nothing of the object, so what the one that succeeded showed stays.
        (Evidence::Exists, Some(last)) => {
            record.version = last.version;
            record.version_asked = last.version_asked;
            record.detail = last.detail.clone();
        }
        _ => {}
    }
    record
}
