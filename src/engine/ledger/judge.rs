//! Putting an attempt's reply before [`prove`], and keeping the proof that comes of it.

use std::{cell::Cell, time::Instant};

use bytes::Bytes;
use http::StatusCode;

use super::{
    diagnose::{Change, Observed},
    proofs::{Content, Proof, Span},
    prove::{
        Baseline, Found, Ruling, {self},
    },
    store::Repeat,
    ticket::Attempt,
    upkeep::Ledger,
    view::Source,
};
use crate::{
    api::{
        media::Encoding,
        object::{Form, Shape},
        reply::Reply,
        resource::Resource,
    },
    engine::{
        coverage::WatchId,
        key::ScopeHash,
        request::{Access, Evidence, Subject},
        verify::{
            SpotCheck, {self},
        },
    },
};

/// Proofs expire up to this much early, so that they do not all expire together.
const JITTER: f64 = 0.1;

pub struct Exchange<'a> {
    pub subject: &'a Subject,
    pub evidence: &'a Evidence<'a>,
    pub reply: &'a Reply<'a>,
    pub record: &'a Repeat,
}

impl Exchange<'_> {
    /// The encoding that a watch could show its objects in.
    pub fn encoding(&self) -> Encoding {
        match self.reply.encoding() {
            Some(Encoding::Protobuf) => Encoding::Protobuf,
            _ => Encoding::Json,
        }
    }

    /// The form of the view that its proof belongs to: always one at its own API version.
    fn form(&self, watched: Option<Form>) -> Form {
        let (origin, is_failure) = (self.subject.origin, !self.reply.code.is_success());
        let watched = watched.filter(|form| is_failure && origin.is_whole(*form));
        watched.unwrap_or(origin.form(self.encoding(), Shape::Full))
    }
}

/// What a forward has shown about its request.
pub enum Judgement {
    /// It changes nothing, and has a proof now.
    Proven,
    /// It was refused, or its reply can't be replayed.
    Failed,
    /// It may have changed its object, and perhaps the reason is known.
    Changed(Option<Change>),
    /// Too little is known of the object before it, or of the request's last reply.
    Inconclusive,
}

impl Ledger {
    /// Takes in the reply, and makes, renews or drops the request's proof.
    pub(super) fn judge(
        &mut self,
        exchange: &Exchange<'_>,
        attempt: &mut Attempt,
        now: Instant,
    ) -> Judgement {
        let Exchange {
            subject,
            evidence,
            record,
            ..
        } = *exchange;
        let key = subject.key.as_str();
        self.check_deferred_lists(&subject.key);
        let entry = self.objects.get(key);
        let baseline = attempt.baseline.take().and_then(|(id, baseline)| {
            let stands = entry.is_some_and(|it| it.id == id && baseline.stands(&it.known));
            stands.then_some(baseline)
        });
        let form = exchange.form(entry.and_then(|it| self.watches.get(&it.watch)?.coverage.form));
        if let (Some(baseline), Evidence::Object(_, revision)) = (&baseline, evidence)
            && Some(revision.version) < baseline.version
        {
            self.restored(subject.key.resource(), now);
            return Judgement::Inconclusive;
        }
        let source = if baseline.is_some() {
            Source::Forward
        } else {
            Source::Elsewhere
        };
        self.take_in(subject, evidence, source, now);
        if !self.agrees(exchange, attempt, baseline.as_ref(), form) || record.obstacle.is_some() {
            self.drop_proof(key, attempt);
            return Judgement::Failed;
        }
        if attempt.withheld.is_some() {
            // An enforcing proxy would not have had this forward to renew its proof with.
            return Judgement::Inconclusive;
        }
        match baseline {
            Some(baseline) => self.compare(exchange, attempt, &baseline, form, now),
            None => Judgement::Inconclusive,
        }
    }

    /// Compares the object after a forward with what it was before.
    fn compare(
        &mut self,
        exchange: &Exchange<'_>,
        attempt: &mut Attempt,
        baseline: &Baseline,
        form: Form,
        now: Instant,
    ) -> Judgement {
        let Exchange {
            subject,
            evidence,
            reply,
            record,
        } = *exchange;
        let key = subject.key.as_str();
        let last = attempt.previous.as_ref();
        let found = match (evidence, record.version) {
            (Evidence::Absent { .. }, _) => Found::Absent,
            (Evidence::Exists, _) => Found::Exists,
            (_, Some(version)) => Found::At(version),
            (_, None) => return Judgement::Inconclusive,
        };
        // A dry run stores nothing, so only a second, equal reply shows that it is stable.
        if subject.access == Access::DryRun && last.is_none_or(|it| it.detail != record.detail) {
            self.drop_proof(key, attempt);
            return match attempt.previous {
                Some(_) => Judgement::Changed(None),
                None => Judgement::Inconclusive,
            };
        }
        let Some(entry) = self.objects.get(key) else {
            return Judgement::Inconclusive;
        };
        let shown = evidence.stored_object(subject);
        let tolerance = &mut attempt.tolerance;
        let is_plain = reply.code == StatusCode::OK || !reply.code.is_success();
        let pending = match prove::rule(baseline, found, &entry.known, form, || tolerance.get()) {
            Ruling::Proven if is_plain => None,
            Ruling::Pending(span) if is_plain => Some(span),
            _ => {
                let versions = last.and_then(|it| it.version).zip(shown.map(|it| it.1));
                let blame = |versions| {
                    self.objects.change(key, |it| {
                        it.diagnosis
                            .blame(subject, baseline, form, versions, tolerance)
                    })?
                };
                return Judgement::Changed(versions.and_then(blame));
            }
        };
        let is_unwatched = entry.watch == WatchId::NONE;
        if attempt.group.is_some()
            && let Some(watch) = self.watches.get_mut(&entry.watch)
        {
            watch.hold_time.note_write(record.latency);
        }
        let Some(proof) = self.make_proof(exchange, attempt, pending, is_unwatched) else {
            return Judgement::Inconclusive;
        };
        self.note_spot_check(exchange, attempt, &proof, now);
        self.objects.change(key, |entry| {
            if let Found::Absent = found {
                entry.known.prove_absent(proof, now);
            } else if let Some(view) = entry.known.prove_present(form) {
                view.add(proof, baseline.version, now);
                shown.inspect(|(object, version)| view.proofs.offer(object, *version));
            }
        });
        Judgement::Proven
    }

