//! The tracked objects, and an index by which nothing has to visit them all.

use std::{collections::BTreeSet, time::Instant};

use foldhash::HashMap;

use super::{
    blame::Diagnosis,
    cache::{Cache, Dropped, Weighed},
};
use crate::{
    api::{ResourceVersion, resource::Resource, selector::Labels},
    engine::{
        rules::{object::ObjectState, proof::ALLOCATION, relayed_list::ExcludingSelectors},
        types::{Coverage, ObjectKey, ResourceSet, ScopeHash, WatchId},
    },
};

/// A tag, and an object that has it.
type Row = (ScopeHash, ObjectKey);

/// The memory of a row, in a tree that is two thirds full.
const ROW_BYTES: usize = 3 * size_of::<Row>() / 2;
/// The tag that every object has. Its other tags are its name, its uid and its labels.
const EVERY_OBJECT: &str = "";
/// The tag that stands in for the labels of an object while they are not known.
const UNKNOWN_LABELS: &str = "?";

/// An object that the operator repeats a request on.
pub struct TrackedObject {
    /// Rises with each object that is tracked, so it tells an entry from an earlier one of the same key.
    pub serial: u64,
    pub state: ObjectState,
    /// The own watch that its proofs rest on. `None` under `--max-stale`, where it may not be watched.
    pub watch: Option<WatchId>,
    /// When the newest version that is known was first seen.
    pub newest_since: Instant,
    pub excluded_by: ExcludingSelectors,
    /// The number of the last deferred list that it has been checked against.
    pub last_deferred_list: u64,
    pub diagnosis: Diagnosis,
    last_request: Instant,
    /// Those of the newest version.
    labels: Option<Labels>,
    /// The tag of the uid of the newest version that was shown.
    uid: Option<ScopeHash>,
    /// The memory of its key, its labels and its rows.
    index_bytes: usize,
}

/// The table of tracked objects.
pub struct Objects {
    entries: Cache<ObjectKey, TrackedObject>,
    index: BTreeSet<Row>,
    /// Lets traffic on other resources pass without being read.
    count_by_resource: HashMap<ScopeHash, usize>,
    last_serial: u64,
}

impl TrackedObject {
    /// `None` if the newest version was seen without them.
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()
    }

    /// Whether its uid and its labels are both known.
    pub fn is_fully_indexed(&self) -> bool {
        self.uid.is_some() && self.labels.is_some()
    }

    /// Its newest version, if that was known before `time`.
    pub fn newest_before(&self, time: Instant) -> Option<ResourceVersion> {
        if self.newest_since < time {
            self.state.newest()
        } else {
            None
        }
    }
}

impl Weighed for TrackedObject {
    fn weight(&self) -> usize {
        let proofs: usize = self.state.proofs().map(|proofs| proofs.set.bytes()).sum();
        size_of::<Self>()
            + self.index_bytes
            + size_of_val(self.state.views())
            + self.excluded_by.bytes()
            + self.diagnosis.bytes()
            + proofs
    }
}

impl Objects {
    pub(super) fn new(budget: usize) -> Self {
        Self {
            entries: Cache::new(budget),
            index: BTreeSet::new(),
            count_by_resource: HashMap::default(),
            last_serial: 0,
        }
    }

