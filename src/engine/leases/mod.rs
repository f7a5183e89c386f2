//! `--stretch-leases S`: one renewal of a Lease stands for all that its holder sends within S.
//! D is the duration that the operator asks for.
//!
//! 1. A renewal is forwarded with the duration D + S, and the operator is shown D.
//! 2. For S after **sending** it, renewals are answered here, and reads show the last of them. A
//!    renewal changes only `renewTime`, and names the current version. Replies keep the real one.
//! 3. Any other write is forwarded and ends that. So does any sign of another writer.
//! 4. When renewals stop, or the proxy does, answers end and the last renewal is **handed back**:
//!    sent as the operator wrote it, so that a successor need not wait for S. It never races a
//!    write of the operator's that is in flight.
//! 5. All answers need an own watch of the Lease, since people delete and seize Leases by hand.
//! 6. An old client ignores the record's duration. So a takeover of a record that asks for longer
//!    than the taker does gets a 409, until that long after the record was first seen here. So
//!    does one that keeps a duration of over S, which the taker may only have copied. This holds for
//!    every caller, and with `no-cache`: it saves nothing, and one takeover that slips by is enough.
//!
//! # Why there is no second leader
//!
//! The leader last hears of success before send + S, and stops within its renew deadline, which is
//! under D. A rival first sees the record after it was sent, and waits D + S from then: by its own
//! rule, or by rule 6. A hand-back is sent after the last answer, so a rival that sees it waits D
//! from a later time than it would directly. Each write names a version, and a hand-back the
//! uid, so a late one changes nothing. No two clocks are compared. A rival behind the leader's own proxy is shown D, and rule
//! 6 holds it back for D from the last answer.
//!
//! Lists and watches show the stored record, with D + S. They miss the renewals that are answered
//! here, so with D the Lease would look expired.

mod record;
mod tracked;

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
pub use tracked::SentLease;
use tracked::{Context, Tracked};

use super::{
    coverage::Need,
    effect::Outbox,
    key::ObjectKey,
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
        }
    }

    /// Rule 6 needs the record that a write would replace. A restart forgets that.
    pub fn needs_read(&self, incoming: &Incoming<'_>, now: Instant) -> bool {
        let Some(key) = self.key(incoming).filter(|_| !self.settings.observe_only) else {
            return false;
        };
        let tracked = self.tracked.get(&key);
        tracked::written(incoming).is_some_and(|lease| {
            !lease.holder.is_empty()
                && lease.version.is_some()
                && tracked.is_none_or(|it| it.needs_read(&lease, &self.settings, now))
        })
    }

    /// A request that no saving may touch still ends the answers, and is still under rule 6.
    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        permission: Result<(), Reason>,
        ledger: &mut Ledger,
        now: Instant,
    ) -> Offer<SentLease> {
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
            now,
        };
        let tracked = self.tracked.entry(key.clone()).or_default();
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
        let is_needed = forward.is_repeat && reply.code.is_success();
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
        let tracked = self.tracked.values_mut();
        let lapsed = tracked.filter(|it| self.is_stopping || it.has_lapsed(now));
        lapsed.for_each(|tracked| tracked.hand_back(outbox));
    }

    pub fn stop(&mut self, outbox: &mut Outbox, now: Instant) {
        self.is_stopping = true;
        self.tick(outbox, now);
    }

    pub fn disown(&mut self) {
        self.tracked.values_mut().for_each(Tracked::disown);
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
