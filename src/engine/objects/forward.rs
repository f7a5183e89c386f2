//! Preparing a forward: what is remembered of it, and what it needs in order to make a proof.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::lookup::{CheckedProof, Lookup};
use crate::{
    api::{ResourceVersion, body::WriteTarget, media::ContentType, object::Form, route::Verb},
    engine::{
        rules::{
            cadence::Cadence,
            eligibility,
            fingerprint::{Candidate, Fingerprint},
            object::ObjectState,
            prove::StateBefore,
            request::{Access, Subject},
            tolerance::Tolerance,
            verification::{ExpectedReply, WriteGroup},
        },
        store::{LastForward, ReplyDetail, Store, TrackedObject, Withheld},
        types::{ObjectKey, Reason},
    },
};

/// A forward that has no outcome yet. Until it has, a write suspends its object's proofs.
///
/// Dropping it means that the outcome is unknown, as when the caller hangs up.
#[must_use]
pub struct ObjectForward {
    pub(super) forward: Option<Box<Forward>>,
    abandoned: AbandonedForwards,
}

/// The forwards that were dropped. The engine finishes them before it does anything else.
#[derive(Clone, Default)]
pub struct AbandonedForwards(pub(super) Arc<Mutex<Vec<Forward>>>);

impl Drop for ObjectForward {
    fn drop(&mut self) {
        if let Some(forward) = self.forward.take() {
            self.abandoned.0.lock().push(*forward);
        }
    }
}

pub(super) struct Forward {
    pub reason: Reason,
    pub sent: Instant,
    pub subject: Option<Subject>,
    pub side_effect: Option<Subject>,
    /// It is a write that succeeds only on the version that the operator has seen.
    pub names_version: bool,
    /// `None` for a request that no proof could ever answer.
    pub attempt: Option<ProofAttempt>,
}

/// What is needed to make a proof of a forward's reply.
pub(super) struct ProofAttempt {
    /// The request's canonical fingerprint.
    pub request: Fingerprint,
    pub tolerance: Tolerance,
    pub api_version: String,
    /// The request's last forward, if that was within `--max-age`.
    pub previous: Option<LastForward>,
    /// With the serial number of the tracked object that it was taken from.
    pub state_before: Option<(u64, StateBefore)>,
    /// In observe mode, the answer that would have been given.
    pub withheld: Option<Withheld>,
    pub write_group: Option<WriteGroup>,
    /// With this request counted.
    pub cadence: Cadence,
    /// The body of an update or a patch.
    pub written: Option<(Bytes, ContentType)>,
    /// What its proof says of the reply. Any other is a sign of a change that no watch has shown.
    pub expected: Option<ExpectedReply>,
}

impl Forward {
    /// The subject, and the side effect.
    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.subject.iter().chain(&self.side_effect)
    }
}

/// Starts a forward. If the lookup has found an answer, that is withheld, to be compared with the reply.
pub fn begin_forward(
    store: &mut Store,
    lookup: Lookup<'_>,
    abandoned: &AbandonedForwards,
    now: Instant,
) -> ObjectForward {
    let mut forward = Forward {
        reason: Reason::NonResource,
        sent: now,
        subject: lookup.subject,
        side_effect: lookup.side_effect,
        names_version: false,
        attempt: None,
    };
    match (&forward.subject, lookup.candidate) {
        (_, Err(reason)) => forward.reason = reason,
        (None, Ok(_)) => {}
        (Some(subject), Ok(candidate)) => {
            // This takes a parse, and matters only for shown changes.
            if subject.access == Access::Write && store.shown.follows(subject.key.resource()) {
                let target = WriteTarget::read(candidate.body, candidate.media);
                forward.names_version = target.is_ok_and(|target| target.names_version);
            }
            match candidate.canonical() {
                None => forward.reason = Reason::Unexamined,
                Some(request) => {
                    let (reason, attempt) =
                        prepare(store, &subject.key, &candidate, request, lookup.proof, now);
                    forward.reason = reason;
                    forward.attempt = Some(attempt);
                }
            }
        }
    }
    let withheld = forward
        .attempt
        .as_ref()
        .and_then(|attempt| attempt.withheld.as_ref());
    for scope in forward.subjects().flat_map(Subject::written_scopes) {
        store.pending_writes.began(scope);
        store.observer.write_began(scope, withheld);
    }
    ObjectForward {
        forward: Some(forward.into()),
        abandoned: abandoned.clone(),
    }
}

