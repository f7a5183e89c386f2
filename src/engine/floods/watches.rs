//! The operator's watches whose events may be held, and the hand-over from each to its renewal.
//!
//! A queue is handed over only if it is sure to be this client's. In any doubt, and after a restart
//! of the proxy, the watch is answered with 410. The client then lists again, which gives it the
//! last state of everything.

use std::{
    collections::BTreeMap,
    task::Waker,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use lru::LruCache;

use super::{queue::Queue, watch_key::WatchKey};
use crate::{
    api::ResourceVersion,
    engine::types::{ObjectKey, ScopeHash},
};

/// A client that comes back later has to list again.
const KEPT_AFTER_CLOSE: Duration = Duration::from_mins(10);
/// Two watches with one key that are both open for this long have different clients.
const LONGEST_OVERLAP: Duration = Duration::from_secs(5);
/// With this many watches, a further one keeps its events in order, and so leaves nothing behind.
const MAX_REORDERING: usize = 1024;

/// Names one watch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(u64);

/// How a watch goes on from the version that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    AsAsked,
    /// The client names an event that was sent late. It has had everything up to this version.
    From(ResourceVersion),
    /// The client may lack an event that the proxy no longer has.
    Relist,
}

/// One watch, while it is open and for a while after.
pub struct Watch {
    pub key: WatchKey,
    pub queue: Queue,
    /// For `--coalesce`: when each object's window ends, the earliest first.
    pub windows: LruCache<ObjectKey, Instant>,
    /// Wakes the reply's body when a held event is due early.
    pub waker: Option<Waker>,
    opened: Instant,
    closed: Option<Instant>,
}

/// A resume that was answered with 410.
struct Refusal {
    selection: ScopeHash,
    version: ResourceVersion,
    /// The same objects have been listed since, which can give the same version again.
    is_listed: bool,
}

/// The table of watches.
#[derive(Default)]
pub struct Watches {
    watches: BTreeMap<WatchId, Watch>,
    last_id: u64,
    /// The keys whose next resume has to list again.
    lost: HashSet<WatchKey>,
    /// The last refusal of each key, until its client has listed. The 410 itself can be lost in a cut.
    refusals: HashMap<WatchKey, Refusal>,
    /// The keys that several clients watch, and when they last did. Whose queue is whose can't be
    /// told, so their events stay in order.
    shared: HashMap<WatchKey, Instant>,
}

impl Watches {
    /// An earlier process has reordered the events of this watch.
    pub fn lose(&mut self, key: WatchKey) {
        self.lost.insert(key);
    }

    /// A watch is about to be served. `from` is the version that it resumes from.
    ///
    /// One that impersonates keeps its events in order. Its renewal may name other groups or extras,
    /// and so have another key, under which it would not find its queue.
    pub fn open(
        &mut self,
        key: WatchKey,
        from: Option<ResourceVersion>,
        impersonates: bool,
        now: Instant,
    ) -> (WatchId, Resume) {
        if from.is_none() && !self.shared.contains_key(&key) {
            // It begins with every object, as a streaming list does after a 410.
            self.refusals.remove(&key);
        }
        let (mut queue, resume) = match from {
            Some(from) => self.hand_over(key, from, now),
            None => (Queue::default(), Resume::AsAsked),
        };
        queue.keeps_order = impersonates
            || self.shared.contains_key(&key)
            || self.watches.len() + self.lost.len() >= MAX_REORDERING;
        self.last_id += 1;
        let watch = Watch {
            key,
            queue,
            windows: LruCache::unbounded(),
            waker: None,
            opened: now,
            closed: None,
        };
        self.watches.insert(WatchId(self.last_id), watch);
        (WatchId(self.last_id), resume)
    }

