//! The lists that are passing through, and those that objects have yet to be checked against.

use std::{collections::VecDeque, time::Instant};

use foldhash::HashSet;

use super::objects::TrackedObject;
use crate::{
    api::id::Id,
    engine::{
        rules::{
            object::Exists,
            relayed_list::{ListExtent, Tracked},
        },
        types::{ObjectKey, ResourceKey},
    },
};

/// Of each of the two sorts.
const MAX_LISTS: usize = 32;

/// A list that is passing through, or has passed.
pub struct RelayedList {
    pub extent: ListExtent,
    /// The hashes of all its items' keys, if its resource is observed and they are few enough.
    pub names: Option<HashSet<Id>>,
    /// One hash of those keys, however many, if its resource is observed.
    pub names_digest: Option<Id>,
    /// All its pages were seen, so an object that it lacks says something about its selector.
    pub is_whole: bool,
    /// When it was sent, if it is a consistent read.
    pub consistent_at: Option<Instant>,
}

impl RelayedList {
    /// Takes away the object's proofs if the list should hold it, and does not.
    pub fn check(&self, key: &ObjectKey, object: &mut TrackedObject) {
        let newest = object.state.newest();
        let tracked = Tracked {
            key,
            serial: object.serial,
            newest,
            labels: object.labels(),
            excluded_by: &object.excluded_by,
        };
        if !self.extent.lacks(&tracked) {
            return;
        }
        object.state.saw_without_version(Exists::No);
        if self.is_whole && self.extent.version.is_some() && newest.is_some() {
            object.excluded_by.suspect(self.extent.selector.id, newest);
        }
    }

    fn bytes(&self) -> usize {
        let names = self.names.as_ref().map_or(0, HashSet::capacity);
        self.extent.shown.capacity() * size_of::<u64>() + names * size_of::<Id>()
    }
}

/// The lists that are not done with.
#[derive(Default)]
pub struct RelayedLists {
    /// Those between two pages, by the hash of the next page's token.
    unfinished: VecDeque<(blake3::Hash, RelayedList)>,
    /// Those that leave out too many objects to visit at once, with rising numbers. Each object is
    /// checked against them before it is next used.
    deferred: VecDeque<(u64, RelayedList)>,
    last_number: u64,
}

impl RelayedLists {
    /// Keeps a list until its next page is asked for.
    pub fn await_page(&mut self, token: &str, list: RelayedList) {
        self.unfinished.truncate(MAX_LISTS - 1);
        self.unfinished
            .push_front((blake3::hash(token.as_bytes()), list));
    }

    /// The list that this token continues.
    pub fn resume(&mut self, token: &str, resource: &ResourceKey) -> Option<RelayedList> {
        let token = blake3::hash(token.as_bytes());
        let at = self
            .unfinished
            .iter()
            .position(|(next, list)| *next == token && list.extent.resource == *resource)?;
        let (_, list) = self.unfinished.remove(at)?;
        Some(list)
    }

    /// Defers a list. Returns an older one that has no room any more, and must be checked now.
    #[must_use]
    pub fn defer(&mut self, list: RelayedList) -> Option<RelayedList> {
        self.last_number += 1;
        self.deferred
            .retain(|(_, earlier)| !list.extent.supersedes(&earlier.extent));
        self.deferred.push_back((self.last_number, list));
        if self.deferred.len() <= MAX_LISTS {
            return None;
        }
        let (_, oldest) = self.deferred.pop_front()?;
        Some(oldest)
    }

    /// Whether any list is deferred.
    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Checks an object against the deferred lists that it has not met yet.
    pub fn check_deferred(&self, key: &ObjectKey, object: &mut TrackedObject) {
        for (number, list) in &self.deferred {
            if *number > object.last_deferred_list {
                list.check(key, object);
            }
        }
        object.last_deferred_list = self.last_number;
    }

    pub(super) fn bytes(&self) -> usize {
        let unfinished = self.unfinished.iter().map(|(_, list)| list.bytes());
        let deferred = self.deferred.iter().map(|(_, list)| list.bytes());
        unfinished.chain(deferred).sum()
    }
}
