//! Whether a forward proved that its request changes nothing.

use bytes::Bytes;
use http::StatusCode;

use super::{
    Change, Ledger, ResourceKey,
    entry::{Entry, Presence, Source},
    finding::Finding,
    history::{Span, Tolerance},
    proof::{Content, Proof},
    request::{Effect, Subject},
    sightings::Sighting,
    ticket::{Attempt, Trial},
};
use crate::api::reply::Reply;

/// Proofs expire up to this much early, so that they do not all expire together.
const JITTER: f64 = 0.1;

enum Ruling {
    Unproven,
    Proven,
    /// Proven if the watch confirms the span.
    Pending(Span),
}

impl Ledger {
    /// Takes in the reply to a trial, and makes, renews or drops the request's proof.
    pub(super) fn judge(
        &mut self,
        subject: &Subject,
        trial: &mut Trial,
        finding: &Finding<'_>,
        reply: &Reply<'_>,
        sighting: &Sighting,
    ) -> Option<Change> {
        let key = subject.key.as_str();
        let entry = self.objects.get(&subject.key);
        let attempt = trial
            .attempt
            .take()
            .filter(|attempt| entry.is_some_and(|entry| attempt.is_undisturbed(entry)));
        if let (Some(attempt), Finding::Object(_, revision)) = (&attempt, finding)
            && revision.version < attempt.before
        {
            // Versions go backwards only when etcd has been restored.
            self.objects.remove_resource(subject.key.resource());
            self.sightings.distrust_versions();
            return None;
        }
        self.take_in(
            subject,
            finding,
            if attempt.is_some() {
                Source::Attempt
            } else {
                Source::Elsewhere
            },
        );
        let is_wrong = trial.withheld.is_some()
            && !self.withheld_answer_agrees(subject, trial, attempt.as_ref(), finding, reply);
        if is_wrong {
            self.mismatches
                .push(ResourceKey::new(subject.key.parts().0));
        }
        if is_wrong || sighting.obstacle.is_some() {
            self.update(key, |entry| {
                entry.proofs.retain(|proof| proof.meaning != trial.meaning)
            });
            return None;
        }
        // An enforcing proxy would not have had this forward to renew its proof with.
        let attempt = attempt.filter(|_| trial.withheld.is_none())?;
        let ruling = self.update(key, |entry| {
            rule(entry, subject, trial, &attempt, finding, reply, sighting)
        })?;
        let pending = match ruling {
            Ruling::Unproven => {
                return self.update(key, |entry| {
                    change(entry, subject, trial, &attempt, finding)
                })?;
            }
            Ruling::Proven => None,
            Ruling::Pending(span) => Some(span),
        };
        let shown = finding.stored_object(subject);
        let proof = Proof {
            meaning: trial.meaning,
            literal: Default::default(),
            tolerance: trial.terms.tolerance(),
            expires: sighting.at
                + self
                    .settings
                    .max_age
                    .mul_f64(1.0 - JITTER * self.jitter.f64()),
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
        self.update(key, |entry| {
            entry.proofs.add(proof);
            if let Some((object, version)) = shown {
                entry.proofs.offer(object, version);
            }
            entry.settle();
        });
        None
    }
}

fn rule(
    entry: &mut Entry,
    subject: &Subject,
    trial: &mut Trial,
    attempt: &Attempt,
    finding: &Finding<'_>,
    reply: &Reply<'_>,
    sighting: &Sighting,
) -> Ruling {
    let repeats_its_reply = || {
        trial
            .previous
            .as_ref()
            .is_some_and(|previous| previous.detail == sighting.detail)
    };
    match finding {
        Finding::Absent { .. } if entry.newest == attempt.before => {
            entry.presence = Presence::Absent;
            Ruling::Proven
        }
        Finding::Exists => {
            let is_overtaken = entry.newest != attempt.before
                && (!attempt.was_settled
                    || !entry.is_settled()
                    || entry.history.last_change(Tolerance::Status) > attempt.before);
            if is_overtaken {
                return Ruling::Unproven;
            }
            entry.presence = Presence::Present;
            if !entry.is_settled() {
                entry.rebase(entry.newest);
            }
            Ruling::Proven
        }
        Finding::Object(object, revision)
            if reply.code == StatusCode::OK
                && (subject.effect != Effect::DryRun || repeats_its_reply()) =>
        {
            let after = revision.version;
            if entry.known < after && after == attempt.before && after == entry.newest {
                // Nothing that has arrived links this version to the known state.
                entry.rebase(after);
                entry.saw(
                    *revision,
                    Some(object).filter(|_| subject.effect != Effect::DryRun),
                    Source::Attempt,
                );
            }
            if after == attempt.before && after == entry.known {
                return Ruling::Proven;
            }
            // The cheap test first: most forwards that get here changed their object.
            if !attempt.was_settled || entry.history.last_change(Tolerance::Status) > attempt.before
            {
                return Ruling::Unproven;
            }
            let span = Span {
                before: attempt.before,
                after,
                tolerance: trial.terms.tolerance(),
            };
            match entry.history.held(span, entry.known) {
                Some(false) => Ruling::Unproven,
                _ if after == attempt.before => Ruling::Proven,
                _ if attempt.was_covered => Ruling::Pending(span),
                _ => Ruling::Unproven,
            }
        }
        _ => Ruling::Unproven,
    }
}

fn change(
    entry: &mut Entry,
    subject: &Subject,
    trial: &mut Trial,
    attempt: &Attempt,
    finding: &Finding<'_>,
) -> Option<Change> {
    let last_reply = trial
        .previous
        .as_ref()
        .map(|previous| previous.version)
        .filter(|version| *version > 0)?;
    let (_, after) = finding.stored_object(subject)?;
    if subject.effect != Effect::Write || after == attempt.before {
        return None;
    }
    // Settling the tolerance takes a parse, and matters only if just the status has changed.
    let has_changed = |tolerance| attempt.history.last_change(tolerance) > last_reply;
    if !attempt.was_settled
        || has_changed(Tolerance::Status)
        || has_changed(Tolerance::Version) && trial.terms.tolerance() < Tolerance::Status
    {
        let rivals = attempt
            .writers
            .iter()
            .filter(|writer| writer.is_of_status == subject.is_status);
        return Some(Change::Undone(
            rivals.map(|writer| writer.name.clone()).collect(),
        ));
    }
    (attempt.was_covered && entry.succession.wrote(attempt.before, after))
        .then_some(Change::Rewritten)
}
