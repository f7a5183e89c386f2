//! `--stretch-leases`: what is kept of each Lease. `rules/leases/` has the rules and the argument.
//!
//! A request goes through the guard here, and then to [`requests`]. Its reply goes to [`replies`].
//!
//! Lists and watches show the stored record, with the stretched duration. They miss the renewals
//! that are answered here, so with the original duration the Lease would look expired.

mod activity;
mod forward;
mod record;
mod replies;
mod requests;
mod stretch;
mod tracked;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use forward::Purpose;
pub use forward::SentLease;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use requests::{Context, Handling};
use tracked::{GuardSettings, TrackedLease};

use super::{
    effect::Outbox,
    rules::{
        lag::Wait,
        leases::{
            guard::{self, Takeover},
            hand_back::HandBack,
            request,
        },
    },
    store::Store,
    types::{
        Answer, Head, Incoming, ObjectKey, Observation, Reason, RequestId, USUAL_STRETCH, WatchNeed,
    },
};
use crate::api::{
    ResourceVersion,
    body::WriteTarget,
    media::{ContentType, JSON},
    reply::Reply,
    resource::Resource,
    route::Verb,
    status,
};

/// An operator has one Lease, or one for each of a few shards. Further ones are forwarded as they are.
const MAX_STRETCHED: usize = 32;
/// How many Leases are kept that neither a stretch nor the guard needs.
const MAX_SPARE: usize = 64;
/// With those that the guard needs. A standby reads the Leases of all other replicas.
const MAX_GUARDED: usize = 1024;
/// The apiserver's limit. It bounds what a caller without credentials can have kept here.
const MAX_NAME: usize = 253;

/// What to do with a request on a Lease.
pub enum LeaseDecision {
    /// A local renewal or read, or the guard's 409.
    Answer(Answer),
    /// Ask `/healthz` on this watch's connection, for at most this long, and then judge again.
    CheckHealth {
        watch: RequestId,
        limit: Duration,
    },
    Forward(Reason, SentLease),
}

/// What comes of the reply to a forward.
#[derive(Default)]
pub struct LeaseReply {
    /// The body to show in place of the reply's.
    pub body: Option<Bytes>,
    /// The watch that answers need.
    pub need: Option<WatchNeed>,
    /// The version that a stretch has just made, and when it was sent.
    pub stretched: Option<(ResourceVersion, Instant)>,
}

/// The table of Leases.
pub struct Leases {
    /// `--stretch-leases`, or its usual value if there is only the guard. With neither, nothing is
    /// kept or decided here.
    flag: Option<Duration>,
    is_stretching: bool,
    /// In observe mode nothing is refused, and so nothing is read first.
    is_guarding: bool,
    tracked: BTreeMap<ObjectKey, TrackedLease>,
    is_stopping: bool,
    /// A caller has listed or watched Leases.
    are_listed: bool,
}

impl Leases {
    /// An empty table. It asks the store for observations of Leases, if it needs them.
    pub fn new(store: &mut Store) -> Self {
        let mut flag = store.settings.stretch_leases;
        let is_stretching = flag.is_some();
        if !is_stretching && store.settings.guard_leases {
            flag = Some(USUAL_STRETCH);
        }
        if flag.is_some() {
            store.observations.observe(Resource::LEASES);
        }
        Self {
            flag,
            is_stretching,
            is_guarding: store.settings.may_edit_requests(),
            tracked: BTreeMap::new(),
            is_stopping: false,
            are_listed: false,
        }
    }

    /// Whether the write would race a hand-back, and should wait for its outcome.
    pub fn awaits_hand_back(&self, incoming: &Incoming<'_>) -> bool {
        // Finding the key can take a parse.
        let is_any = self
            .tracked
            .values()
            .any(TrackedLease::is_being_handed_back);
        if !is_any || !incoming.route.verb.is_write() {
            return false;
        }
        let lease = self.key(incoming).and_then(|key| self.tracked.get(&key));
        lease.is_some_and(TrackedLease::is_being_handed_back)
    }

    /// Whether the Lease has to be read before this write can be judged.
    pub fn needs_read(&self, incoming: &Incoming<'_>, now: Instant) -> bool {
        if !self.is_guarding {
            return false;
        }
        let Some(key) = self.key(incoming) else {
            return false;
        };
        let Some(claim) = request::claim(incoming) else {
            return false;
        };
        let Some(lease) = self.tracked.get(&key) else {
            return guard::needs_read(&claim, None);
        };
        lease.may_conflict_with_hand_back(incoming)
            || guard::needs_read(
                &claim,
                lease.guard_facts(self.guard_settings(), now).as_ref(),
            )
    }

