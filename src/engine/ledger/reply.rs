//! The end of a forward: taking in what its reply has shown, and remembering the request.

use std::time::Instant;

use http::StatusCode;

use super::{
    diagnose::Change,
    judge::{Exchange, Judgement},
    store::{Detail, LANDING_TIME, Repeat},
    ticket::{Attempt, Forward, InFlight},
    upkeep::Ledger,
    view::Source,
};
use crate::{
    api::{
        object::{Difference, Shape},
        reply::Reply,
        route::Verb,
    },
    engine::{
        coverage::{Flavor, Need},
        reads::ShownReply,
        reason::Reason,
        request::{Access, Evidence, Fingerprint, Subject},
        verify::Signs,
    },
};

#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    /// The apiserver provably did not process the request.
    NotSent,
    Unknown,
    /// The body was relayed unread, as `needs_reply` allowed.
    Unread(StatusCode),
    Replied(&'a Reply<'a>),
}

pub struct Finished {
    pub reason: Reason,
    pub change: Option<Change>,
    /// The watch that would let the request be answered.
    pub need: Option<(Need, Fingerprint)>,
}

impl Ledger {
    /// Whether the reply's body has to be read before it is relayed. Ask once its headers have
    /// arrived: an object that is tracked only later is proven by a later reply.
    pub fn needs_reply(&self, ticket: &InFlight) -> bool {
        let Some(Forward {
            subject: Some(subject),
            attempt,
            ..
        }) = ticket.forward.as_deref()
        else {
            return false;
        };
        match subject.access {
            Access::StatusCodeOnly => false,
            _ if attempt.is_some() || subject.defines().is_some() => true,
            _ if subject.is_plain && self.shown.follows(subject.key.resource()) => true,
            _ if Signs::come_from(subject.key.resource()) => true,
            Access::Read | Access::DryRun if self.sightings.follows(subject.key.resource()) => true,
            Access::Read | Access::DryRun => self.objects.get(subject.key.as_str()).is_some(),
            // Any tracked object may be the same under another API group.
            _ if subject.is_plain => self.objects.cache().len() > 0,
            // The reply may be a stream, which the caller must not have to wait for.
            Access::BlindWrite => false,
            Access::Write | Access::Generate | Access::WriteAny => {
                self.objects.tracks(subject.key.resource())
            }
        }
    }

