//! The ledger's parts, its bounds, and starting afresh.

use std::{collections::BTreeMap, time::Instant};

use super::{
    continuity::Watch,
    diagnose::{Mismatch, Observer},
    sightings::Sightings,
    store::{Holds, Lists, Objects, Repeat},
    ticket::Abandoned,
};
use crate::{
    api::object::Digest,
    engine::{
        answer::Heads,
        cache::Cache,
        coverage::WatchId,
        deadlines::Deadlines,
        key::{Kinds, ObjectKey, ScopeHash},
        reads::ShownChanges,
        request::Fingerprint,
        settings::Settings,
        verify::Verifier,
    },
};

/// One-off requests get this fraction of the room, so that they cannot crowd out proofs.
const REPEATS_SHARE: usize = 8;

pub struct Ledger {
    pub(super) settings: Settings,
    pub(super) objects: Objects,
    pub(super) repeats: Cache<Fingerprint, Repeat>,
    /// The versions in replies to requests sent before then may belong to another history of etcd.
    pub(super) history_start: Instant,
    pub(super) holds: Holds,
    pub(super) abandoned: Abandoned,
    pub(super) watches: BTreeMap<WatchId, Watch>,
    pub(super) lists: Lists,
    /// Those of CRDs, since one that is applied on every pass must not void its kind each time.
    pub(super) generations: Cache<ScopeHash, Digest>,
    /// The kinds whose CRD may still be changing.
    pub(super) changing: Deadlines,
    pub(super) observer: Observer,
    pub(super) heads: Heads,
    pub(super) jitter: fastrand::Rng,
    pub(super) key_buffer: String,
    pub sightings: Sightings,
    pub verifier: Verifier,
    pub shown: ShownChanges,
    /// What the other savings hold of the same room.
    lent: usize,
    voids: Vec<(Kinds, Void)>,
}

/// Why the watches of some kinds have to start afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Void {
    Redefined,
    Restored,
    NewIdentity,
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub objects: usize,
    pub bytes: usize,
    /// Objects, and records of requests, that found no room or had to make some.
    pub evictions: u64,
    pub forgotten_requests: u64,
}

impl Ledger {
    pub fn new(settings: Settings, cache_reads: bool, now: Instant) -> Self {
        let answers_reads = cache_reads
            || settings.cache_lists
            || settings.max_stale.or(settings.stretch_leases).is_some();
        Self {
            objects: Objects::new(settings.max_bytes),
            repeats: Cache::new(settings.max_bytes / REPEATS_SHARE),
            history_start: now,
            holds: Holds::default(),
            abandoned: Abandoned::default(),
            watches: BTreeMap::new(),
            lists: Lists::default(),
            generations: Cache::new(settings.max_bytes / 16),
            changing: Deadlines::default(),
            observer: Observer::default(),
            heads: Heads::default(),
            jitter: fastrand::Rng::with_seed(settings.seed),
            key_buffer: String::new(),
            sightings: Sightings::default(),
            verifier: Verifier::new(settings),
            shown: ShownChanges::new(answers_reads, settings.max_bytes),
            lent: 0,
            voids: Vec::new(),
            settings,
        }
    }

    pub fn usage(&self) -> Usage {
        let objects = self.objects.cache();
        Usage {
            objects: objects.len(),
            bytes: objects.bytes() + self.other_bytes(),
            evictions: objects.losses(),
            forgotten_requests: self.repeats.losses(),
        }
    }

    fn other_bytes(&self) -> usize {
        self.repeats.bytes()
            + self.generations.bytes()
            + self.lists.bytes()
            + self.verifier.bytes()
            + self.shown.bytes()
            + self.lent
    }

    pub fn lend(&mut self, bytes: usize, now: Instant) {
        if std::mem::replace(&mut self.lent, bytes) != bytes {
            self.trim(now);
        }
    }

    /// Leaves the objects the room that the other tables don't take, and drops the disused ones.
    pub fn trim(&mut self, now: Instant) {
        let (max_age, max_bytes) = (self.settings.max_age, self.settings.max_bytes);
        let budget = max_bytes.saturating_sub(self.other_bytes());
        self.objects.trim(budget, |last| now - last > max_age);
    }

    pub fn expire(&mut self, now: Instant) {
        // An old record still tells that its request is infrequent, so it goes only to make room.
        let (room, max_age) = (
            self.settings.max_bytes / REPEATS_SHARE,
            self.settings.max_age,
        );
        if self.repeats.bytes() > room - room / 16 {
            self.repeats.trim(room, |last| now - last.sent > max_age);
        }
        self.verifier.expire(now);
        self.trim(now);
        self.holds.unknown.expire(now);
        self.changing.expire(now);
    }

    /// Ends the watches of `kinds` and forgets their objects, so that no forward under way has a
    /// baseline either.
    pub fn void(&mut self, kinds: Kinds, cause: Void, now: Instant) {
        let is_void = |watch: &Watch| kinds.include(watch.coverage.resource.resource());
        let void = self.watches.iter().filter(|(_, watch)| is_void(watch));
        let void: Vec<_> = void.map(|(id, _)| *id).collect();
        void.into_iter().for_each(|id| self.watch_stopped(id));
        self.objects.remove_kinds(&kinds);
        if cause != Void::Redefined {
            // The other resources are likely to share the etcd.
            self.begin_history(now);
            self.paused(now);
            self.verifier.invalidations.invalidate_all(now);
            self.verifier.rights.doubt(None, now);
        }
        self.voids.push((kinds, cause));
    }

    /// Versions from before now may belong to another history of etcd.
    pub(super) fn begin_history(&mut self, now: Instant) {
        self.history_start = now;
        self.sightings.forget_rosters();
    }

    pub fn paused(&mut self, now: Instant) {
        self.watches
            .values_mut()
            .for_each(|watch| watch.paused(now));
    }

    pub fn take_voids(&mut self) -> Vec<(Kinds, Void)> {
        std::mem::take(&mut self.voids)
    }

    pub fn mismatched(&mut self, object: ObjectKey, difference: String) {
        self.observer
            .mismatches
            .push(Mismatch { object, difference });
    }

    pub fn take_mismatches(&mut self) -> Vec<Mismatch> {
        std::mem::take(&mut self.observer.mismatches)
    }
}
