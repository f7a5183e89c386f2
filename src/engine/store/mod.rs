//! The tables that the savings share, within one memory budget. They decide nothing: `rules/` does.
//!
//! A [`Cache`] may forget an entry at any time, which only causes forwards. The tables of what is
//! *against* an answer may not: pending writes, invalidations, deferred lists and observations. When
//! one of those is full, it widens an entry or acts on it at once.

mod blame;
mod cache;
mod deadlines;
mod dictionaries;
mod heads;
mod in_use;
mod invalidations;
mod last_forwards;
mod objects;
mod observations;
mod observer;
mod own_watches;
mod pending_writes;
mod relayed_lists;
mod rights;
mod shown;
mod spot_checks;

use std::{num::NonZeroUsize, time::Instant};

pub use blame::{Change, suspects};
pub use cache::{Cache, Dropped, Weighed};
use deadlines::Deadlines;
use dictionaries::Dictionaries;
use heads::Heads;
use in_use::InUse;
use invalidations::Invalidations;
pub use last_forwards::{LastForward, ReplyDetail};
use lru::LruCache;
use objects::Objects;
pub use objects::TrackedObject;
use observations::Observations;
use observer::Observer;
pub use observer::{Agreement, ObservedForward, Withheld};
use own_watches::OwnWatches;
pub use own_watches::{NeededCheck, OwnWatch};
use pending_writes::PendingWrites;
pub use relayed_lists::RelayedList;
use relayed_lists::RelayedLists;
use rights::Rights;
use shown::ShownChanges;
pub use shown::{ShownList, list_id};
use spot_checks::SpotChecks;

use super::{
    rules::fingerprint::Fingerprint,
    types::{Identity, ObjectKey, ResourceSet, ScopeHash, Settings, WatchId},
};
use crate::api::{id::Id, object::Digest, resource::Resource};

/// Of `--max-memory`, the records of forwards take at most one part in this many. One-off requests
/// then can't crowd out proofs.
const LAST_FORWARDS_SHARE: usize = 8;
/// Each of the small tables takes at most one part in this many.
const SMALL_SHARE: usize = 16;
const REMEMBERED_REFUSALS: NonZeroUsize = NonZeroUsize::new(512).unwrap();

/// All that the engine knows of the cluster.
pub struct Store {
    pub settings: Settings,
    pub identity: Identity,
    /// The objects that the operator repeats requests on, with their proofs.
    pub objects: Objects,
    pub watches: OwnWatches,
    pub in_use: InUse,
    /// By this a request is recognised as a repeat.
    pub last_forwards: Cache<Fingerprint, LastForward>,
    /// The versions in replies to requests sent before then may belong to another history of etcd.
    pub history_start: Instant,
    pub pending_writes: PendingWrites,
    pub relayed_lists: RelayedLists,
    pub observations: Observations,
    pub shown: ShownChanges,
    pub invalidations: Invalidations,
    pub rights: Rights,
    pub spot_checks: SpotChecks,
    /// The last state of each object that governs others, such as a Role or a webhook.
    pub governing_states: Cache<Id, Id>,
    /// The requests whose last reply was a refusal.
    pub refused: LruCache<Id, ()>,
    /// The last generation of each CRD.
    pub crd_generations: Cache<ScopeHash, Digest>,
    /// Until when each resource's CRD may still be changing.
    pub crds_settling: Deadlines,
    pub observer: Observer,
    pub heads: Heads,
    pub dictionaries: Dictionaries,
    /// Spreads out the expiry of proofs.
    pub jitter: fastrand::Rng,
    /// For looking up keys without allocating.
    pub key_buffer: String,
    /// What the savings keep outside the store, out of the same budget.
    other_savings_bytes: usize,
    /// The resets that the savings have not been told of.
    resets: Vec<(ResourceSet, ResetCause)>,
}

/// Why all that is known of some resources is dropped, and their own watches start afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetCause {
    /// Their CRD may have changed.
    Redefined,
    /// etcd has been restored.
    Restored,
    NewIdentity,
}

/// How full the store is, for the metrics.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub objects: usize,
    pub bytes: usize,
    /// How many objects and kept replies found no room, or had to make some.
    pub evictions: u64,
    /// The same of the records of forwards.
    pub forgotten_requests: u64,
}

impl Weighed for Id {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

impl Weighed for Digest {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

impl Store {
    /// An empty store. `cache_reads` is the flag.
    pub fn new(settings: Settings, cache_reads: bool, now: Instant) -> Self {
        let answers_reads = cache_reads
            || settings.cache_lists
            || settings.max_stale.is_some()
            || settings.stretch_leases.is_some();
        let small = settings.max_bytes / SMALL_SHARE;
        Self {
            settings,
            identity: Identity::default(),
            objects: Objects::new(settings.max_bytes),
            watches: OwnWatches::default(),
            in_use: InUse::new(settings.max_age, small),
            last_forwards: Cache::new(settings.max_bytes / LAST_FORWARDS_SHARE),
            history_start: now,
            pending_writes: PendingWrites::default(),
            relayed_lists: RelayedLists::default(),
            observations: Observations::default(),
            shown: ShownChanges::new(answers_reads, small),
            invalidations: Invalidations::default(),
            rights: Rights::new(settings.verify_interval, small),
            spot_checks: SpotChecks::new(settings.verify_interval, small),
            governing_states: Cache::new(small),
            refused: LruCache::sparse(REMEMBERED_REFUSALS),
            crd_generations: Cache::new(small),
            crds_settling: Deadlines::default(),
            observer: Observer::default(),
            heads: Heads::default(),
            dictionaries: Dictionaries::default(),
            jitter: fastrand::Rng::with_seed(settings.seed),
            key_buffer: String::new(),
            other_savings_bytes: 0,
            resets: Vec::new(),
        }
    }