    pub fn finish(
        &mut self,
        mut ticket: InFlight,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Finished> {
        Some(self.end(*ticket.forward.take()?, outcome, now))
    }

    pub fn finish_abandoned(&mut self, now: Instant) {
        let abandoned = std::mem::take(&mut *self.abandoned.lock());
        abandoned
            .into_iter()
            .for_each(|forward| _ = self.end(forward, Outcome::Unknown, now));
    }

    /// The watch that this request needs is forbidden.
    pub fn goes_unwatched(&mut self, meaning: &Fingerprint) {
        self.repeats
            .change(meaning, |last| last.is_unwatched = true);
    }

    fn end(&mut self, forward: Forward, outcome: Outcome<'_>, now: Instant) -> Finished {
        let mut finished = Finished {
            reason: forward.reason,
            change: None,
            need: None,
        };
        forward.writes().for_each(|reach| self.holds.release(reach));
        let (code, reply) = match outcome {
            Outcome::NotSent => return finished,
            Outcome::Unknown => (StatusCode::BAD_GATEWAY, None),
            Outcome::Unread(code) => (code, None),
            Outcome::Replied(reply) => (reply.code, Some(reply)),
        };
        if code.is_server_error() {
            forward
                .writes()
                .for_each(|reach| self.holds.unknown.extend(reach, now + LANDING_TIME));
        }
        // A 404 is about the object that was named, and then nothing else was written.
        if let Some(other) = forward
            .side_effect
            .filter(|_| code != StatusCode::NOT_FOUND)
        {
            let evidence = Evidence::of(&other, code, None);
            self.sightings.replied(&other, &evidence);
            self.take_in(&other, &evidence, Source::Elsewhere, now);
        }
        let Some(subject) = &forward.subject else {
            return finished;
        };
        let mut evidence = Evidence::of(subject, code, reply);
        if self.shows_restore(subject, &evidence, code, forward.sent) {
            self.restored(subject.key.resource(), now);
        }
        if subject.is_write() {
            self.doubt_aliases(subject, &evidence, code, reply, now);
        }
        let shown = ShownReply {
            subject,
            evidence: &evidence,
            code,
            body: reply.and_then(Reply::body),
            names_version: forward.names_version,
            sent: forward.sent,
        };
        // An enforcing proxy would have answered it, and the write would have raised no version.
        if forward.reason != Reason::Observed {
            self.shown.reply(&shown, now);
        }
        let may_land = subject.is_write() && code.is_server_error();
        let stored_by = if may_land { now + LANDING_TIME } else { now };
        self.verifier.saw_reply(subject, &evidence, stored_by, now);
        if let Evidence::Object(_, revision) = &evidence
            && let Some(entry) = self.objects.get(subject.key.as_str())
            && Some(revision.version) > entry.known.newest()
            && self
                .watches
                .get(&entry.watch)
                .is_some_and(|watch| !watch.predates(forward.sent))
        {
            evidence = Evidence::Doubt;
        }
        if let Some(kinds) = subject.defines() {
            self.heard_of_definition(kinds, subject, &evidence, code.is_server_error(), now);
        }
        // An enforcing proxy would not have seen this reply, so it must not cost a list its count.
        if forward.reason != Reason::Observed {
            self.sightings.replied(subject, &evidence);
        }
        let Some((mut attempt, reply)) = forward.attempt.zip(reply) else {
            self.take_in(subject, &evidence, Source::Elsewhere, now);
            return finished;
        };
        let mut record = record(subject, &attempt, &evidence, reply, forward.sent, now);
        let exchange = Exchange {
            subject,
            evidence: &evidence,
            reply,
            record: &record,
        };
        let losses = self.objects.cache().losses();
        let judgement = self.judge(&exchange, &mut attempt, now);
        // A busy or failing apiserver says nothing about the request.
        let is_conclusive = code != StatusCode::TOO_MANY_REQUESTS && !code.is_server_error();
        let is_contrary = matches!(judgement, Judgement::Failed | Judgement::Changed(_));
        if attempt.expected.is_some() && is_contrary && is_conclusive {
            self.surprised(subject.key.resource(), now);
        }
        if losses != self.objects.cache().losses()
            && self.objects.get(subject.key.as_str()).is_none()
        {
            finished.reason = Reason::MemoryLimit;
        }
        let meaning = attempt.meaning;
        if attempt.previous.is_some() && record.obstacle.is_none() {
            finished.need = self.need(&exchange, attempt).map(|need| (need, meaning));
        }
        match judgement {
            // From now on the proof keeps the count.
            Judgement::Proven => record.cadence = record.cadence.without_last(),
            Judgement::Changed(change) => finished.change = change,
            Judgement::Failed | Judgement::Inconclusive => {}
        }
        self.repeats.put(meaning, record);
        self.trim(now);
        finished
    }

    fn need(&mut self, exchange: &Exchange<'_>, mut attempt: Attempt) -> Option<Need> {
        let key = &exchange.subject.key;
        let watches = self.watches_over(key);
        let forms: Vec<_> = watches.map(|(_, watch)| watch.coverage.form).collect();
        // A busy status is answered with the watch's objects, so they must be in the right form.
        let lacks_form = matches!(exchange.evidence, Evidence::Object(object, _)
            if object.form.shape == Shape::Full
                && forms.iter().all(|form| form.is_some_and(|form| form != object.form)));
        let is_picky = !forms.is_empty();
        if is_picky && !(lacks_form && attempt.tolerance.get() == Difference::Status) {
            return None;
        }
        let (version, encoding) = (attempt.api_version, exchange.encoding());
        let (key, flavor) = (key.clone(), Flavor { version, encoding });
        Some(Need {
            key,
            flavor,
            is_picky,
            is_narrow: false,
        })
    }
}

fn record(
    subject: &Subject,
    attempt: &Attempt,
    evidence: &Evidence<'_>,
    reply: &Reply<'_>,
    sent: Instant,
    now: Instant,
) -> Repeat {
    let (version, version_asked, detail) = match (evidence, &attempt.previous) {
        (Evidence::Object(object, revision), _) => {
            let detail = match subject.access {
                Access::DryRun => reply.body().map(blake3::hash).map(Detail::DryRun),
                _ if subject.verb != Verb::Create || object.form.shape != Shape::Full => None,
                _ => object
                    .digests()
                    .ok()
                    .map(|digests| Detail::Created(object.form, digests)),
            };
            (Some(revision.version), sent, detail.map(Box::new))
        }
        (Evidence::Exists, Some(last)) => (last.version, last.version_asked, last.detail.clone()),
        _ => (None, sent, None),
    };
    Repeat {
        sent,
        latency: now - sent,
        cadence: attempt.cadence,
        obstacle: evidence.obstacle(subject.verb),
        is_unwatched: false,
        version,
        version_asked,
        detail,
    }
}