    /// How many objects are tracked.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.entries.bytes()
    }

    /// How many have found no room, or had to make some.
    pub fn losses(&self) -> u64 {
        self.entries.losses()
    }

    /// The serial number of the last object that began to be tracked.
    pub fn last_serial(&self) -> u64 {
        self.last_serial
    }

    /// Whether any object of the resource is tracked.
    pub fn tracks(&self, resource: Resource<'_>) -> bool {
        self.count_by_resource
            .contains_key(&ScopeHash::of(resource))
    }

    /// Looks an object up, without counting that as a use.
    pub fn get(&self, key: &str) -> Option<&TrackedObject> {
        self.entries.peek(key)
    }

    /// Looks an object up for a request. Only requests keep an object from eviction; events do not.
    pub fn get_for_request(&mut self, key: &ObjectKey, now: Instant) -> Option<&TrackedObject> {
        let object = self.entries.touch(key)?;
        object.last_request = now;
        Some(object)
    }

    /// Starts tracking an object, if there is room.
    pub fn insert(
        &mut self,
        key: &ObjectKey,
        state: ObjectState,
        watch: Option<WatchId>,
        now: Instant,
    ) {
        self.last_serial += 1;
        let resource = ScopeHash::of(key.resource());
        *self.count_by_resource.entry(resource).or_default() += 1;
        self.index.extend(rows(key, None));
        let object = TrackedObject {
            serial: self.last_serial,
            state,
            watch,
            newest_since: now,
            excluded_by: ExcludingSelectors::default(),
            last_deferred_list: 0,
            diagnosis: Diagnosis::default(),
            last_request: now,
            labels: None,
            uid: None,
            index_bytes: index_bytes(key, None),
        };
        let dropped = self.entries.put(key.clone(), object);
        self.remove_from_index(dropped);
    }

    /// Changes an object, if it is tracked. If it grows, it or others may be dropped.
    pub fn change<T>(
        &mut self,
        key: &str,
        change: impl FnOnce(&mut TrackedObject) -> T,
    ) -> Option<T> {
        let (result, dropped) = self.entries.change(key, change)?;
        self.remove_from_index(dropped);
        Some(result)
    }

    /// Something may have happened to the object, so it loses its proofs.
    pub fn doubt(&mut self, key: &str) {
        self.change(key, |object| object.state.doubt());
        self.set_labels(key, None);
    }

    /// Indexes the object under these labels. `None` if they are not known.
    pub fn set_labels(&mut self, key: &str, labels: Option<Labels>) {
        let Some(object) = self.entries.peek(key) else {
            return;
        };
        if object.labels == labels {
            return;
        }
        let Some(key) = self.shared_key(key) else {
            return;
        };
        for row in label_rows(&key, object.labels()) {
            self.index.remove(&row);
        }
        self.index.extend(label_rows(&key, labels.as_ref()));
        self.change(key.as_str(), |object| {
            object.index_bytes = index_bytes(&key, labels.as_ref());
            object.labels = labels;
        });
    }

    /// Indexes the object under this uid.
    pub fn set_uid(&mut self, key: &str, uid: &str) {
        let tag = ScopeHash::uid(uid);
        let Some(old_tag) = self.change(key, |object| object.uid.replace(tag)) else {
            return;
        };
        if old_tag == Some(tag) {
            return;
        }
        let Some(key) = self.shared_key(key) else {
            return;
        };
        if let Some(old_tag) = old_tag {
            self.index.remove(&(old_tag, key.clone()));
        }
        self.index.insert((tag, key));
    }

    /// The key as it is stored, so that all rows of an object share one allocation.
    fn shared_key(&self, key: &str) -> Option<ObjectKey> {
        let (_, key) = self.index.get(&(ScopeHash::of(EVERY_OBJECT), key.into()))?;
        Some(key.clone())
    }

    /// The objects outside `group` that have a uid, or a namespace and name. The group's own are not
    /// even visited, since an aggregated API may give all its objects one uid.
    pub fn with_tag_outside(
        &self,
        tag: ScopeHash,
        group: &str,
    ) -> impl Iterator<Item = &ObjectKey> {
        let row = |key: &str| (tag, ObjectKey::from(key));
        // A key begins with its group and a slash, and `0` is the character after the slash.
        let before = self.index.range(row("")..row(&format!("{group}/")));
        let after = self.index.range(row(&format!("{group}0"))..);
        let rows = before.chain(after.take_while(move |(own, _)| *own == tag));
        rows.map(|(_, key)| key)
    }

    /// The objects of a resource in a namespace, or in all if that is empty.
    pub fn within(
        &self,
        resource: Resource<'_>,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.with_tag(EVERY_OBJECT, resource, namespace)
    }

    /// Those among them that may have one of these `key=value` labels.
    pub fn with_any_label(
        &self,
        pairs: &[String],
        resource: Resource<'_>,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        let tags = pairs.iter().map(String::as_str).chain([UNKNOWN_LABELS]);
        let ranges: Vec<_> = tags
            .map(|tag| self.with_tag(tag, resource, namespace))
            .collect();
        ranges.into_iter().flatten()
    }

    /// The objects that a watch delivers.
    pub fn covered_by<'a>(&'a self, coverage: &'a Coverage) -> impl Iterator<Item = &'a ObjectKey> {
        let scope = &coverage.scope;
        let namespace = scope.namespace.as_deref().unwrap_or_default();
        self.within(coverage.resource.resource(), namespace)
            .filter(|key| scope.covers(key.namespace(), key.name()))
    }

    /// Stops tracking an object.
    pub fn remove(&mut self, key: &ObjectKey) {
        if let Some(object) = self.entries.remove(key) {
            self.remove_from_index(vec![(key.clone(), object)]);
        }
    }

    /// Stops tracking all objects of a resource.
    pub fn remove_resource(&mut self, resource: Resource<'_>) {
        let keys: Vec<_> = self.within(resource, "").cloned().collect();
        for key in &keys {
            self.remove(key);
        }
    }

    pub(super) fn remove_resources(&mut self, resources: &ResourceSet) {
        if let ResourceSet::One(resource) = resources {
            return self.remove_resource(resource.resource());
        }
        let keys = self.entries.iter().map(|(key, _)| key);
        let keys: Vec<_> = keys
            .filter(|key| resources.contains(key.resource()))
            .cloned()
            .collect();
        for key in &keys {
            self.remove(key);
        }
    }

    /// `is_disused` is given the time of an object's last request.
    pub(super) fn trim(&mut self, budget: usize, is_disused: impl Fn(Instant) -> bool) {
        let dropped = self
            .entries
            .trim(budget, |object| is_disused(object.last_request));
        self.remove_from_index(dropped);
    }

    fn with_tag(
        &self,
        tag: &str,
        resource: Resource<'_>,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        let tag = ScopeHash::of(tag);
        let prefix = ObjectKey::prefix(resource, namespace);
        let rows = self.index.range((tag, prefix.clone())..);
        rows.take_while(move |(own, key)| *own == tag && key.as_str().starts_with(prefix.as_str()))
            .map(|(_, key)| key)
    }

    fn remove_from_index(&mut self, dropped: Dropped<ObjectKey, TrackedObject>) {
        for (key, object) in dropped {
            for row in rows(&key, object.labels()) {
                self.index.remove(&row);
            }
            if let Some(uid) = object.uid {
                self.index.remove(&(uid, key.clone()));
            }
            let resource = ScopeHash::of(key.resource());
            match self.count_by_resource.get_mut(&resource) {
                Some(count) if *count > 1 => *count -= 1,
                _ => {
                    self.count_by_resource.remove(&resource);
                }
            }
        }
    }
}

/// All of an object's rows but that of its uid.
fn rows(key: &ObjectKey, labels: Option<&Labels>) -> impl Iterator<Item = Row> {
    let tags = [ScopeHash::of(EVERY_OBJECT), ScopeHash::same_name_as(key)];
    label_rows(key, labels).chain(tags.map(|tag| (tag, key.clone())))
}

fn label_rows(key: &ObjectKey, labels: Option<&Labels>) -> impl Iterator<Item = Row> {
    let unknown = labels.is_none().then_some(UNKNOWN_LABELS);
    let tags = labels.into_iter().flat_map(Labels::pairs).chain(unknown);
    tags.map(|tag| (ScopeHash::of(tag), key.clone()))
}

fn index_bytes(key: &ObjectKey, labels: Option<&Labels>) -> usize {
    // One for every object, one for its name and one for its uid.
    let rows = 3 + labels.map_or(1, |labels| labels.pairs().count());
    ALLOCATION + key.as_str().len() + labels.map_or(0, Labels::bytes) + ROW_BYTES * rows
}
