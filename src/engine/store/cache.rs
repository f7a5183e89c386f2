//! The one cache: bounded in bytes, and not emptied by a scan.
//!
//! An operator visits its objects in a cycle, and a plain LRU would push each out just before its
//! next visit. So an entry makes room only at the cost of entries that have not been used since its
//! own last use. A cycle thus keeps as many as fit, and a new working set replaces a disused one in a
//! few rounds.

use std::{
    borrow::Borrow,
    hash::{BuildHasher, Hash},
};

use lru::LruCache;

/// What the table, the allocator and the record of those turned away add to an entry.
const OVERHEAD: usize = 88;

/// A value whose memory a [`Cache`] accounts for.
pub trait Weighed {
    /// The bytes that it holds, itself included.
    fn weight(&self) -> usize;
}

struct Slot<V> {
    value: V,
    /// With the overhead.
    weight: usize,
    /// The last two uses, by the cache's own count. 0 is none.
    used: u64,
    used_before: u64,
}

/// A key that found no room. If it comes again, its last use says which entries it may push out.
#[derive(Clone, Copy, Default)]
struct TurnedAway {
    hash: u64,
    used: u64,
}

/// A map that keeps within a budget of bytes.
pub struct Cache<K, V> {
    entries: LruCache<K, Slot<V>>,
    /// Recent keys that found no room. Each has two places, and takes the one that is older.
    turned_away: Vec<TurnedAway>,
    bytes: usize,
    budget: usize,
    uses: u64,
    losses: u64,
}

/// The entries that had to go.
pub type Dropped<K, V> = Vec<(K, V)>;

impl<K: Hash + Eq, V: Weighed> Cache<K, V> {
    /// An empty cache of at most `budget` bytes.
    pub fn new(budget: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            turned_away: Vec::new(),
            bytes: 0,
            budget,
            uses: 0,
            losses: 0,
        }
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many entries it has turned away or pushed out.
    pub fn losses(&self) -> u64 {
        self.losses
    }

