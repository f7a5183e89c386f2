//! Putting a forward's reply before `rules/prove.rs`, and keeping the proof that comes of it.

use std::{cell::Cell, time::Instant};

use bytes::Bytes;

use super::forward::ProofAttempt;
use crate::{
    api::{
        media::Encoding,
        object::{Form, Shape},
        reply::Reply,
    },
    engine::{
        intake,
        rules::{
            evidence::Evidence,
            freshness::{self, Backing},
            proof::{Content, Proof, Span},
            prove::{self, DryRun, Found, Judgement, StateBefore},
            request::{Access, Subject},
            restore::{self, History},
            verification::{self, Comparison, SpotCheck},
            view::Source,
        },
        store::{Agreement, Change, LastForward, ObservedForward, Store},
    },
};

/// Proofs expire up to this part of their lifetime early, so that they do not all expire together.
const JITTER: f64 = 0.1;

/// A forward and its reply.
pub(super) struct Exchange<'a> {
    pub subject: &'a Subject,
    pub evidence: &'a Evidence<'a>,
    pub reply: &'a Reply<'a>,
    pub record: LastForward,
}

/// What a forward has shown about its request.
pub(super) enum Learned {
    /// It changes nothing, and has a proof now.
    Proven,
    /// It was refused, or its reply can't be repeated.
    Unprovable,
    /// It may have changed its object, and perhaps the cause is known.
    Changed(Option<Change>),
    /// Too little is known of the object before it, or of the request's last reply.
    Nothing,
}

impl Exchange<'_> {
    /// The encoding in which a watch could show objects like the reply's.
    pub fn encoding(&self) -> Encoding {
        match self.reply.encoding() {
            Some(Encoding::Protobuf) => Encoding::Protobuf,
            _ => Encoding::Json,
        }
    }

    /// The form of the view that its proof belongs to. That is always at its own API version.
    fn form(&self, store: &Store) -> Form {
        let expected_form = self.subject.expected_form;
        // A failure shows no object, so its proof can follow the watch in whatever encoding.
        if !self.reply.code.is_success()
            && let Some(tracked) = store.objects.get(self.subject.key.as_str())
            && let Some(watch) = store.watch_of(tracked)
            && let Some(form) = watch.coverage.form
            && expected_form.is_whole(form)
        {
            return form;
        }
        expected_form.form(self.encoding(), Shape::Full)
    }
}

/// Takes in the reply, and makes, renews or drops the request's proof.
pub(super) fn learn(
    store: &mut Store,
    exchange: &Exchange<'_>,
    attempt: &mut ProofAttempt,
    now: Instant,
) -> Learned {
    let subject = exchange.subject;
    intake::lists::check_deferred(store, &subject.key);
    let before = valid_state_before(store, subject, attempt);
    let form = exchange.form(store);
    if let Some(before) = &before
        && let Evidence::Object(_, revision) = exchange.evidence
        && restore::compare(revision.version, before.version) == History::Restored
    {
        intake::restores::restored(store, subject.key.resource(), now);
        return Learned::Nothing;
    }
    let source = match before {
        Some(_) => Source::Forward,
        None => Source::Elsewhere,
    };
    intake::objects::evidence(store, subject, exchange.evidence, source, now);

    let was_wrong = withheld_answer_was_wrong(store, exchange, attempt, before.as_ref(), form);
    if was_wrong || exchange.record.obstacle.is_some() {
        drop_proof(store, subject, attempt);
        return Learned::Unprovable;
    }
    if attempt.withheld.is_some() {
        // An enforcing proxy would not have had this forward to renew its proof with.
        return Learned::Nothing;
    }
    match before {
        Some(before) => compare(store, exchange, attempt, &before, form, now),
        None => Learned::Nothing,
    }
}

