//! The end of a forward: taking in the reply, and remembering the request.

use std::time::Instant;

use http::StatusCode;

use super::{
    Ledger, Ticket,
    entry::{Presence, Source},
    finding::Finding,
    history::Tolerance,
    request::{Effect, Subject},
    sightings::{Detail, Sighting},
    ticket::Trial,
};
use crate::api::{
    media::Encoding,
    object::{Object, Shape},
    reply::Reply,
    route::Verb,
};

#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    /// The apiserver provably did not process the request.
    NotSent,
    Unknown,
    /// The body was relayed unread, as [`Ledger::needs_reply`] allowed.
    Unread(StatusCode),
    Replied(&'a Reply<'a>),
}

/// Why a repeated write changed its object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing else had touched the object since the last time.
    Rewritten,
    /// Another write came between. These field managers wrote last, the most recent first.
    Undone(Vec<String>),
}

/// A watch that would let a repeated request be answered.
#[derive(Clone, Debug)]
pub struct WatchWish {
    pub name: String,
    pub encoding: Encoding,
    /// The object is watched already, but not in the form that this request is answered in.
    pub is_for_form: bool,
}

#[derive(Debug, Default)]
pub struct Lesson {
    pub change: Option<Change>,
    pub wish: Option<WatchWish>,
}

impl Ledger {
    /// Whether the reply's body has to be read before it is relayed. Ask once its headers have
    /// arrived: an object that is tracked only later is proven by a later reply.
    pub fn needs_reply(&self, ticket: &Ticket) -> bool {
        ticket
            .subject
            .as_ref()
            .is_some_and(|subject| match subject.effect {
                _ if ticket.trial.is_some() => true,
                Effect::Read | Effect::DryRun => self.objects.get(&subject.key).is_some(),
                Effect::Write | Effect::Generate | Effect::Sweep => {
                    self.objects.tracks(subject.key.resource())
                }
                Effect::BlindWrite | Effect::Glance => false,
            })
    }

    /// Call before the caller gets the reply.
    pub fn finish(&mut self, ticket: Ticket, outcome: Outcome<'_>, now: Instant) -> Lesson {
        let subjects = || ticket.subject.iter().chain(&ticket.side_effect);
        subjects().for_each(|subject| self.holds.release(subject));
        let (code, reply) = match outcome {
            Outcome::NotSent => return Lesson::default(),
            Outcome::Unknown => (StatusCode::BAD_GATEWAY, None),
            Outcome::Unread(code) => (code, None),
            Outcome::Replied(reply) => (reply.code, Some(reply)),
        };
        if code.is_server_error() {
            subjects().for_each(|subject| self.holds.extend_for_unknown_outcome(subject, now));
        }
        // A 404 is about the object that was named, and then nothing else was written.
        if let Some(other) = ticket
            .side_effect
            .as_ref()
            .filter(|_| code != StatusCode::NOT_FOUND)
        {
            self.take_in(other, &Finding::of(other, code, None), Source::Elsewhere);
        }
        let Some(subject) = &ticket.subject else {
            return Lesson::default();
        };
        let finding = Finding::of(subject, code, reply);
        let lesson = match ticket.trial.zip(reply) {
            Some((trial, reply)) => self.finish_trial(subject, *trial, &finding, reply, now),
            None => {
                self.take_in(subject, &finding, Source::Elsewhere);
                Lesson::default()
            }
        };
        self.evict();
        lesson
    }

    fn finish_trial(
        &mut self,
        subject: &Subject,
        mut trial: Trial,
        finding: &Finding<'_>,
        reply: &Reply<'_>,
        now: Instant,
    ) -> Lesson {
        let sighting = sighting(subject, &trial, finding, reply, now);
        let change = self.judge(subject, &mut trial, finding, reply, &sighting);
        let is_promising = trial.previous.is_some() && sighting.obstacle.is_none();
        let wish = is_promising
            .then(|| self.wish(subject, &mut trial, finding, reply))
            .flatten();
        self.sightings.put(trial.meaning, sighting);
        Lesson { change, wish }
    }

    pub(super) fn take_in(&mut self, subject: &Subject, finding: &Finding<'_>, source: Source) {
        let key = &subject.key;
        match finding {
            Finding::Nothing => {}
            Finding::DoubtAll => self.objects.remove_resource(key.resource()),
            Finding::Swept(keys) => {
                for key in keys {
                    self.update(key.as_str(), |entry| entry.doubt());
                }
            }
            Finding::Others(shown) => {
                if subject.effect == Effect::Write {
                    self.objects.update(key.as_str(), |entry| entry.doubt());
                }
                for object in shown.objects() {
                    self.observe(key.resource(), object, None, false);
                }
            }
            Finding::Object(object, revision) => {
                let object = Some(object).filter(|_| subject.effect != Effect::DryRun);
                self.update(key.as_str(), |entry| entry.saw(*revision, object, source));
            }
            Finding::Absent { .. } => {
                _ = self.update(key.as_str(), |entry| entry.heard(Presence::Absent))
            }
            Finding::Exists => {
                _ = self.update(key.as_str(), |entry| entry.heard(Presence::Present))
            }
            Finding::Doubt => _ = self.update(key.as_str(), |entry| entry.doubt()),
        }
    }

    fn wish(
        &self,
        subject: &Subject,
        trial: &mut Trial,
        finding: &Finding<'_>,
        reply: &Reply<'_>,
    ) -> Option<WatchWish> {
        let forms = || {
            self.watches
                .running_for(&subject.key)
                .map(|(_, watch)| watch.coverage.form)
        };
        let is_for_form = forms().next().is_some();
        // A busy status is answered with the watch's objects, so they must be in the right form.
        let mut lacks_form = |object: &Object<'_>| {
            object.form.shape == Shape::Full
                && forms().all(|form| form.is_some_and(|form| form != object.form))
                && trial.terms.tolerance() == Tolerance::Status
        };
        if is_for_form && !matches!(finding, Finding::Object(object, _) if lacks_form(object)) {
            return None;
        }
        let encoding = reply
            .encoding()
            .filter(|encoding| *encoding == Encoding::Protobuf);
        Some(WatchWish {
            name: subject.key.parts().2.to_owned(),
            encoding: encoding.unwrap_or(Encoding::Json),
            is_for_form,
        })
    }
}

fn sighting(
    subject: &Subject,
    trial: &Trial,
    finding: &Finding<'_>,
    reply: &Reply<'_>,
    now: Instant,
) -> Sighting {
    let (version, detail) = match (finding, &trial.previous) {
        (Finding::Object(object, revision), _) => {
            let detail = match subject.effect {
                Effect::DryRun => reply.body().map(blake3::hash).map(Detail::DryRun),
                _ if subject.verb != Verb::Create || object.form.shape != Shape::Full => None,
                _ => object
                    .digests()
                    .ok()
                    .map(|digests| Detail::Created(object.form, digests)),
            };
            (revision.version, detail.map(Box::new))
        }
        (Finding::Exists, Some(previous)) => (previous.version, previous.detail.clone()),
        _ => (0, None),
    };
    Sighting {
        at: now,
        obstacle: finding.obstacle(subject.verb),
        version,
        detail,
        era: trial.era,
    }
}
