//! The tracked objects, and an index by which nothing has to visit them all.

use std::{collections::BTreeSet, time::Instant};

use foldhash::HashMap;

use super::misses::Misses;
use crate::{
    api::{resource::Resource, selector::Labels},
    engine::{
        cache::{Cache, Dropped, Weighed},
        coverage::WatchId,
        key::{Kinds, ObjectKey, ScopeHash},
        ledger::{diagnose::Diagnosis, object::Known, proofs::ALLOCATION},
    },
};

/// A row of the index, in a tree that is two thirds full.
const ROW: usize = 3 * size_of::<(ScopeHash, ObjectKey)>() / 2;
/// Every object has a row under the first of these, and one under the second or under each label.
/// It also has one under its name, and one under its uid.
const ANY: &str = "";
const UNKNOWN_LABELS: &str = "?";

pub struct Entry {
    /// Unique, and rising with the time of creation.
    pub id: u64,
    pub known: Known,
    pub watch: WatchId,
    pub last_request: Instant,
    /// When the newest version that is known was first seen.
    pub newest_since: Instant,
    pub misses: Misses,
    /// The last deferred list that it has been checked against.
    pub last_list: u64,
    pub diagnosis: Diagnosis,
    /// Those of the newest version.
    labels: Option<Labels>,
    /// Stands for the uid of the newest version that was shown.
    uid: Option<ScopeHash>,
    /// Its key, its labels and their rows.
    names_weight: usize,
}

pub struct Objects {
    entries: Cache<ObjectKey, Entry>,
    index: BTreeSet<(ScopeHash, ObjectKey)>,
    /// Lets traffic on other resources pass without being read.
    per_resource: HashMap<ScopeHash, usize>,
    last_id: u64,
}

impl Entry {
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()
    }

    pub fn has_uid(&self) -> bool {
        self.uid.is_some()
    }
}

impl Weighed for Entry {
    fn weight(&self) -> usize {
        let proofs = self.known.proofs().map(|(proofs, _)| proofs.bytes());
        let parts = size_of_val(self.known.views()) + self.misses.bytes() + self.diagnosis.bytes();
        size_of::<Self>() + self.names_weight + parts + proofs.sum::<usize>()
    }
}

impl Objects {
    pub fn new(budget: usize) -> Self {
        let (index, per_resource, last_id) = Default::default();
        Self {
            entries: Cache::new(budget),
            index,
            per_resource,
            last_id,
        }
    }

