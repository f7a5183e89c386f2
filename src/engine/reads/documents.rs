//! The kept **documents**: discovery, schemas, and 404s for whole kinds.

use std::time::Instant;

use foldhash::HashSet;
use http::StatusCode;

use super::{SHARE, observe};
use crate::{
    api::{
        id::Id,
        reply::Reply,
        route::{Route, Verb},
        rules_review::Attributes,
    },
    engine::{
        rules::{
            fingerprint::Fingerprint,
            reads::{
                document::{self, DEFINING, DocumentKind, Endpoint, Facts, SETTLING},
                replay_key,
            },
            verification,
        },
        store::{Cache, Store, Weighed},
        types::{Answer, Identity, Incoming, ObjectKey, Observation, ScopeHash, Settings},
    },
};

struct KeptDocument {
    answer: Answer,
    kind: DocumentKind,
    subject: Id,
    sent: Instant,
    received: Instant,
}

impl Weighed for KeptDocument {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.answer.bytes()
    }
}

/// What is remembered of a request for a document while it is forwarded.
pub struct SentDocument {
    key: Fingerprint,
    kind: DocumentKind,
    /// What its own reply shows the operator: the document, or the absence of an object or a kind.
    subject: Id,
    sent: Instant,
    identity: Identity,
    /// A write to a CRD or an APIService could still land after it, with nothing more to show that.
    is_premature: bool,
    /// In observe mode, what was asked for and what would have been replayed.
    withheld: Option<(ObjectKey, Answer)>,
}

impl SentDocument {
    /// For a request that comes now. `None` unless it is for a document that may be kept.
    pub fn of(incoming: &Incoming<'_>, store: &Store, now: Instant) -> Option<Self> {
        let route = incoming.route;
        let kind = DocumentKind::of(incoming, &store.settings)?;
        let key = replay_key(incoming)?;
        let subject = if !route.is_resource() {
            Id::of(key)
        } else if route.verb == Verb::List {
            Id::of(route.resource)
        } else {
            ObjectKey::id_of(route.resource, route.namespace, route.name)
        };
        Some(Self {
            key,
            kind,
            subject,
            sent: now,
            identity: store.identity,
            is_premature: kind != DocumentKind::Immutable && are_apis_being_written(store, now),
            withheld: None,
        })
    }

    /// In observe mode: the reply is to be compared with `answer`.
    pub fn withhold(&mut self, incoming: &Incoming<'_>, answer: Answer) {
        let route = incoming.route;
        let name = if route.is_resource() {
            route.name
        } else {
            incoming.path
        };
        let asked = ObjectKey::new(route.resource, route.namespace, name);
        self.withheld = Some((asked, answer));
    }

    /// Whether the body of a reply with this status has to be read.
    pub fn needs_body(&self, code: StatusCode) -> bool {
        if self.withheld.is_some() {
            return true;
        }
        match self.kind {
            DocumentKind::Immutable => matches!(code.as_u16(), 200 | 304),
            DocumentKind::Discovery => matches!(code.as_u16(), 200 | 304 | 404),
            DocumentKind::Unserved(_) => code == StatusCode::NOT_FOUND,
        }
    }
}

/// The table of kept documents.
pub struct Documents {
    settings: Settings,
    kept: Cache<Fingerprint, KeptDocument>,
    /// The endpoints on which a request has succeeded, and none has since found them unserved.
    served: HashSet<Endpoint>,
}

