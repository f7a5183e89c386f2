//! What a relayed list has shown, and which objects it should have.

use std::{collections::VecDeque, time::Instant};

use foldhash::HashSet;

use super::objects::Entry;
use crate::{
    api::{ResourceVersion, id::Id, selector::Selector},
    engine::key::{ObjectKey, ResourceKey},
};

/// A list that is passing through, or has passed.
pub struct Listing {
    pub resource: ResourceKey,
    pub namespace: String,
    pub name: String,
    pub selector: Selector,
    /// The entries that it has shown.
    pub shown: HashSet<u64>,
    /// All objects that it has shown, if its resource is followed and they are few enough.
    pub names: Option<HashSet<Id>>,
    /// A hash of their names, however many, if its resource is followed.
    pub roster: Option<Id>,
    /// Later entries are proven by replies that are newer than the list.
    pub last_entry: u64,
    /// `shown` lacks nothing that the list held, so a miss says something about the selector.
    pub is_whole: bool,
    pub version: Option<ResourceVersion>,
    /// When it was sent, if it is a consistent read.
    pub consistent_at: Option<Instant>,
}

#[derive(Default)]
pub struct Lists {
    /// Those between two pages, by the token of the next.
    pub unfinished: VecDeque<(blake3::Hash, Listing)>,
    /// Those that leave out too many objects to visit, with rising numbers. Each object is checked
    /// against them before it is next used.
    pub deferred: VecDeque<(u64, Listing)>,
    pub count: u64,
}

impl Lists {
    pub fn bytes(&self) -> usize {
        let kept = self.unfinished.iter().map(|(_, list)| list);
        let kept = kept.chain(self.deferred.iter().map(|(_, list)| list));
        let names = |list: &Listing| list.names.as_ref().map_or(0, HashSet::capacity);
        kept.map(|list| list.shown.capacity() * size_of::<u64>() + names(list) * size_of::<Id>())
            .sum()
    }
}

impl Listing {
    fn lacks(&self, key: &ObjectKey, entry: &Entry) -> bool {
        let (namespace, name, newest) = (key.namespace(), key.name(), entry.known.newest());
        key.resource() == self.resource.resource()
            && (self.namespace.is_empty() || self.namespace == namespace)
            && (self.name.is_empty() || self.name == name)
            && entry.id <= self.last_entry
            && self.version.is_none_or(|listed| newest <= Some(listed))
            && !self.shown.contains(&entry.id)
            && !entry.misses.expects(self.selector.id, newest)
            && self.selector.may_select(namespace, name, entry.labels())
    }

    pub fn check(&self, key: &ObjectKey, entry: &mut Entry) {
        if self.lacks(key, entry) {
            entry.known.heard(false);
            if self.is_whole && self.version.is_some() && entry.known.newest().is_some() {
                entry.misses.note(self.selector.id, entry.known.newest());
            }
        }
    }

    /// Whether it says of every object what `earlier` does, or shows it at a later version.
    pub fn outdates(&self, earlier: &Self) -> bool {
        (
            &self.resource,
            &self.namespace,
            &self.name,
            self.selector.id,
        ) == (
            &earlier.resource,
            &earlier.namespace,
            &earlier.name,
            earlier.selector.id,
        ) && self.last_entry >= earlier.last_entry
            && earlier
                .version
                .is_some_and(|version| self.version >= Some(version))
    }
}
