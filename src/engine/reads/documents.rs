//! The replies that no watch can vouch for: discovery, schemas, and 404s for whole kinds.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use http::StatusCode;

use super::{DEFINING, SHARE, observe, replay_key};
use crate::{
    api::{
        id::Id,
        media::has_cache_directive,
        reply::Reply,
        route::{Route, Verb},
        rules_review::Attributes,
    },
    engine::{
        answer::Answer,
        cache::{Cache, Weighed},
        class::Class,
        key::ObjectKey,
        ledger::{Ledger, Sighting},
        offer::Offer,
        reason::Reason,
        request::{Fingerprint, Incoming},
        settings::Settings,
    },
};

/// Discovery follows a CRD or an APIService a moment late.
const SETTLING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    /// It is the same for as long as its URL is.
    Immutable,
    Discovery,
    /// That this resource is not served.
    Unserved(Endpoint),
}

/// A resource at one API version.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Endpoint {
    id: Id,
    is_built_in: bool,
}

struct Document {
    answer: Answer,
    topic: Topic,
    subject: Id,
    sent: Instant,
    received: Instant,
}

pub struct SentDocument {
    key: Fingerprint,
    topic: Topic,
    /// What its own reply shows: the document, or the absence of an object or a kind.
    subject: Id,
    sent: Instant,
    /// A write to a CRD or an APIService could still land after it, with nothing more to show that.
    is_premature: bool,
    /// In observe mode, what was asked for and what would have been replayed.
    withheld: Option<(ObjectKey, Answer)>,
}

pub struct Documents {
    settings: Settings,
    kept: Cache<Fingerprint, Document>,
    /// Only what was sent from this time on counts, unless it is immutable.
    valid_from: Instant,
    /// What was sent before then was sent as somebody else.
    identity_from: Instant,
    /// Those on which a request has succeeded, and none has since found them unserved.
    served: HashSet<Endpoint>,
}

impl Endpoint {
    fn of(route: &Route<'_>) -> Self {
        Self {
            id: Id::of((route.resource, route.version)),
            is_built_in: route.resource.is_built_in(),
        }
    }
}

impl Weighed for Document {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.answer.bytes()
    }
}

impl SentDocument {
    pub fn needs_reply(&self, code: StatusCode) -> bool {
        match self.topic {
            _ if self.withheld.is_some() => true,
            Topic::Immutable => matches!(code.as_u16(), 200 | 304),
            Topic::Discovery => matches!(code.as_u16(), 200 | 304 | 404),
            Topic::Unserved(_) => code == StatusCode::NOT_FOUND,
        }
    }
}

impl Documents {
    pub fn new(settings: Settings, ledger: &mut Ledger, now: Instant) -> Self {
        if settings.max_stale.is_some() {
            DEFINING
                .into_iter()
                .for_each(|it| ledger.sightings.follow(it));
        }
        Self {
            settings,
            kept: Cache::new(settings.max_bytes / SHARE),
            valid_from: now,
            identity_from: now,
            served: HashSet::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.kept.bytes()
    }

    pub fn losses(&self) -> u64 {
        self.kept.losses()
    }

    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        ledger: &mut Ledger,
        now: Instant,
    ) -> Offer<SentDocument> {
        let Some(mut forward) = self.forward(incoming, ledger, now) else {
            return Offer::None;
        };
        self.kept.touch(&forward.key);
        let request = Attributes::of(incoming.route, incoming.path);
        let answer = self.kept.peek(&forward.key).filter(|document| {
            self.holds(document, ledger, now)
                && !forward.is_premature
                && !ledger.is_being_written(incoming.route.resource, now)
                && ledger.verifier.rights.hold(&request, document.sent, now)
        });
        match answer {
            Some(document) if self.settings.observe_only => {
                let route = incoming.route;
                let name = if route.is_resource() {
                    route.name
                } else {
                    incoming.path
                };
                let asked = ObjectKey::new(route.resource, route.namespace, name);
                forward.withheld = Some((asked, document.answer.clone()));
                Offer::Forward(Reason::Observed, Some(forward))
            }
            Some(document) => Offer::Answer(document.answer.clone()),
            None => Offer::Forward(Reason::NonResource, Some(forward)),
        }
    }

    /// What to remember of a request that is forwarded, if it is for a document.
    pub fn forward(
        &self,
        incoming: &Incoming<'_>,
        ledger: &Ledger,
        now: Instant,
    ) -> Option<SentDocument> {
        let (route, topic) = (incoming.route, self.topic(incoming)?);
        let is_written = |resource| ledger.is_being_written(resource, now);
        let key = replay_key(incoming)?;
        Some(SentDocument {
            key,
            topic,
            subject: match route.verb {
                _ if !route.is_resource() => Id::of(key),
                Verb::List => Id::of(route.resource),
                _ => Id::of((route.resource, route.namespace, route.name)),
            },
            sent: now,
            is_premature: topic != Topic::Immutable && DEFINING.into_iter().any(is_written),
            withheld: None,
        })
    }

