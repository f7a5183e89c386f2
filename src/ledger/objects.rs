//! The tracked objects, bounded in bytes.

use std::time::Instant;

use foldhash::HashMap;
use lru::LruCache;

use super::{ResourceKey, entry::Entry, key::Key, proof::ALLOCATION};

pub struct Objects {
    entries: LruCache<Key, Entry>,
    /// Lets traffic on other resources pass without being read.
    per_resource: HashMap<ResourceKey, usize>,
    bytes: usize,
    /// A larger entry loses its own proofs, instead of evicting all others on each repeat.
    max_entry_bytes: usize,
    evictions: u64,
    last_id: u64,
}

fn weight(key: &Key, entry: &Entry) -> usize {
    2 * ALLOCATION + key.as_str().len() + entry.bytes()
}

impl Objects {
    pub fn new(max_entry_bytes: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            per_resource: HashMap::default(),
            bytes: 0,
            max_entry_bytes,
            evictions: 0,
            last_id: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn evictions(&self) -> u64 {
        self.evictions
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn tracks(&self, resource: &str) -> bool {
        self.per_resource.contains_key(resource)
    }

    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.peek(key)
    }

    /// Only requests keep an entry from eviction; events do not.
    pub fn request(&mut self, key: &Key, now: Instant) -> Option<&Entry> {
        let entry = self.entries.get_mut(key)?;
        entry.last_request = now;
        Some(entry)
    }

    pub fn insert(&mut self, key: &Key, make: impl FnOnce(u64) -> Entry) {
        self.last_id += 1;
        let entry = make(self.last_id);
        self.bytes += weight(key, &entry);
        *self
            .per_resource
            .entry(ResourceKey::new(key.parts().0))
            .or_default() += 1;
        if let Some(replaced) = self.entries.put(key.clone(), entry) {
            self.removed(key, &replaced);
        }
    }

    pub fn update<T>(&mut self, key: &str, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let entry = self.entries.peek_mut(key)?;
        self.bytes -= entry.bytes();
        let result = change(entry);
        let mut bytes = entry.bytes();
        if bytes > self.max_entry_bytes {
            entry.proofs = Default::default();
            (bytes, self.evictions) = (entry.bytes(), self.evictions + 1);
        }
        self.bytes += bytes;
        Some(result)
    }

    pub fn keys_where(&self, mut wanted: impl FnMut(&Key, &Entry) -> bool) -> Vec<Key> {
        self.entries
            .iter()
            .filter(|(key, entry)| wanted(key, entry))
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub fn remove_where(&mut self, wanted: impl FnMut(&Key, &Entry) -> bool) {
        for key in self.keys_where(wanted) {
            if let Some(entry) = self.entries.pop(&key) {
                self.removed(&key, &entry);
            }
        }
    }

    pub fn remove_resource(&mut self, resource: &str) {
        if self.tracks(resource) {
            self.remove_where(|key, _| key.resource() == resource);
        }
    }

    /// Removes the entries whose last request is stale.
    pub fn expire(&mut self, is_stale: impl Fn(Instant) -> bool) {
        while self
            .entries
            .peek_lru()
            .is_some_and(|(_, entry)| is_stale(entry.last_request))
        {
            self.pop();
        }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes && self.pop() {
            self.evictions += 1;
        }
    }

    fn pop(&mut self) -> bool {
        self.entries
            .pop_lru()
            .map(|(key, entry)| self.removed(&key, &entry))
            .is_some()
    }

    fn removed(&mut self, key: &Key, entry: &Entry) {
        self.bytes -= weight(key, entry);
        match self.per_resource.get_mut(key.resource()) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.per_resource.remove(key.resource())),
        }
    }
}