    fn hand_over(&mut self, key: WatchKey, from: ResourceVersion, now: Instant) -> (Queue, Resume) {
        let relist = (Queue::default(), Resume::Relist);
        match self.refusals.get(&key) {
            Some(refusal) if refusal.version == from && !refusal.is_listed => return relist,
            Some(refusal) if refusal.version == from => {
                self.refusals.remove(&key);
                return (Queue::default(), Resume::AsAsked);
            }
            _ => self.refusals.remove(&key),
        };
        if self.lost.contains(&key) {
            return relist;
        }
        let same_key = self
            .watches
            .iter_mut()
            .filter(|(_, watch)| watch.key == key);
        let mut earlier: Vec<_> = same_key
            .filter(|(_, watch)| watch.queue.reaches(from))
            .collect();
        if let [(id, watch)] = &mut earlier[..]
            && watch.closed.is_some()
            && !self.shared.contains_key(&key)
        {
            let id = **id;
            let Some(position) = watch.queue.resume(from, now) else {
                return relist;
            };
            let queue = std::mem::take(&mut watch.queue);
            self.watches.remove(&id);
            let resume = if position == from {
                Resume::AsAsked
            } else {
                Resume::From(position)
            };
            return (queue, resume);
        }
        if earlier
            .iter()
            .any(|(_, watch)| watch.queue.is_out_of_order_at(from))
        {
            return relist;
        }
        (Queue::default(), Resume::AsAsked)
    }

    /// Whether the watch has to list again after a restart, as far as this process knows.
    pub fn needs_marker(&self, key: WatchKey) -> bool {
        let mut same_key = self.watches.values().filter(|watch| watch.key == key);
        self.lost.contains(&key)
            || self.refusals.contains_key(&key)
            || same_key.any(|watch| watch.queue.has_reordered)
    }

    /// These objects are being listed.
    pub fn listed(&mut self, selection: ScopeHash) {
        for refusal in self.refusals.values_mut() {
            refusal.is_listed |= refusal.selection == selection;
        }
    }

    /// A client that named `version` is told to list again, so nothing is owed to it.
    pub fn refuse(
        &mut self,
        key: WatchKey,
        selection: ScopeHash,
        version: ResourceVersion,
        now: Instant,
    ) {
        self.lost.remove(&key);
        self.refusals.insert(
            key,
            Refusal {
                selection,
                version,
                is_listed: false,
            },
        );
        // If another client's watch is the cause, that must stop reordering.
        let mut same_key = self.watches.values().filter(|watch| watch.key == key);
        if same_key.any(|watch| watch.closed.is_none() && watch.queue.has_reordered) {
            self.shared.insert(key, now);
        }
        if !self.shared.contains_key(&key) {
            self.watches
                .retain(|_, watch| watch.key != key || watch.closed.is_none());
        }
    }

    pub fn get_mut(&mut self, id: WatchId) -> Option<&mut Watch> {
        self.watches.get_mut(&id)
    }

    /// The watch has ended or failed.
    pub fn close(&mut self, id: WatchId, now: Instant) {
        let Some(watch) = self.watches.get_mut(&id) else {
            return;
        };
        watch.closed = Some(now);
        watch.waker = None;
        watch.windows = LruCache::unbounded();
        // If nothing has overtaken, the apiserver sends the held events again.
        if !watch.queue.has_reordered || watch.queue.is_idle() {
            self.watches.remove(&id);
        }
    }

    /// Has the object's held events sent now, in every watch.
    pub fn release(&mut self, object: &ObjectKey, now: Instant) {
        for watch in self.watches.values_mut() {
            watch.windows.pop(object);
            if watch.queue.make_due(object, now)
                && let Some(waker) = watch.waker.take()
            {
                waker.wake();
            }
        }
    }

    /// Finds the keys that several clients watch, and drops the queues that nobody has come back for.
    pub fn tick(&mut self, now: Instant) {
        let mut open_keys = HashSet::default();
        for watch in self.watches.values() {
            let is_established = watch.closed.is_none() && now - watch.opened >= LONGEST_OVERLAP;
            if is_established && !open_keys.insert(watch.key) {
                self.shared.insert(watch.key, now);
            }
        }
        self.shared.retain(|_, seen| now - *seen < KEPT_AFTER_CLOSE);
        for watch in self.watches.values_mut() {
            watch.queue.keeps_order |= self.shared.contains_key(&watch.key);
        }
        self.drop_closed(|closed| now - closed >= KEPT_AFTER_CLOSE);
    }

    /// Frees the queues of the closed watches for whose time of closing `should_drop` holds.
    pub fn drop_closed(&mut self, should_drop: impl Fn(Instant) -> bool) {
        let is_dropped = |_: &WatchId, watch: &mut Watch| watch.closed.is_some_and(&should_drop);
        for (_, watch) in self.watches.extract_if(.., is_dropped) {
            self.lost.insert(watch.key);
        }
    }

    /// The memory that the queues take.
    pub fn bytes(&self) -> usize {
        self.watches.values().map(|watch| watch.queue.bytes()).sum()
    }
}