    /// `None` unless the request is on one Lease.
    ///
    /// A request that `permission` lets no saving touch is still guarded, and still ends the answers.
    pub fn decide(
        &mut self,
        incoming: &Incoming<'_>,
        permission: Result<(), Reason>,
        wait: Wait,
        store: &mut Store,
        now: Instant,
    ) -> Option<LeaseDecision> {
        let flag = self.flag?;
        let route = incoming.route;
        if route.resource == Resource::LEASES && matches!(route.verb, Verb::List | Verb::Watch) {
            self.are_listed = true;
        }
        if permission == Err(Reason::Excluded) {
            return None;
        }
        let key = self.key(incoming)?;
        if key.name().is_empty() {
            if route.verb.is_write() {
                self.end_answers();
            }
            return None;
        }
        if !self.tracked.contains_key(&key) {
            self.make_room(flag);
        }
        if self.is_early_takeover(&key, incoming, now) {
            return Some(LeaseDecision::Answer(refusal()));
        }
        let may_stretch = !self.is_stopping && self.others_stretched(&key) < MAX_STRETCHED;
        let lease = self.tracked.entry(key.clone()).or_default();

        let is_usable = route.verb.is_write() || request::shows_what_is_stored(incoming);
        if permission.is_err() || !is_usable || !self.is_stretching {
            lease.activity.last_request = Some(now);
            lease.activity.follows_write = false;
            let sent = SentLease::begin(lease, &key, incoming, Purpose::Untouchable, now);
            return Some(LeaseDecision::Forward(Reason::AlwaysForwarded, sent));
        }
        let mut cx = Context {
            key: &key,
            incoming,
            store,
            flag,
            may_stretch,
            wait,
            now,
        };
        let (reason, body, purpose) = match requests::handle(lease, &mut cx) {
            Handling::Answer(answer) => return Some(LeaseDecision::Answer(answer)),
            Handling::CheckHealth { watch, limit } => {
                return Some(LeaseDecision::CheckHealth { watch, limit });
            }
            Handling::Forward(reason) => (reason, None, Purpose::Plain),
            Handling::Edit(reason, body, purpose) => (reason, Some(body), purpose),
        };
        let mut sent = SentLease::begin(lease, &key, incoming, purpose, now);
        sent.body = body;
        sent.wants_watch = reason == Reason::NoWatch;
        Some(LeaseDecision::Forward(reason, sent))
    }

    fn is_early_takeover(&self, key: &ObjectKey, incoming: &Incoming<'_>, now: Instant) -> bool {
        let settings = self.guard_settings();
        let Some(lease) = self.tracked.get(key) else {
            return false;
        };
        // Most writes are on a Lease that is not stretched, and need not be parsed.
        if !self.is_guarding || !lease.may_be_guarded(settings.flag) {
            return false;
        }
        match (request::claim(incoming), lease.guard_facts(settings, now)) {
            (Some(claim), Some(facts)) => guard::judge(&claim, &facts) == Takeover::TooEarly,
            _ => false,
        }
    }

    fn guard_settings(&self) -> GuardSettings {
        GuardSettings {
            flag: self.flag.unwrap_or_default(),
            are_leases_listed: self.are_listed,
        }
    }

    fn others_stretched(&self, key: &ObjectKey) -> usize {
        let others = self.tracked.iter().filter(|(other, _)| *other != key);
        others.filter(|(_, lease)| lease.is_stretched()).count()
    }

    /// Takes in the reply to a forward.
    pub fn replied(
        &mut self,
        forward: SentLease,
        reply: &Reply<'_>,
        outbox: &mut Outbox,
        now: Instant,
    ) -> LeaseReply {
        let Some(lease) = self.tracked.get_mut(&forward.key) else {
            return LeaseReply::default();
        };
        let body = replies::take_in(lease, &forward, reply, now);
        let mut need = None;
        if forward.wants_watch && reply.code.is_success() {
            need = Some(WatchNeed {
                // Other Leases in the namespace change every few seconds.
                is_watched_alone: true,
                ..WatchNeed::in_any_form(forward.key.clone(), "v1")
            });
        }
        let mut stretched = None;
        if let Some(stretch) = &lease.stretch
            && stretch.sent == forward.asked.sent
            && stretch.answers_until.is_some()
            && let Some(version) = stretch.version
        {
            stretched = Some((version, stretch.sent));
        }
        // A hand-back may have been waiting for this write, which is in flight until it is dropped.
        drop(forward);
        self.tick(outbox, now);
        LeaseReply {
            body,
            need,
            stretched,
        }
    }