/// `None` if the object was not tracked then, has been forgotten since, or may have changed unseen.
fn valid_state_before(
    store: &Store,
    subject: &Subject,
    attempt: &mut ProofAttempt,
) -> Option<StateBefore> {
    let (serial, before) = attempt.state_before.take()?;
    let tracked = store.objects.get(subject.key.as_str())?;
    (tracked.serial == serial && before.is_still_valid(&tracked.state)).then_some(before)
}

/// Compares the object after a forward with what it was before.
fn compare(
    store: &mut Store,
    exchange: &Exchange<'_>,
    attempt: &mut ProofAttempt,
    before: &StateBefore,
    form: Form,
    now: Instant,
) -> Learned {
    let subject = exchange.subject;
    let Some(found) = Found::in_reply(exchange.evidence) else {
        return Learned::Nothing;
    };
    if subject.access == Access::DryRun {
        let last = attempt.previous.as_ref().map(|last| &last.detail);
        let unstable = match DryRun::compare(last, &exchange.record.detail) {
            DryRun::First => Some(Learned::Nothing),
            DryRun::Differs => Some(Learned::Changed(None)),
            DryRun::Stable => None,
        };
        if let Some(learned) = unstable {
            drop_proof(store, subject, attempt);
            return learned;
        }
    }
    let Some(tracked) = store.objects.get(subject.key.as_str()) else {
        return Learned::Nothing;
    };
    let watch = tracked.watch;
    let code = exchange.reply.code;
    let tolerance = || attempt.tolerance.get();
    let pending = match prove::judge(before, &tracked.state, code, found, form, tolerance) {
        Judgement::Proven => None,
        Judgement::Pending(span) => Some(span),
        Judgement::StatusShowsAChange
        | Judgement::NotComparable
        | Judgement::Changed
        | Judgement::NotFollowed => {
            return Learned::Changed(blame(store, exchange, attempt, before, form));
        }
    };

    if attempt.write_group.is_some()
        && let Some(id) = watch
        && let Some(watch) = store.watches.get_mut(id)
    {
        watch.hold_time.note_write(exchange.record.latency);
    }
    let backing = match watch {
        Some(_) => Backing::OwnWatch,
        None => Backing::Nothing,
    };
    let Some(proof) = make_proof(store, exchange, attempt, pending, backing) else {
        return Learned::Nothing;
    };
    count_as_spot_check(store, exchange, attempt, &proof, now);
    store.objects.change(subject.key.as_str(), |tracked| {
        if let Found::Absent = found {
            tracked.state.prove_absent(proof, now);
        } else if let Some(view) = tracked.state.prove_present(form) {
            view.add(proof, before.version, now);
            if let Some((object, version)) = exchange.evidence.stored_object(subject) {
                view.proofs.update_bodies(object, version);
            }
        }
    });
    Learned::Proven
}

/// `None` if the reply's body was not kept.
fn make_proof(
    store: &mut Store,
    exchange: &Exchange<'_>,
    attempt: &mut ProofAttempt,
    pending: Option<Span>,
    backing: Backing,
) -> Option<Proof> {
    let reply = exchange.reply;
    let record = &exchange.record;
    let stored = exchange.evidence.stored_object(exchange.subject);
    let content = match stored {
        Some((object, _)) => Content::CurrentObject {
            form: object.form,
            indent: reply.is_indented(),
            dictionary: store.dictionaries.of(
                exchange.subject.key.resource(),
                object.form,
                reply.body().unwrap_or_default(),
            ),
        },
        None => Content::Fixed(Bytes::copy_from_slice(reply.body()?)),
    };
    // A dry run is sent to hear what admission says about this very object.
    let is_dry_run = exchange.subject.access == Access::DryRun;
    // No spot check covers the admission of a DELETE, which that of a terminating object meets.
    let is_delete_past_admission = exchange.subject.is_real_delete && stored.is_some();
    let may_be_filled_in = match &attempt.written {
        Some((body, media)) => verification::may_be_filled_in(body, *media, reply),
        None => false,
    };
    // One reply can be slow by chance, as when it had to wait for a new connection.
    let latency = match &attempt.previous {
        Some(last) => last.latency.min(record.latency),
        None => record.latency,
    };
    let lifetime = freshness::lifetime(backing, &store.settings);
    Some(Proof {
        request: attempt.request,
        literal: Cell::default(),
        tolerance: attempt.tolerance.get(),
        sent: record.sent,
        expires: record.sent + lifetime.mul_f64(1.0 - JITTER * store.jitter.f64()),
        must_be_reproved: is_dry_run || may_be_filled_in || is_delete_past_admission,
        version: stored.map(|(_, version)| version),
        raised_version: pending.is_some(),
        write_group: attempt.write_group,
        latency,
        cadence: Cell::new(attempt.cadence),
        pending,
        head: store.heads.of(reply),
        content,
    })
}

