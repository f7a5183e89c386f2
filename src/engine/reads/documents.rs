//! The replies that no watch can vouch for: discovery, schemas, and 404s for whole kinds.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::StatusCode;

use super::{SHARE, replay_key};
use crate::{
    api::{
        media::has_cache_directive,
        reply::Reply,
        resource::Resource,
        route::{Route, Verb},
    },
    engine::{
        answer::Answer,
        cache::{Cache, Weighed},
        class::Class,
        key::Reach,
        ledger::{Ledger, Sighting},
        offer::Offer,
        reason::Reason,
        request::{Fingerprint, Incoming},
        settings::Settings,
    },
};

/// Discovery follows a CRD or an APIService a moment late.
const SETTLING: Duration = Duration::from_secs(5);
const DEFINING: [Resource; 2] = [Resource::DEFINITIONS, Resource::API_SERVICES];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    /// It is the same for as long as its URL is.
    Immutable,
    Discovery,
    /// That this resource is not served.
    Unserved(Reach),
}

struct Document {
    answer: Answer,
    topic: Topic,
    sent: Instant,
}

#[derive(Clone, Copy)]
pub struct SentDocument {
    key: Fingerprint,
    topic: Topic,
    sent: Instant,
}

pub struct Documents {
    settings: Settings,
    kept: Cache<Fingerprint, Document>,
    /// Only what was sent from this time on counts, unless it is immutable.
    valid_from: Instant,
    /// When a request on each resource last succeeded.
    served: HashMap<Reach, Instant>,
}

impl Weighed for Document {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.answer.bytes()
    }
}

impl SentDocument {
    pub fn needs_reply(&self, code: StatusCode) -> bool {
        match self.topic {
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
            served: HashMap::default(),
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
        ledger: &Ledger,
        now: Instant,
    ) -> Offer<SentDocument> {
        let Some((topic, key)) = self
            .topic(incoming)
            .and_then(|it| Some((it, replay_key(incoming)?)))
        else {
            return Offer::None;
        };
        self.kept.touch(&key);
        let is_written = |resource| ledger.is_being_written(resource, now);
        let answer = self.kept.peek(&key).filter(|document| {
            self.holds(document.topic, document.sent, now)
                && (document.topic == Topic::Immutable
                    || !DEFINING.into_iter().any(is_written)
                        && !is_written(incoming.route.resource))
        });
        match answer {
            Some(document) => Offer::answer(document.answer.clone(), self.settings.observe_only),
            None => {
                let sent = now;
                Offer::Forward(Reason::NonResource, Some(SentDocument { key, topic, sent }))
            }
        }
    }

    fn topic(&self, incoming: &Incoming<'_>) -> Option<Topic> {
        let route = incoming.route;
        match Class::of(route, incoming.path) {
            Class::Immutable => Some(Topic::Immutable),
            _ if self.settings.max_stale.is_none() => None,
            Class::Discovery => Some(Topic::Discovery),
            _ if !route.is_resource() || !route.subresource.is_empty() => None,
            _ => matches!(route.verb, Verb::Get | Verb::List | Verb::Delete)
                .then(|| Topic::Unserved(Reach::of(route.resource))),
        }
    }

    fn holds(&self, topic: Topic, sent: Instant, now: Instant) -> bool {
        let is_contradicted = match topic {
            Topic::Immutable => false,
            Topic::Discovery => sent < self.valid_from,
            Topic::Unserved(resource) => {
                sent < self.valid_from || self.served.get(&resource) >= Some(&sent)
            }
        };
        !is_contradicted && now - sent < lifetime(topic, &self.settings)
    }

    pub fn replied(&mut self, forward: SentDocument, reply: &Reply<'_>, now: Instant) {
        let SentDocument { key, topic, sent } = forward;
        let is_of_topic = match topic {
            Topic::Immutable => has_cache_directive(reply.headers, "immutable"),
            Topic::Discovery => true,
            Topic::Unserved(_) => says_unserved(reply),
        };
        let answer = Answer::replaying(reply).filter(|_| is_of_topic);
        let Some(answer) = answer.filter(|_| self.holds(topic, sent, now)) else {
            return;
        };
        // What the cluster serves has changed, so the other documents are likely to be wrong too.
        let has_changed = |old: &Document| old.answer.stored != answer.stored;
        if topic == Topic::Discovery && self.kept.peek(&key).is_some_and(has_changed) {
            self.valid_from = sent;
        }
        self.kept.put(
            key,
            Document {
                answer,
                topic,
                sent,
            },
        );
    }

    /// Whether to tell [`Self::note_served`] of this request's success.
    pub fn cares_about(&self, route: &Route<'_>) -> bool {
        self.settings.max_stale.is_some() && route.is_resource()
    }

    /// A request on the resource has succeeded.
    pub fn note_served(&mut self, resource: Reach, now: Instant) {
        self.served.insert(resource, now);
    }

    pub fn saw(&mut self, sighting: &Sighting, now: Instant) {
        if DEFINING.contains(&sighting.resource()) {
            self.valid_from = now + SETTLING;
        }
    }

    pub fn clear(&mut self, now: Instant) {
        self.kept.trim(self.settings.max_bytes / SHARE, |_| true);
        self.valid_from = self.valid_from.max(now);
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