impl Documents {
    /// An empty table. It asks the store for observations of CRDs and APIServices, if it needs them.
    pub fn new(store: &mut Store) -> Self {
        let settings = store.settings;
        if settings.max_stale.is_some() {
            for resource in DEFINING {
                store.observations.observe(resource);
            }
        }
        Self {
            settings,
            kept: Cache::new(settings.max_bytes / SHARE),
            served: HashSet::default(),
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.kept.bytes()
    }

    /// How many documents have found no room, or had to make some.
    pub fn losses(&self) -> u64 {
        self.kept.losses()
    }

    /// The kept reply to `request`, if it may be replayed.
    pub fn look_up(
        &mut self,
        request: &SentDocument,
        incoming: &Incoming<'_>,
        store: &mut Store,
        now: Instant,
    ) -> Option<Answer> {
        let kept = self.kept.touch(&request.key)?;
        let route = incoming.route;
        let facts = Facts {
            kind: kept.kind,
            sent: kept.sent,
            is_being_written: request.is_premature
                || store.pending_writes.any_on(route.resource, now),
            is_invalidated: store.invalidations.cover_discovery(kept.sent),
            is_outdated: store.shown.outdate(kept.sent, kept.subject),
            apis_changed: store.shown.apis_changed(),
            now,
        };
        let is_allowed = || {
            let attributes = Attributes::of(route, incoming.path);
            store
                .rights
                .allow(incoming.impersonation(), &attributes, kept.sent, now)
        };
        document::may_replay(&facts, &self.settings, is_allowed).then(|| kept.answer.clone())
    }

    /// Takes in the reply to a request for a document, and keeps it if it may be replayed.
    pub fn replied(
        &mut self,
        request: SentDocument,
        reply: &Reply<'_>,
        store: &mut Store,
        now: Instant,
    ) {
        let is_discovery = request.kind == DocumentKind::Discovery;
        if is_discovery && verification::is_conclusive(reply.code) {
            let body = reply.body().or(reply.raw);
            store.shown.document(request.subject, body, now);
        }
        if request.withheld.is_some() {
            return self.compare(request, reply, store, now);
        }
        if !request.kind.matches(reply) {
            return;
        }
        if let DocumentKind::Unserved(endpoint) = request.kind
            && self.served.remove(&endpoint)
        {
            invalidate(store, now + endpoint.settling());
        }
        if is_discovery
            && let Some(old) = self.kept.peek(&request.key)
            && Some(&*old.answer.stored) != reply.raw
        {
            // The other documents are likely to be wrong too. So may this one be, if the two overlapped.
            let has_overlapped = old.received >= request.sent;
            invalidate(store, if has_overlapped { now } else { request.sent });
        }
        if request.is_premature || request.identity != store.identity {
            return;
        }
        if let Some(answer) = Answer::replaying(reply) {
            let kept = KeptDocument {
                answer,
                kind: request.kind,
                subject: request.subject,
                sent: request.sent,
                received: now,
            };
            self.kept.put(request.key, kept);
        }
    }

    /// In observe mode. An enforcing proxy would not have had this reply, so it is not kept.
    fn compare(
        &mut self,
        request: SentDocument,
        reply: &Reply<'_>,
        store: &mut Store,
        now: Instant,
    ) {
        let Some((asked, withheld)) = request.withheld else {
            return;
        };
        let is_same = || observe::has_same_body(&withheld, reply);
        let Some(difference) = observe::difference(withheld.head.code, reply.code, is_same) else {
            if reply.raw.is_some() {
                store.observer.note_compared(reply.code);
            }
            return;
        };
        self.kept.remove(&request.key);
        // The replay would have come before a change that has passed through since.
        let is_overtaken =
            store.invalidations.cover_discovery(request.sent) || are_apis_being_written(store, now);
        if !is_overtaken {
            store.observer.note_compared(reply.code);
            store.observer.mismatched(asked, difference);
        }
    }

    /// The endpoint of a request, if it matters whether that is served.
    pub fn endpoint(&self, route: &Route<'_>) -> Option<Endpoint> {
        (self.settings.max_stale.is_some() && route.is_resource()).then(|| Endpoint::of(route))
    }

    /// A request on the endpoint has succeeded. The first may be on a kind that is newer than the documents.
    pub fn found_served(&mut self, endpoint: Endpoint, store: &mut Store, now: Instant) {
        if self.served.insert(endpoint) {
            invalidate(store, now + endpoint.settling());
        }
    }

    /// A write with an unknown outcome may have made an object of a kind that was not served.
    pub fn doubt_unserved(&self, endpoint: Endpoint, store: &mut Store, now: Instant) {
        if !self.served.contains(&endpoint) {
            invalidate(store, now + endpoint.settling());
        }
    }

    /// Takes in what has passed through.
    pub fn observe(&self, observation: &Observation, store: &mut Store, now: Instant) {
        if DEFINING.contains(&observation.resource()) {
            invalidate(store, now + SETTLING);
        }
    }

    /// Drops all documents, immutable ones too, since they were asked for as somebody else.
    pub fn clear(&mut self) {
        self.kept.trim(self.settings.max_bytes / SHARE, |_| true);
    }

    /// Drops the old documents. One that has just run out stays, to be compared with its successor.
    pub fn expire(&mut self, now: Instant) {
        let settings = &self.settings;
        let is_old = |kept: &KeptDocument| now - kept.sent > 2 * kept.kind.lifetime(settings);
        self.kept.trim(settings.max_bytes / SHARE, is_old);
    }
}

fn invalidate(store: &mut Store, sent_before: Instant) {
    store
        .invalidations
        .invalidate(ScopeHash::DISCOVERY, sent_before);
}

fn are_apis_being_written(store: &Store, now: Instant) -> bool {
    let is_being_written = |resource| store.pending_writes.any_on(resource, now);
    DEFINING.into_iter().any(is_being_written)
}