/// Also says why the request is forwarded.
fn prepare(
    store: &mut Store,
    key: &ObjectKey,
    candidate: &Candidate<'_>,
    request: Fingerprint,
    proof: Option<CheckedProof>,
    now: Instant,
) -> (Reason, ProofAttempt) {
    let route = candidate.incoming.route;
    let last = store.last_forwards.peek(&request);
    let is_new = last.is_none();
    let mut attempt = ProofAttempt {
        request,
        tolerance: Tolerance::of(candidate, None),
        api_version: route.version.to_owned(),
        previous: None,
        state_before: None,
        withheld: None,
        write_group: None,
        cadence: match (&proof, last) {
            (Some(proof), _) => proof.cadence,
            (None, Some(last)) => last.cadence.with_request(now),
            (None, None) => Cadence::new(now),
        },
        written: None,
        expected: None,
    };
    if eligibility::is_rewrite(candidate) {
        // With no state before it makes no proof, and with no previous forward it starts no watch.
        let reason = if is_new { Reason::New } else { Reason::Rewrite };
        return (reason, attempt);
    }
    if let Some(last) = last
        && now - last.sent <= store.settings.max_age
    {
        attempt.previous = Some(last.within_history(store.history_start));
    }
    // The 404 for a delete comes before admission, so only these meet it.
    if candidate.access == Access::Write {
        attempt.write_group = Some(WriteGroup::of(&candidate.incoming));
        if route.verb != Verb::Create {
            attempt.written = Some((candidate.body.clone(), candidate.media));
        }
    }

    // The preset answers no read that no watch backs.
    let needs_watch = candidate.access == Access::Read && !store.settings.stale_reads;
    let tracking = match &attempt.previous {
        Some(last) => start_tracking(store, key, last, needs_watch, now),
        None => Ok(()),
    };
    let provable = tracking.and_then(|()| provable(store, key, needs_watch, now));
    if let Ok(Provable {
        tracked,
        status_form,
    }) = provable
    {
        attempt.state_before = Some((tracked.serial, StateBefore::of(&tracked.state)));
        attempt.tolerance = Tolerance::of(candidate, status_form);
    }

    let Some(proof) = proof else {
        let reason = match &attempt.previous {
            Some(last) => why_no_proof(last, provable),
            None if is_new => Reason::New,
            None => Reason::Infrequent,
        };
        return (reason, attempt);
    };
    attempt.expected = proof.expected;
    match proof.outcome {
        Ok(hit) => {
            attempt.withheld = Some(store.observer.withhold(key, hit.answer));
            (Reason::Observed, attempt)
        }
        Err(reason) => (reason, attempt),
    }
}

/// An object on which a forward that is sent now can make a proof.
#[derive(Clone, Copy)]
struct Provable<'a> {
    tracked: &'a TrackedObject,
    /// The form in which its watch shows a status subresource.
    status_form: Option<Form>,
}

fn provable<'a>(
    store: &'a Store,
    key: &ObjectKey,
    needs_watch: bool,
    now: Instant,
) -> Result<Provable<'a>, Reason> {
    let Some(tracked) = store.objects.get(key.as_str()) else {
        return Err(Reason::MemoryLimit);
    };
    let Some(id) = tracked.watch else {
        if needs_watch {
            return Err(Reason::NoWatch);
        }
        // That write may land after this forward, and no watch would show it.
        if store.pending_writes.has_unknown_outcome(key, now) {
            return Err(Reason::OutcomeUnknown);
        }
        return Ok(Provable {
            tracked,
            status_form: None,
        });
    };
    let watch = store.watches.get(id).ok_or(Reason::NoWatch)?;
    watch.sync.caught_up()?;
    Ok(Provable {
        tracked,
        status_form: watch.coverage.form,
    })
}

/// Starts keeping state for the object of a repeated request, if a watch has caught up on it.
fn start_tracking(
    store: &mut Store,
    key: &ObjectKey,
    last: &LastForward,
    needs_watch: bool,
    now: Instant,
) -> Result<(), Reason> {
    if store.objects.get(key.as_str()).is_some() {
        return Ok(());
    }
    if let Some(obstacle) = last.obstacle {
        return Err(obstacle);
    }
    if !needs_watch && may_go_unwatched(store, key, last, now) {
        let state = ObjectState::new(ResourceVersion::FIRST, last.version, None);
        store.objects.insert(key, state, None, now);
        return Ok(());
    }
    let watches = store.watches.covering(key);
    let Some((id, watch)) = watches.min_by_key(|(_, watch)| watch.sync.caught_up().is_err()) else {
        return Err(Reason::NoWatch);
    };
    watch.relied_on(false, now);
    watch.sync.caught_up()?;
    let version = last.version.filter(|version| {
        watch
            .sync
            .accepts_first_version(*version, last.version_asked)
    });
    let content = match last.detail.as_deref() {
        Some(ReplyDetail::Created(form, digests)) => Some((*form, *digests)),
        _ => None,
    };
    let state = ObjectState::new(watch.sync.progress(), version, content);
    store.objects.insert(key, state, Some(id), now);
    Ok(())
}

/// Under `--max-stale`, an object that may not be watched is tracked without a watch.
fn may_go_unwatched(store: &Store, key: &ObjectKey, last: &LastForward, now: Instant) -> bool {
    last.is_watch_forbidden
        && store.settings.max_stale.is_some()
        && !store.is_being_redefined(key.resource(), now)
        && !store.watches.any_covers(key)
}

/// The reason to report for a repeat that has no proof.
fn why_no_proof(last: &LastForward, provable: Result<Provable<'_>, Reason>) -> Reason {
    if let Some(obstacle) = last.obstacle {
        return obstacle;
    }
    let state = match provable {
        Ok(provable) => &provable.tracked.state,
        Err(reason) => return reason,
    };
    let version = if state.is_present() {
        state.newest()
    } else {
        None
    };
    if version == last.version {
        Reason::Unproven
    } else {
        Reason::Changed
    }
}
