//! `--stretch-leases S`: one renewal of a Lease stands for all that its holder sends within S.
//! D is the duration that the operator asks for, and S is at most eight times D.
//!
//! 1. Only an [`election`] is stretched. A renewal is forwarded with the duration D + S and an
//!    annotation that keeps D. The operator is shown neither.
//! 2. For S after **sending** it, renewals are answered here, and reads show the last of them. A
//!    renewal changes only `renewTime`, and names the current version. Replies keep the real one.
//! 3. Each such answer waits for a health check, which covers etcd, on the connection of an own
//!    watch of the Lease. If that fails or is slow, the renewal is forwarded as it is.
//! 4. Any other write is forwarded and ends the answers. So does any sign of another writer.
//! 5. When renewals stop, or the proxy does, answers end and the Lease is **handed back**: it gets
//!    D and the last renewal's time, so that a successor need not wait for S. That is tried until
//!    the stretch runs out. If the operator goes on, its write is moved to the new version.
//! 6. A takeover of a stretched Lease that is still valid gets a 409. This **guard** holds for every
//!    caller, and with `no-cache`: it saves nothing, and one takeover that slips by is enough.
//!
//! # Why there is no second leader
//!
//! The leader last hears of success before send + S, and stops within D of that. A rival first sees
//! the record after it was sent, and waits D + S from then. A hand-back is sent after the last
//! answer, so a rival that sees it waits D from a later time than it would directly. It clears the
//! holder only once D has passed since that answer, and a renewal has failed. No two clocks are compared.
//!
//! If someone deletes or seizes the Lease, the watch says so before the next answer. If the leader
//! is cut off, or etcd is away for a restore, rule 3 fails at the renewal that would fail directly.
//!
//! Lists and watches show the stored record, with D + S. They miss the renewals that are answered
//! here, so with D the Lease would look expired.

mod election;
mod hand_back;
mod record;
mod tracked;

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
pub use election::{is_client_go, is_election};
pub use hand_back::HandBack;
use tracked::{Context, Tracked};
pub use tracked::{SentLease, written};

use super::{
    coverage::Need,
    effect::{Effect, Outbox},
    key::ObjectKey,
    lag::Wait,
    ledger::{Ledger, Sighting},
    offer::Offer,
    reason::Reason,
    request::Incoming,
    settings::Settings,
};
use crate::api::{
    body::Target, media::Media, reply::Reply, resource::Resource, route::Verb,
    rules_review::Attributes,
};

/// An operator has one, or one for each of a few shards. The others are forwarded.
const MAX_LEASES: usize = 64;
/// With those that rule 6 needs. A standby reads the Leases of all other replicas.
const MAX_GUARDED: usize = 1024;
/// The apiserver's limit. It bounds what a caller without credentials can have kept here.
const MAX_NAME: usize = 253;

pub struct Leases {
    settings: Settings,
    tracked: BTreeMap<ObjectKey, Tracked>,
    is_stopping: bool,
    /// A caller has listed or watched Leases.
    are_listed: bool,
}

impl Leases {
    pub fn new(settings: Settings, ledger: &mut Ledger) -> Self {
        if settings.stretch_leases.is_some() {
            ledger.sightings.follow(Resource::LEASES);
        }
        Self {
            settings,
            tracked: BTreeMap::new(),
            is_stopping: false,
            are_listed: false,
        }
    }

    /// Whether the write would race a hand-back, and should wait for its outcome.
    pub fn awaits_hand_back(&self, incoming: &Incoming<'_>) -> bool {
        let is_any = self.tracked.values().any(Tracked::is_being_handed_back);
        if !is_any || !incoming.route.verb.is_write() {
            return false;
        }
        let tracked = self.key(incoming).and_then(|key| self.tracked.get(&key));
        tracked.is_some_and(Tracked::is_being_handed_back)
    }

    /// Rules 5 and 6 need the record that a write would replace. A restart forgets that.
    pub fn needs_lease_read(&self, incoming: &Incoming<'_>, now: Instant) -> bool {
        let Some(key) = self.key(incoming).filter(|_| !self.settings.observe_only) else {
            return false;
        };
        let Some(claim) = tracked::claim(incoming) else {
            return false;
        };
        let unknown = Tracked::default();
        let tracked = self.tracked.get(&key).unwrap_or(&unknown);
        tracked.may_conflict_with_hand_back(incoming)
            || tracked.guard_needs_read(&claim, &self.settings, now)
    }