    fn topic(&self, incoming: &Incoming<'_>) -> Option<Topic> {
        let route = incoming.route;
        match Class::of(route, incoming.path) {
            Class::Immutable => Some(Topic::Immutable),
            _ if self.settings.max_stale.is_none() => None,
            Class::Discovery => Some(Topic::Discovery),
            _ if !route.is_resource() || !route.subresource.is_empty() => None,
            _ => {
                let is_read = matches!(route.verb, Verb::Get | Verb::List);
                let may_be_stale =
                    route.verb == Verb::Delete || is_read && self.settings.stale_reads;
                may_be_stale.then(|| Topic::Unserved(Endpoint::of(route)))
            }
        }
    }

    fn holds(&self, document: &Document, ledger: &Ledger, now: Instant) -> bool {
        let age = now - document.sent;
        if age >= lifetime(document.topic, &self.settings) {
            return false;
        }
        if document.topic == Topic::Immutable {
            return true;
        }
        // After a change of a CRD or an APIService the operator may be polling for its API, which
        // takes 5 s with several apiservers and can take minutes. This makes it wait at most half
        // as long again.
        let since_change = ledger.shown.apis_changed().map(|at| document.sent - at);
        document.sent >= self.valid_from
            && !ledger.shown.outdate(document.sent, Some(document.subject))
            && since_change.is_none_or(|waited| age < waited / 2)
    }

    pub fn replied(
        &mut self,
        forward: SentDocument,
        reply: &Reply<'_>,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        if forward.topic == Topic::Discovery
            && reply.code != StatusCode::TOO_MANY_REQUESTS
            && !reply.code.is_server_error()
        {
            ledger
                .shown
                .document(forward.subject, reply.body().or(reply.raw), now);
        }
        if let Some((asked, withheld)) = forward.withheld {
            // The replay would have come before a change that has passed through since.
            let is_overtaken = forward.sent < self.valid_from
                || DEFINING
                    .into_iter()
                    .any(|it| ledger.is_being_written(it, now));
            let is_same = || observe::has_same_body(&withheld, reply);
            if let Some(difference) = observe::difference(withheld.head.code, reply.code, is_same) {
                self.kept.remove(&forward.key);
                if !is_overtaken {
                    ledger.mismatched(asked, difference);
                }
            }
            return;
        }
        let SentDocument {
            key,
            topic,
            subject,
            sent,
            ..
        } = forward;
        let is_of_topic = match topic {
            Topic::Immutable => has_cache_directive(reply.headers, "immutable"),
            Topic::Discovery => true,
            Topic::Unserved(_) => says_unserved(reply),
        };
        if !is_of_topic {
            return;
        }
        if let Topic::Unserved(endpoint) = topic
            && self.served.remove(&endpoint)
        {
            self.came_or_went(endpoint, now);
        }
        if let Some(old) = self.kept.peek(&key)
            && topic == Topic::Discovery
            && Some(&*old.answer.stored) != reply.raw
        {
            // The others are likely to be wrong too. So may this one be, if the two overlapped.
            self.void(if old.received < sent { sent } else { now });
        }
        if let Some(answer) = Answer::replaying(reply)
            && !forward.is_premature
            && sent >= self.identity_from
        {
            let document = Document {
                answer,
                topic,
                subject,
                sent,
                received: now,
            };
            self.kept.put(key, document);
        }
    }

    /// What to tell [`Self::note_served`] if the request succeeds.
    pub fn endpoint(&self, route: &Route<'_>) -> Option<Endpoint> {
        (self.settings.max_stale.is_some() && route.is_resource()).then(|| Endpoint::of(route))
    }

    /// The first success may be on a kind that is newer than the documents.
    pub fn note_served(&mut self, endpoint: Endpoint, now: Instant) {
        if self.served.insert(endpoint) {
            self.came_or_went(endpoint, now);
        }
    }

    /// A write may have made an object of a kind that was not served.
    pub fn doubt_unserved(&mut self, endpoint: Endpoint, now: Instant) {
        if !self.served.contains(&endpoint) {
            self.came_or_went(endpoint, now);
        }
    }

    fn came_or_went(&mut self, endpoint: Endpoint, now: Instant) {
        self.void(if endpoint.is_built_in {
            now
        } else {
            now + SETTLING
        });
    }

    pub fn saw(&mut self, sighting: &Sighting, now: Instant) {
        if DEFINING.contains(&sighting.resource()) {
            self.void(now + SETTLING);
        }
    }

    fn void(&mut self, sent_before: Instant) {
        self.valid_from = self.valid_from.max(sent_before);
    }

    pub fn clear(&mut self, now: Instant) {
        self.kept.trim(self.settings.max_bytes / SHARE, |_| true);
        self.identity_from = now;
    }

    /// One that has just run out is kept, to be compared with its successor.
    pub fn expire(&mut self, now: Instant) {
        let settings = &self.settings;
        let is_stale = |it: &Document| now - it.sent > 2 * lifetime(it.topic, settings);
        self.kept.trim(settings.max_bytes / SHARE, is_stale);
    }
}

fn lifetime(topic: Topic, settings: &Settings) -> Duration {
    match topic {
        Topic::Immutable => settings.max_age,
        _ => settings.max_stale.unwrap_or_default().min(settings.max_age),
    }
}

fn says_unserved(reply: &Reply<'_>) -> bool {
    reply
        .raw
        .is_some_and(|body| body.trim_ascii() == b"404 page not found")
        || reply.status().is_ok_and(|status| status.says_unserved())
}
