//! Putting an attempt's reply before [`prove`], and keeping the proof that comes of it.

use std::time::Instant;

use bytes::Bytes;
use http::StatusCode;

use super::{
    diagnose::{Change, Observed},
    proofs::{Content, Proof},
    prove::{self, Baseline, Found, Ruling},
    store::Repeat,
    ticket::Attempt,
    upkeep::{Ledger, Void},
    view::Source,
};
use crate::{
    api::{
        media::Encoding,
        object::{Form, Shape},
        reply::Reply,
    },
    engine::{
        coverage::WatchId,
        key::{Kinds, ResourceKey},
        request::{Access, Evidence, Subject},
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

impl Ledger {
    /// Takes in the reply, and makes, renews or drops the request's proof.
    pub(super) fn judge(
        &mut self,
        exchange: &Exchange<'_>,
        attempt: &mut Attempt,
        now: Instant,
    ) -> Option<Change> {
        let Exchange {
            subject,
            evidence,
            reply,
            record,
        } = *exchange;
        let key = subject.key.as_str();
        self.check_deferred_lists(&subject.key);
        let entry = self.objects.get(key);
        let is_unwatched = entry.is_some_and(|it| it.watch == WatchId::NONE);
        let baseline = attempt.baseline.take().and_then(|(id, baseline)| {
            let stands = entry.is_some_and(|it| it.id == id && baseline.stands(&it.known));
            stands.then_some(baseline)
        });
        let form = exchange.form(entry.and_then(|it| self.watches.get(&it.watch)?.coverage.form));
        if let (Some(baseline), Evidence::Object(_, revision)) = (&baseline, evidence)
            && Some(revision.version) < baseline.version
        {
            // Versions go backwards only when etcd has been restored.
            let kinds = Kinds::One(ResourceKey::new(subject.key.resource()));
            self.void(kinds, Void::Restored, now);
            return None;
        }
        let source = if baseline.is_some() {
            Source::Forward
        } else {
            Source::Elsewhere
        };
        self.take_in(subject, evidence, source, now);
        if !self.agrees(exchange, attempt, baseline.as_ref(), form) || record.obstacle.is_some() {
            let is_other = |proof: &mut Proof| proof.meaning != attempt.meaning;
            self.objects
                .change(key, |it| it.known.retain_proofs(is_other));
            return None;
        }
        // An enforcing proxy would not have had this forward to renew its proof with.
        let baseline = baseline.filter(|_| attempt.withheld.is_none())?;
        let (last, tolerance) = (attempt.previous.as_ref(), &mut attempt.tolerance);
        let found = match evidence {
            Evidence::Absent { .. } => Found::Absent,
            Evidence::Exists => Found::Exists,
            _ if subject.access == Access::DryRun && last?.detail != record.detail => return None,
            _ => Found::At(record.version?),
        };
        let (known, shown) = (
            &self.objects.get(key)?.known,
            evidence.stored_object(subject),
        );
        let is_plain = reply.code == StatusCode::OK || !reply.code.is_success();
        let pending = match prove::rule(&baseline, found, known, form, || tolerance.get()) {
            Ruling::Proven if is_plain => None,
            Ruling::Pending(span) if is_plain => Some(span),
            _ => {
                let versions = (last?.version?, shown?.1);
                return self.objects.change(key, |it| {
                    it.diagnosis
                        .blame(subject, &baseline, form, versions, tolerance)
                })?;
            }
        };
        let max_age = self.settings.max_age;
        let max_stale = self.settings.max_stale.filter(|_| is_unwatched);
        let lifetime = max_stale
            .map_or(max_age, |max_stale| max_stale.min(max_age))
            .mul_f64(1.0 - JITTER * self.jitter.f64());
        let proof = Proof {
            meaning: attempt.meaning,
            literal: Default::default(),
            tolerance: tolerance.get(),
            expires: record.sent + lifetime,
            pending,
            head: self.heads.of(reply),
            content: match shown {
                Some((object, _)) => Content::Current {
                    form: object.form,
                    indent: reply.is_indented(),
                },
                None => Content::Fixed(Bytes::copy_from_slice(reply.body()?)),
            },
        };
        self.objects.change(key, |entry| {
            if let Found::Absent = found {
                entry.known.prove_absent(proof, now);
            } else if let Some(view) = entry.known.prove_present(form) {
                view.add(proof, baseline.version, now);
                shown.inspect(|(object, version)| view.proofs.offer(object, *version));
            }
        });
        None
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