    /// Ends the own watches of `resources` and forgets their objects. No forward that is under way
    /// can then make a proof either.
    pub fn reset(&mut self, resources: ResourceSet, cause: ResetCause, now: Instant) {
        for id in self.watches.ids_of(&resources) {
            self.remove_watch(id);
        }
        self.objects.remove_resources(&resources);
        if cause != ResetCause::Redefined {
            // The other resources are likely to share the etcd.
            self.begin_history(now);
            self.watches.paused(now);
            self.invalidations.invalidate(ScopeHash::EVERYTHING, now);
            self.rights.doubt(None, now);
        }
        self.resets.push((resources, cause));
    }

    /// The resets since the last call.
    pub fn take_resets(&mut self) -> Vec<(ResourceSet, ResetCause)> {
        std::mem::take(&mut self.resets)
    }

    /// Versions from before now may belong to another history of etcd.
    pub fn begin_history(&mut self, now: Instant) {
        self.history_start = now;
        self.observations.forget_earlier_lists();
    }

    /// Forgets an own watch, and the objects that rest on it.
    pub fn remove_watch(&mut self, id: WatchId) {
        for key in self.objects_resting_on(id) {
            self.objects.remove(&key);
        }
        self.watches.remove(id);
    }

    /// The tracked objects that an own watch covers, whichever watch they rest on.
    pub fn objects_covered_by(&self, id: WatchId) -> impl Iterator<Item = &ObjectKey> {
        let watch = self.watches.get(id);
        watch
            .into_iter()
            .flat_map(|watch| self.objects.covered_by(&watch.coverage))
    }

    /// The tracked objects whose proofs depend on this own watch.
    pub fn objects_resting_on(&self, id: WatchId) -> Vec<ObjectKey> {
        let covered = self.objects_covered_by(id);
        covered
            .filter(|key| self.rests_on(key, id))
            .cloned()
            .collect()
    }

    /// Whether there are any such objects.
    pub fn has_objects_resting_on(&self, id: WatchId) -> bool {
        self.objects_covered_by(id)
            .any(|key| self.rests_on(key, id))
    }

    fn rests_on(&self, key: &ObjectKey, id: WatchId) -> bool {
        let object = self.objects.get(key.as_str());
        object.is_some_and(|object| object.watch == Some(id))
    }

    /// The own watch that an object rests on.
    pub fn watch_of(&self, object: &TrackedObject) -> Option<&OwnWatch> {
        self.watches.get(object.watch?)
    }

    /// Whether the resource's CRD may be changing. A watch that starts now could get the old one.
    pub fn is_being_redefined(&self, resource: Resource<'_>, now: Instant) -> bool {
        self.crds_settling
            .is_ahead(|| ScopeHash::covering_resource(resource), now)
    }

    /// How full it is.
    pub fn usage(&self) -> Usage {
        Usage {
            objects: self.objects.len(),
            bytes: self.objects.bytes() + self.bytes_beside_objects(),
            evictions: self.objects.losses(),
            forgotten_requests: self.last_forwards.losses(),
        }
    }

    /// The memory of the tables that any input can make grow.
    pub fn small_tables_bytes(&self) -> usize {
        self.rights.bytes()
            + self.governing_states.bytes()
            + self.spot_checks.bytes()
            + self.shown.bytes()
            + self.in_use.bytes()
    }

    fn bytes_beside_objects(&self) -> usize {
        self.last_forwards.bytes()
            + self.crd_generations.bytes()
            + self.dictionaries.bytes()
            + self.relayed_lists.bytes()
            + self.small_tables_bytes()
            + self.other_savings_bytes
    }

    /// Takes in how much the savings keep outside the store.
    pub fn set_other_savings_bytes(&mut self, bytes: usize, now: Instant) {
        if self.other_savings_bytes != bytes {
            self.other_savings_bytes = bytes;
            self.trim(now);
        }
    }

    /// Leaves the objects the room that the other tables don't take, and drops the disused ones.
    pub fn trim(&mut self, now: Instant) {
        let settings = &self.settings;
        let budget = settings
            .max_bytes
            .saturating_sub(self.bytes_beside_objects());
        self.objects
            .trim(budget, |last_request| now - last_request > settings.max_age);
    }

    /// Drops what is too old to be used.
    pub fn expire(&mut self, now: Instant) {
        let max_age = self.settings.max_age;
        // An old record still tells that its request is infrequent, so it goes only to make room.
        let room = self.settings.max_bytes / LAST_FORWARDS_SHARE;
        if self.last_forwards.bytes() > room - room / 16 {
            self.last_forwards
                .trim(room, |last| now - last.sent > max_age);
        }
        self.spot_checks.expire(now);
        self.dictionaries.drop_unused();
        // No proof, stream or rules review that is older than both of these is still used.
        if let Some(oldest) = now.checked_sub(max_age.max(self.settings.verify_interval)) {
            self.invalidations.expire(oldest);
            self.rights.expire(oldest);
        }
        self.trim(now);
        self.pending_writes.expire(now);
        self.crds_settling.expire(now);
    }
}