    /// `None` if the reply's body was not kept.
    fn make_proof(
        &mut self,
        exchange: &Exchange<'_>,
        attempt: &mut Attempt,
        pending: Option<Span>,
        is_unwatched: bool,
    ) -> Option<Proof> {
        let (reply, record) = (exchange.reply, exchange.record);
        let mut lifetime = self.settings.max_age;
        if is_unwatched && let Some(max_stale) = self.settings.max_stale {
            lifetime = lifetime.min(max_stale);
        }
        let shown = exchange.evidence.stored_object(exchange.subject);
        let content = match shown {
            Some((object, _)) => Content::Current {
                form: object.form,
                indent: reply.is_indented(),
            },
            None => Content::Fixed(Bytes::copy_from_slice(reply.body()?)),
        };
        // A dry run is sent to hear what admission says about this very object.
        let is_dry_run = exchange.subject.access == Access::DryRun;
        let written = attempt.written.as_ref();
        let is_filled_in =
            written.is_some_and(|(body, media)| verify::may_be_filled_in(body, *media, reply));
        // One reply can be slow by chance, as when it had to wait for a new connection.
        let last_latency = attempt.previous.as_ref().map(|last| last.latency);
        let latency = last_latency.map_or(record.latency, |last| last.min(record.latency));
        Some(Proof {
            meaning: attempt.meaning,
            literal: Cell::default(),
            tolerance: attempt.tolerance.get(),
            sent: record.sent,
            expires: record.sent + lifetime.mul_f64(1.0 - JITTER * self.jitter.f64()),
            is_short_lived: is_dry_run || is_filled_in,
            version: shown.map(|(_, version)| version),
            raised_version: pending.is_some(),
            group: attempt.group,
            latency,
            cadence: Cell::new(attempt.cadence),
            pending,
            head: self.heads.of(reply),
            content,
        })
    }

    /// A request that had a proof, and has a new one, is a spot check.
    fn note_spot_check(
        &mut self,
        exchange: &Exchange<'_>,
        attempt: &Attempt,
        proof: &Proof,
        now: Instant,
    ) {
        let Some(expected) = &attempt.expected else {
            return;
        };
        if !expected.is_met_by(exchange.reply, proof.raised_version) {
            return self.surprised(exchange.subject.key.resource(), now);
        }
        // One that is written anew each time can't show that storage is stale.
        if let Some(group) = proof.group
            && !proof.raised_version
        {
            let check = SpotCheck {
                sent: proof.sent,
                version: proof.version,
            };
            self.verifier.spot_checks.add(group, check);
        }
    }

    /// A forward has contradicted a proof. Whatever changed may concern all of its resource:
    /// admission or storage, or a watch that has hung.
    pub(super) fn surprised(&mut self, resource: Resource<'_>, now: Instant) {
        let invalidations = &mut self.verifier.invalidations;
        invalidations.invalidate(ScopeHash::of(resource), now);
        for watch in self.watches.values_mut() {
            if watch.coverage.resource.resource() == resource {
                watch.demand.wants_survey = true;
            }
        }
    }

    fn drop_proof(&mut self, key: &str, attempt: &Attempt) {
        let is_other = |proof: &mut Proof| proof.meaning != attempt.meaning;
        self.objects
            .change(key, |it| it.known.retain_proofs(is_other));
    }

    /// In observe mode, whether the answer that was withheld was right as far as can be told yet.
    fn agrees(
        &mut self,
        exchange: &Exchange<'_>,
        attempt: &mut Attempt,
        baseline: Option<&Baseline>,
        form: Form,
    ) -> bool {
        let Some(withheld) = &attempt.withheld else {
            return true;
        };
        let (subject, key) = (exchange.subject, exchange.subject.key.as_str());
        let observed = Observed {
            subject,
            before: baseline.and_then(|it| it.compared(form).and(it.version)),
            tolerance: attempt.tolerance.get(),
            shown: exchange.evidence.stored_object(subject),
            reply: exchange.reply,
            is_obscure: exchange.reply.code.is_success()
                && matches!(exchange.evidence, Evidence::Doubt | Evidence::DoubtAll),
        };
        let compared = self.observer.compare(withheld, &observed);
        if let Ok(Some(span)) = compared {
            self.objects.change(key, |entry| {
                entry.diagnosis.awaited = Some(Box::new((form, span)));
                self.observer
                    .review(key, &mut entry.diagnosis, &entry.known);
            });
        }
        compared.is_ok()
    }
}