    pub fn cache(&self) -> &Cache<ObjectKey, Entry> {
        &self.entries
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn tracks(&self, resource: Resource<'_>) -> bool {
        self.per_resource.contains_key(&ScopeHash::of(resource))
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.peek(key)
    }

    /// Only requests keep an entry from eviction; events do not.
    pub fn request(&mut self, key: &ObjectKey, now: Instant) -> Option<&Entry> {
        let entry = self.entries.touch(key)?;
        entry.last_request = now;
        Some(entry)
    }

    /// For an object that is not tracked.
    pub fn insert(&mut self, key: &ObjectKey, known: Known, watch: WatchId, now: Instant) {
        self.last_id += 1;
        *self
            .per_resource
            .entry(ScopeHash::of(key.resource()))
            .or_default() += 1;
        self.index.extend(rows(key, None));
        let (misses, last_list, diagnosis, labels) = Default::default();
        let (id, names_weight) = (self.last_id, names_weight(key, None));
        let entry = Entry {
            id,
            known,
            watch,
            last_request: now,
            newest_since: now,
            uid: None,
            misses,
            last_list,
            diagnosis,
            labels,
            names_weight,
        };
        let dropped = self.entries.put(key.clone(), entry);
        self.unlist(dropped);
    }

    pub fn change<T>(&mut self, key: &str, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let (result, dropped) = self.entries.change(key, change)?;
        self.unlist(dropped);
        Some(result)
    }

    pub fn set_labels(&mut self, key: &str, labels: Option<Labels>) {
        let Some(entry) = self.get(key).filter(|entry| entry.labels != labels) else {
            return;
        };
        let Some(key) = self.stored_key(key) else {
            return;
        };
        let old: Vec<_> = label_rows(&key, entry.labels()).collect();
        old.iter().for_each(|row| _ = self.index.remove(row));
        self.index.extend(label_rows(&key, labels.as_ref()));
        let weight = names_weight(&key, labels.as_ref());
        self.change(key.as_str(), |entry| {
            (entry.labels, entry.names_weight) = (labels, weight)
        });
    }

    pub fn set_uid(&mut self, key: &str, uid: &str) {
        let uid = ScopeHash::uid(uid);
        let old = match self.change(key, |entry| entry.uid.replace(uid)) {
            Some(old) if old != Some(uid) => old,
            _ => return,
        };
        let Some(key) = self.stored_key(key) else {
            return;
        };
        if let Some(old) = old {
            self.index.remove(&(old, key.clone()));
        }
        self.index.insert((uid, key));
    }

    /// The rows share the key that is stored.
    fn stored_key(&self, key: &str) -> Option<ObjectKey> {
        let (_, key) = self.index.get(&(ScopeHash::of(ANY), key.into()))?;
        Some(key.clone())
    }

    /// Those outside `group` that have a uid, or a namespace and name. The group's own are not
    /// visited, since an aggregated API may give all its objects one uid.
    pub fn with_tag_outside(
        &self,
        tag: ScopeHash,
        group: &str,
    ) -> impl Iterator<Item = &ObjectKey> {
        let row = |key: &str| (tag, ObjectKey::from(key));
        // A key begins with its group and a slash, and `0` is the character after that.
        let before = self.index.range(row("")..row(&format!("{group}/")));
        let after = self.index.range(row(&format!("{group}0"))..);
        let rows = before.chain(after.take_while(move |(own, _)| *own == tag));
        rows.map(|(_, key)| key)
    }

    /// Those of a resource in a namespace, or in all if it is empty.
    pub fn within(
        &self,
        resource: Resource<'_>,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.tagged(ANY, resource, namespace)
    }

    /// Those among them that may have one of these `key=value` labels.
    pub fn labelled(
        &self,
        pairs: &[String],
        resource: Resource<'_>,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        let tags = pairs.iter().map(String::as_str).chain([UNKNOWN_LABELS]);
        let ranges: Vec<_> = tags
            .map(|tag| self.tagged(tag, resource, namespace))
            .collect();
        ranges.into_iter().flatten()
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        let removed = self.entries.remove(key).map(|entry| (key.clone(), entry));
        self.unlist(removed.into_iter().collect());
    }

    pub fn remove_resource(&mut self, resource: Resource<'_>) {
        let keys: Vec<_> = self.within(resource, "").cloned().collect();
        keys.iter().for_each(|key| self.remove(key));
    }

    pub fn remove_kinds(&mut self, kinds: &Kinds) {
        if let Kinds::One(resource) = kinds {
            return self.remove_resource(resource.resource());
        }
        let keys = self.entries.iter().map(|(key, _)| key);
        let keys: Vec<_> = keys
            .filter(|key| kinds.include(key.resource()))
            .cloned()
            .collect();
        keys.iter().for_each(|key| self.remove(key));
    }

    pub fn trim(&mut self, budget: usize, is_stale: impl Fn(Instant) -> bool) {
        let dropped = self
            .entries
            .trim(budget, |entry| is_stale(entry.last_request));
        self.unlist(dropped);
    }

    fn tagged(
        &self,
        tag: &str,
        resource: Resource<'_>,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        let (tag, prefix) = (ScopeHash::of(tag), ObjectKey::prefix(resource, namespace));
        let rows = self.index.range((tag, prefix.clone())..);
        rows.take_while(move |(own, key)| *own == tag && key.as_str().starts_with(prefix.as_str()))
            .map(|(_, key)| key)
    }

    fn unlist(&mut self, dropped: Dropped<ObjectKey, Entry>) {
        for (key, entry) in dropped {
            rows(&key, entry.labels()).for_each(|row| _ = self.index.remove(&row));
            if let Some(uid) = entry.uid {
                self.index.remove(&(uid, key.clone()));
            }
            let resource = ScopeHash::of(key.resource());
            match self.per_resource.get_mut(&resource) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.per_resource.remove(&resource)),
            }
        }
    }
}

fn rows(key: &ObjectKey, labels: Option<&Labels>) -> impl Iterator<Item = (ScopeHash, ObjectKey)> {
    label_rows(key, labels)
        .chain([ScopeHash::of(ANY), ScopeHash::namesakes(key)].map(|tag| (tag, key.clone())))
}

fn label_rows(
    key: &ObjectKey,
    labels: Option<&Labels>,
) -> impl Iterator<Item = (ScopeHash, ObjectKey)> {
    let unknown = labels.is_none().then_some(UNKNOWN_LABELS);
    let tags = labels.into_iter().flat_map(Labels::pairs).chain(unknown);
    tags.map(|tag| (ScopeHash::of(tag), key.clone()))
}

fn names_weight(key: &ObjectKey, labels: Option<&Labels>) -> usize {
    ALLOCATION
        + key.as_str().len()
        + labels.map_or(0, Labels::bytes)
        + ROW * (3 + labels.map_or(1, |labels| labels.pairs().count()))
}