    /// A request that no saving may touch still ends the answers, and is still under rule 6.
    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        permission: Result<(), Reason>,
        wait: Wait,
        ledger: &mut Ledger,
        now: Instant,
    ) -> Offer<SentLease> {
        let route = incoming.route;
        self.are_listed |=
            route.resource == Resource::LEASES && matches!(route.verb, Verb::List | Verb::Watch);
        let Some(key) = self
            .key(incoming)
            .filter(|_| permission != Err(Reason::Excluded))
        else {
            return Offer::None;
        };
        if key.name().is_empty() {
            if incoming.route.verb.is_write() {
                self.disturb(&key);
            }
            return Offer::None;
        }
        if !self.tracked.contains_key(&key) {
            self.make_room();
        }
        let stretched = self
            .tracked
            .iter()
            .filter(|(own, it)| **own != key && it.is_stretched());
        let may_stretch = !self.is_stopping && stretched.count() < MAX_LEASES / 2;
        let cx = Context {
            key: &key,
            request: Attributes::of(incoming.route, incoming.path),
            settings: &self.settings,
            may_stretch,
            wait,
            now,
        };
        let tracked = self.tracked.entry(key.clone()).or_default();
        tracked.is_listed = self.are_listed;
        match permission {
            Ok(()) => tracked.offer(incoming, ledger, &cx),
            Err(_) => tracked.overhear(incoming, &cx),
        }
    }

    /// Returns the body to show in place of the reply's, and the watch that answers need.
    pub fn replied(
        &mut self,
        forward: SentLease,
        reply: Option<&Reply<'_>>,
        outbox: &mut Outbox,
        now: Instant,
    ) -> (Option<Bytes>, Option<Need>) {
        let key = forward.key.clone();
        let Some((tracked, reply)) = self.tracked.get_mut(&key).zip(reply) else {
            return (None, None);
        };
        let is_needed = forward.wants_watch && reply.code.is_success();
        let shown = tracked.replied(forward, reply, now);
        self.tick(outbox, now);
        (shown, is_needed.then(|| Need::any(key, "v1", true)))
    }

    pub fn saw(&mut self, sighting: &Sighting, now: Instant) {
        match sighting {
            _ if sighting.resource() != Resource::LEASES => {}
            Sighting::Object {
                key,
                version: Some(version),
                ..
            } => _ = self.tracked.get_mut(key).map(|it| it.saw(*version, now)),
            Sighting::Object { key, .. } | Sighting::Absent(key) => self.disturb(key),
            // The own watch tells of one that a list lacks.
            Sighting::List(_) => {}
            Sighting::Unknown(_) => self.tracked.values_mut().for_each(Tracked::disturb),
        }
    }

    pub fn tick(&mut self, outbox: &mut Outbox, now: Instant) {
        for (key, tracked) in &mut self.tracked {
            if let Some(hand_back) = tracked.hand_back(key, self.is_stopping, now) {
                outbox.effects.push(Effect::HandBack(hand_back.into()));
            }
        }
    }

    pub fn tried_hand_back(&mut self, hand_back: &HandBack, is_done: bool, now: Instant) {
        if let Some(tracked) = self.tracked.get_mut(&hand_back.key) {
            tracked.tried_hand_back(is_done, now);
        }
    }

    pub fn has_stretched(&self) -> bool {
        self.tracked.values().any(Tracked::is_stretched)
    }

    pub fn expect_renewal(&self) -> bool {
        self.tracked.values().any(Tracked::expects_renewal)
    }

    pub fn stop(&mut self, outbox: &mut Outbox, now: Instant) {
        self.is_stopping = true;
        self.tick(outbox, now);
    }

    /// What was kept was asked for as somebody else, or may be from before a restore.
    pub fn end_answers(&mut self) {
        self.tracked.values_mut().for_each(Tracked::disturb);
    }

    pub fn bytes(&self) -> usize {
        self.tracked.values().map(Tracked::bytes).sum()
    }

    /// The name is empty for a request that may be about any Lease of its namespace.
    fn key(&self, incoming: &Incoming<'_>) -> Option<ObjectKey> {
        let route = incoming.route;
        let is_ours = self.settings.stretch_leases.is_some() && route.resource == Resource::LEASES;
        let created = match route.verb {
            _ if !is_ours => return None,
            Verb::List | Verb::Watch => return None,
            Verb::Create => Target::read(incoming.body?, Media::of(incoming.headers)?).ok(),
            _ => None,
        };
        let name = created.as_ref().map_or(route.name, |target| &target.name);
        let may_exist = name.len().max(route.namespace.len()) <= MAX_NAME;
        may_exist.then(|| ObjectKey::new(route.resource, route.namespace, name))
    }

    fn disturb(&mut self, key: &ObjectKey) {
        let tracked = self.tracked.iter_mut();
        let reached = tracked.filter(|(own, _)| key.name().is_empty() || *own == key);
        reached.for_each(|(_, tracked)| tracked.disturb());
    }

    fn make_room(&mut self) {
        let is_full = self.tracked.len() >= MAX_GUARDED;
        let spare = self
            .tracked
            .iter()
            .filter(|(_, it)| !it.is_stretched() && (is_full || !it.is_guarded(&self.settings)));
        if spare.clone().count() >= MAX_LEASES {
            let oldest = spare
                .min_by_key(|(_, it)| it.last_request)
                .map(|(key, _)| key.clone());
            oldest.map(|key| self.tracked.remove(&key));
        }
    }
}
