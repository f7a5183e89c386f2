//! An LRU that is bounded in bytes.

use lru::LruCache;

/// What the table and the allocator add to an entry.
const OVERHEAD: usize = 96;

pub trait Weighed {
    fn weight(&self) -> usize;
}

pub struct Shelf<T> {
    entries: LruCache<u64, T>,
    weight: usize,
    budget: usize,
    has_overflowed: bool,
}

impl<T: Weighed> Shelf<T> {
    pub fn new(budget: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            weight: 0,
            budget,
            has_overflowed: false,
        }
    }

    /// Whether it has ever turned an entry away or pushed one out.
    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.entries.iter().map(|(key, entry)| (*key, entry))
    }

    pub fn peek(&self, key: u64) -> Option<&T> {
        self.entries.peek(&key)
    }

    /// Whether a newcomer of about this weight gets in. A lucky one pushes others out.
    pub fn admits(&mut self, weight: usize, is_lucky: bool) -> bool {
        let has_room = self.weight + OVERHEAD + weight <= self.budget;
        self.has_overflowed |= !has_room;
        has_room || is_lucky
    }

    /// For a key that is not on the shelf.
    pub fn put(&mut self, key: u64, entry: T) {
        self.weight += OVERHEAD + entry.weight();
        self.entries.put(key, entry);
        self.shrink();
    }

    pub fn change<R>(&mut self, key: u64, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        let entry = self.entries.get_mut(&key)?;
        self.weight -= entry.weight();
        let result = change(entry);
        self.weight += entry.weight();
        self.shrink();
        Some(result)
    }

    pub fn remove(&mut self, key: u64) {
        self.weight -= self
            .entries
            .pop(&key)
            .map_or(0, |entry| OVERHEAD + entry.weight());
    }

    fn shrink(&mut self) {
        while self.weight > self.budget
            && let Some((_, evicted)) = self.entries.pop_lru()
        {
            self.weight -= OVERHEAD + evicted.weight();
            self.has_overflowed = true;
        }
    }
}