    /// Takes in what has passed through.
    pub fn observe(&mut self, observation: &Observation) {
        if observation.resource() != Resource::LEASES {
            return;
        }
        match observation {
            Observation::Object {
                key,
                version: Some(version),
                ..
            } => {
                if let Some(lease) = self.tracked.get_mut(key) {
                    lease.freshness.saw(*version);
                }
            }
            Observation::Object { key, .. } | Observation::Absent(key) => {
                if key.name().is_empty() {
                    self.end_answers();
                } else if let Some(lease) = self.tracked.get_mut(key) {
                    lease.disturb();
                }
            }
            // The own watch tells of one that a list lacks.
            Observation::List(_) => {}
            Observation::Unknown(_) => self.end_answers(),
        }
    }

    /// Starts the hand-backs that are due.
    pub fn tick(&mut self, outbox: &mut Outbox, now: Instant) {
        for (key, lease) in &mut self.tracked {
            if let Some(hand_back) = lease.hand_back(key, self.is_stopping, now) {
                outbox.hand_back(hand_back);
            }
        }
    }

    /// A try at a hand-back has ended. `is_done` says that the Lease is rid of the stretch.
    pub fn tried_hand_back(&mut self, hand_back: &HandBack, is_done: bool, now: Instant) {
        if let Some(lease) = self.tracked.get_mut(&hand_back.key) {
            lease.tried_hand_back(is_done, now);
        }
    }

    /// Whether a stretch of this proxy's may be stored.
    pub fn has_stretched(&self) -> bool {
        self.tracked.values().any(TrackedLease::is_stretched)
    }

    /// Whether the holder of a stretch is due to renew, and has not been seen to fail yet.
    pub fn expect_renewal(&self) -> bool {
        self.tracked.values().any(TrackedLease::expects_renewal)
    }

    /// The proxy is about to exit, so all is handed back and nothing more is stretched.
    pub fn stop(&mut self, outbox: &mut Outbox, now: Instant) {
        self.is_stopping = true;
        self.tick(outbox, now);
    }

    /// Nothing is answered on any Lease until a reply shows it again. The guard goes on.
    pub fn end_answers(&mut self) {
        for lease in self.tracked.values_mut() {
            lease.disturb();
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.tracked.values().map(TrackedLease::bytes).sum()
    }

    /// The Lease that a request is on. Its name is empty if that may be any of its namespace.
    fn key(&self, incoming: &Incoming<'_>) -> Option<ObjectKey> {
        let route = incoming.route;
        if self.flag.is_none() || route.resource != Resource::LEASES {
            return None;
        }
        let created = match route.verb {
            Verb::List | Verb::Watch => return None,
            Verb::Create => {
                WriteTarget::read(incoming.body?, ContentType::of(incoming.headers)?).ok()
            }
            _ => None,
        };
        let name = created.as_ref().map_or(route.name, |target| &target.name);
        if name.len() > MAX_NAME || route.namespace.len() > MAX_NAME {
            return None;
        }
        Some(ObjectKey::new(route.resource, route.namespace, name))
    }

    /// Forgets the spare Lease that was asked for longest ago, if there are too many.
    fn make_room(&mut self, flag: Duration) {
        let is_full = self.tracked.len() >= MAX_GUARDED;
        let spare = self.tracked.iter().filter(|(_, lease)| {
            !lease.is_stretched() && (is_full || !lease.is_needed_by_guard(flag))
        });
        if spare.clone().count() < MAX_SPARE {
            return;
        }
        if let Some((oldest, _)) = spare.min_by_key(|(_, lease)| lease.activity.last_request) {
            let oldest = oldest.clone();
            self.tracked.remove(&oldest);
        }
    }
}

/// The guard's reply, which clients take as any other lost race.
fn refusal() -> Answer {
    let json = (header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    let head = Head::new(StatusCode::CONFLICT, &HeaderMap::from_iter([json]));
    let cause = "the Lease is still valid by its own leaseDurationSeconds";
    Answer::new(head.into(), status::failure(StatusCode::CONFLICT, cause))
}