    /// All entries, the most recently used first.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, slot)| (key, &slot.value))
    }

    /// Looks an entry up, which does not count as a use.
    pub fn peek<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.peek(key).map(|slot| &slot.value)
    }

    /// Looks an entry up, which counts as a use. What is changed through it must weigh the same.
    pub fn touch(&mut self, key: &K) -> Option<&mut V> {
        let slot = self.entries.get_mut(key)?;
        self.uses += 1;
        slot.used_before = std::mem::replace(&mut slot.used, self.uses);
        Some(&mut slot.value)
    }

    /// Adds or replaces an entry, which counts as a use. The entry may be among those that are dropped.
    pub fn put(&mut self, key: K, value: V) -> Dropped<K, V>
    where
        K: Clone,
    {
        if let Some(old) = self.touch(&key) {
            *old = value;
            // An empty change weighs the entry again.
            let reweighed = self.change(&key, |_| ());
            return reweighed.map_or_else(Vec::new, |((), dropped)| dropped);
        }
        let (hash, at) = self.record_of(&key);
        let used_before = match self.turned_away.get(at) {
            Some(record) if record.hash == hash => record.used,
            _ => 0,
        };
        self.uses += 1;
        let slot = Slot {
            weight: Self::weight(&value),
            value,
            used: self.uses,
            used_before,
        };
        self.bytes += slot.weight;
        self.entries.put(key.clone(), slot);
        self.make_room(&key)
    }

    /// Changes an entry, which does not count as a use. The entry may be among those that are dropped.
    pub fn change<Q: Hash + Eq + ?Sized, T>(
        &mut self,
        key: &Q,
        change: impl FnOnce(&mut V) -> T,
    ) -> Option<(T, Dropped<K, V>)>
    where
        K: Borrow<Q>,
    {
        let slot = self.entries.peek_mut(key)?;
        let result = change(&mut slot.value);
        let after = Self::weight(&slot.value);
        let before = std::mem::replace(&mut slot.weight, after);
        self.bytes = self.bytes - before + after;
        if after <= before {
            return Some((result, Vec::new()));
        }
        Some((result, self.make_room(key)))
    }

    /// Takes an entry out.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let slot = self.entries.pop(key)?;
        self.bytes -= slot.weight;
        Some(slot.value)
    }

    /// Drops the entries that were used longest ago, while they are stale or over the new budget.
    pub fn trim(&mut self, budget: usize, is_stale: impl Fn(&V) -> bool) -> Dropped<K, V> {
        self.budget = budget;
        let mut dropped = Vec::new();
        while let Some((_, oldest)) = self.entries.peek_lru() {
            if !is_stale(&oldest.value) {
                if self.bytes <= budget {
                    break;
                }
                self.losses += 1;
            }
            dropped.extend(self.pop_oldest());
        }
        dropped
    }

    /// Drops older entries for the one under `key`, or else drops that one.
    fn make_room<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Dropped<K, V>
    where
        K: Borrow<Q>,
    {
        let mut dropped = Vec::new();
        while let Some(slot) = self.entries.peek(key) {
            // One that took most of the room would push all others out on each of its visits.
            let fits = slot.weight <= self.budget / 2;
            if fits && self.bytes <= self.budget {
                break;
            }
            self.losses += 1;
            let oldest = self.entries.peek_lru().map_or(0, |(_, oldest)| oldest.used);
            if fits && oldest < slot.used_before {
                dropped.extend(self.pop_oldest());
            } else if let Some((key, slot)) = self.entries.pop_entry(key) {
                self.bytes -= slot.weight;
                self.note_turned_away(&key, slot.used);
                dropped.push((key, slot.value));
            }
        }
        dropped
    }

    fn pop_oldest(&mut self) -> Option<(K, V)> {
        let (key, slot) = self.entries.pop_lru()?;
        self.bytes -= slot.weight;
        Some((key, slot.value))
    }

    fn note_turned_away(&mut self, key: &K, used: u64) {
        if self.turned_away.len() <= self.len() {
            self.turned_away = vec![TurnedAway::default(); 2 * self.len().max(256)];
        }
        let (hash, at) = self.record_of(key);
        self.turned_away[at] = TurnedAway { hash, used };
    }

    /// The key's hash, and its place among those turned away: its own record, or else the older.
    fn record_of(&self, key: &K) -> (u64, usize) {
        let hash = foldhash::quality::FixedState::default().hash_one(key);
        let places = [hash, hash >> 32].map(|part| part as usize % self.turned_away.len().max(1));
        let rank = |at: &usize| {
            let record = self.turned_away.get(*at)?;
            Some((record.hash != hash, record.used))
        };
        let place = places.into_iter().min_by_key(rank).unwrap_or_default();
        (hash, place)
    }

    fn weight(value: &V) -> usize {
        OVERHEAD + size_of::<K>() + value.weight()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    const FITS: u32 = 320;

    impl Weighed for usize {
        fn weight(&self) -> usize {
            *self
        }
    }

    /// The share of hits in the last of some rounds. Like tracked objects, entries grow once inside.
    fn hits(cache: &mut Cache<u32, usize>, keys: Range<u32>, rounds: usize) -> f64 {
        let mut round = || {
            let is_hit = |key: &u32| {
                let is_hit = cache.touch(key).is_some();
                if !is_hit {
                    cache.put(*key, 0);
                    cache.change(key, |weight| *weight = 10_000);
                }
                assert!(cache.bytes() <= cache.budget);
                is_hit
            };
            keys.clone().filter(is_hit).count() as f64 / keys.len() as f64
        };
        (0..rounds).fold(0.0, |_, _| round())
    }

    fn cache() -> Cache<u32, usize> {
        Cache::new(FITS as usize * Cache::<u32, usize>::weight(&10_000))
    }

    #[test]
    fn a_cycle_keeps_as_many_as_fit() {
        for count in [FITS, FITS + 20, 2 * FITS, 10 * FITS] {
            let mut cache = cache();
            let best = f64::from(FITS) / f64::from(count);
            assert_eq!(hits(&mut cache, 0..count, 6), best, "{count}");
            assert_eq!(cache.losses() > 0, count > FITS);
        }
    }

    #[test]
    fn a_new_working_set_replaces_a_disused_one() {
        let mut cache = cache();
        hits(&mut cache, 0..2 * FITS, 3);
        assert_eq!(hits(&mut cache, 1000..1000 + FITS / 2, 20), 1.0);
    }

    #[test]
    fn keys_that_come_once_push_nothing_out() {
        let mut cache = cache();
        hits(&mut cache, 0..FITS, 1);
        hits(&mut cache, 1000..100_000, 1);
        assert_eq!(hits(&mut cache, 0..FITS, 1), 1.0);
    }
}