/// A request that had a proof, and has a new one, is a spot check.
fn count_as_spot_check(
    store: &mut Store,
    exchange: &Exchange<'_>,
    attempt: &ProofAttempt,
    proof: &Proof,
    now: Instant,
) {
    let Some(expected) = &attempt.expected else {
        return;
    };
    match expected.compare(exchange.reply, proof.raised_version) {
        Comparison::Surprise => {
            intake::signs::surprise(store, exchange.subject.key.resource(), now);
        }
        Comparison::Uninformative => {}
        Comparison::AsExpected => {
            if let Some(group) = proof.write_group {
                let check = SpotCheck {
                    sent: proof.sent,
                    version: proof.version,
                };
                store.spot_checks.add(group, check);
            }
        }
    }
}

fn blame(
    store: &mut Store,
    exchange: &Exchange<'_>,
    attempt: &mut ProofAttempt,
    before: &StateBefore,
    form: Form,
) -> Option<Change> {
    let subject = exchange.subject;
    let last = attempt.previous.as_ref()?.version?;
    let (_, after) = exchange.evidence.stored_object(subject)?;
    store.objects.change(subject.key.as_str(), |tracked| {
        let tolerance = &mut attempt.tolerance;
        tracked
            .diagnosis
            .blame(subject, before, form, last, after, tolerance)
    })?
}

fn drop_proof(store: &mut Store, subject: &Subject, attempt: &ProofAttempt) {
    let is_of_another_request = |proof: &mut Proof| proof.request != attempt.request;
    store.objects.change(subject.key.as_str(), |tracked| {
        tracked.state.retain_proofs(is_of_another_request);
    });
}

/// In observe mode, compares the reply with the answer that would have been given.
fn withheld_answer_was_wrong(
    store: &mut Store,
    exchange: &Exchange<'_>,
    attempt: &mut ProofAttempt,
    before: Option<&StateBefore>,
    form: Form,
) -> bool {
    let Some(withheld) = &attempt.withheld else {
        return false;
    };
    let subject = exchange.subject;
    let is_doubt = matches!(
        exchange.evidence,
        Evidence::MayHaveChanged | Evidence::AnyMayHaveChanged
    );
    let observed = ObservedForward {
        subject,
        before: match before {
            Some(before) if before.last_changes(form).is_some() => before.version,
            _ => None,
        },
        tolerance: attempt.tolerance.get(),
        stored: exchange.evidence.stored_object(subject),
        reply: exchange.reply,
        is_unreadable: exchange.reply.code.is_success() && is_doubt,
    };
    match store.observer.compare(withheld, &observed) {
        Agreement::Right => false,
        Agreement::Wrong => true,
        Agreement::RightIf(span) => {
            let key = subject.key.as_str();
            store.objects.change(key, |tracked| {
                tracked.diagnosis.awaited = Some(Box::new((form, span)));
                let diagnosis = &mut tracked.diagnosis;
                store.observer.review(key, diagnosis, &tracked.state);
            });
            false
        }
    }
}
