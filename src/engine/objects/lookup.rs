//! Looking for a request's proof, and asking `rules/answer.rs` whether it may be used.

use std::time::{Duration, Instant};

use crate::{
    api::rules_review::Attributes,
    engine::{
        intake,
        rules::{
            answer::{self, Facts},
            cadence::Cadence,
            eligibility::{self, Policy},
            fingerprint::Candidate,
            lag::{self, Wait},
            object::KeptProofs,
            proof::Proof,
            request::{Access, Subject},
            verification::ExpectedReply,
        },
        store::{Store, TrackedObject},
        types::{Answer, Incoming, ObjectKey, Reason, RequestId},
    },
};

/// What is known of a request, before it is answered or forwarded.
pub struct Lookup<'a> {
    /// `None` for a request that is not about one object.
    pub(super) subject: Option<Subject>,
    /// What it also writes, in another resource.
    pub(super) side_effect: Option<Subject>,
    /// The error says why it can never be answered.
    pub(super) candidate: Result<Candidate<'a>, Reason>,
    /// `None` if it has no proof.
    pub(super) proof: Option<CheckedProof>,
    /// The own watch of its object needs a check, which should not wait for the next tick.
    pub needs_watch_check: bool,
}

impl Lookup<'_> {
    /// The answer, if the request may be given one.
    pub fn take_hit(&mut self) -> Option<Hit> {
        let proof = self.proof.take_if(|proof| proof.outcome.is_ok())?;
        proof.outcome.ok()
    }
}

/// What a request's proof is good for.
pub(super) struct CheckedProof {
    /// The answer, or why the proof may not be used now.
    pub outcome: Result<Hit, Reason>,
    /// What a forward should get, if nothing is known that contradicts the proof.
    pub expected: Option<ExpectedReply>,
    pub cadence: Cadence,
}

/// An answer that may be given.
pub struct Hit {
    pub answer: Answer,
    /// How long to hold it.
    pub hold: Duration,
    /// The request of the own watch that it rests on. There is none only under `--max-stale`.
    pub watch: Option<RequestId>,
}

/// Classifies a request, and checks its proof if it has one.
pub fn look_up<'a>(
    store: &mut Store,
    policy: &Policy,
    incoming: Incoming<'a>,
    wait: Wait,
    now: Instant,
) -> Lookup<'a> {
    let subject = eligibility::subject(&incoming);
    let candidate = match &subject {
        Ok(subject) => policy.candidate(incoming, subject.access),
        Err(reason) => Err(*reason),
    };
    let mut proof = None;
    let mut needs_watch_check = false;
    if let (Ok(subject), Ok(candidate)) = (&subject, &candidate) {
        bring_up_to_date(store, &subject.key);
        proof = check_proof(
            store,
            &subject.key,
            candidate,
            wait,
            &mut needs_watch_check,
            now,
        );
    }
    Lookup {
        subject: subject.ok(),
        side_effect: Subject::side_effect(incoming.route),
        candidate,
        proof,
        needs_watch_check,
    }
}

fn bring_up_to_date(store: &mut Store, key: &ObjectKey) {
    intake::lists::check_deferred(store, key);
    // An object under `--max-stale` may have got a watch since. Then the watch decides.
    if store.settings.max_stale.is_some()
        && let Some(tracked) = store.objects.get(key.as_str())
        && tracked.watch.is_none()
        && store.watches.any_covers(key)
    {
        store.objects.remove(key);
    }
}

/// `None` when the request has no proof.
fn check_proof(
    store: &mut Store,
    key: &ObjectKey,
    candidate: &Candidate<'_>,
    wait: Wait,
    needs_watch_check: &mut bool,
    now: Instant,
) -> Option<CheckedProof> {
    let tracked = store.objects.get_for_request(key, now)?;
    let found = find_proof(tracked, candidate);
    let mut watch = None;
    if let Some(id) = tracked.watch {
        let own = store.watches.get_mut(id)?;
        own.relied_on(found.is_some(), now);
        *needs_watch_check = own.needed_check(now).is_some();
        watch = Some(&*own);
    }
    let (proof, kept) = found?;

    let route = candidate.incoming.route;
    let newest = tracked.state.newest();
    let facts = Facts {
        proof,
        newest,
        is_about_newest: kept.is_about_newest,
        synced: watch.map_or(Ok(()), |watch| watch.sync.synced(now)),
        is_lagging: watch
            .is_some_and(|watch| lag::is_lagging(wait, watch.request, &watch.backlog, now)),
        has_write_in_flight: store.pending_writes.is_in_flight(key),
        has_unknown_outcome: store.pending_writes.has_unknown_outcome(key, now),
        is_outdated_read: candidate.access == Access::Read
            && store.shown.outdate(proof.sent, key.id()),
        is_invalidated: (store.invalidations).cover(route.resource, route.namespace, proof.sent),
        is_spot_checked: (proof.write_group)
            .is_some_and(|group| store.spot_checks.cover(group, newest, now)),
        is_write: route.verb.is_write(),
        verify_interval: store.settings.verify_interval,
        now,
    };
    let is_allowed = || {
        let request = Attributes::of(route, candidate.incoming.path);
        store.rights.allow(
            candidate.incoming.impersonation(),
            &request,
            proof.sent,
            now,
        )
    };
    let outcome = answer::check(&facts, is_allowed).and_then(|()| {
        // The newest version may have been seen only in another form than this caller asks for.
        let answer = kept.set.answer(proof, newest).ok_or(Reason::Changed)?;
        Ok(Hit {
            hold: watch.map_or(Duration::ZERO, |watch| {
                watch.hold_time.for_answer(proof.latency, answer.bytes())
            }),
            watch: watch.map(|watch| watch.request),
            answer,
        })
    });

    let mut expected = None;
    if outcome.is_err() && answer::expects_same_reply(&facts) {
        expected = Some(ExpectedReply {
            head: proof.head.clone(),
            raises_version: proof.raised_version,
        });
    }
    if outcome.is_ok()
        && tracked.state.is_present()
        && let Some(version) = newest
    {
        store.shown.answer(key, version, now);
    }
    if outcome.is_ok()
        && wait == Wait::NotYet
        && let Some(watch) = tracked.watch.and_then(|id| store.watches.get_mut(id))
    {
        watch.gain += 1;
    }
    proof.cadence.update(|cadence| cadence.with_request(now));
    Some(CheckedProof {
        outcome,
        expected,
        cadence: proof.cadence.get(),
    })
}

fn find_proof<'a>(
    tracked: &'a TrackedObject,
    candidate: &Candidate<'_>,
) -> Option<(&'a Proof, KeptProofs<'a>)> {
    for kept in tracked.state.proofs() {
        if let Some(proof) = kept.set.find(candidate) {
            return Some((proof, kept));
        }
    }
    None
}
