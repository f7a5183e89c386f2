//! Noticing that a list lacks an object that it should hold.

use std::{collections::VecDeque, time::Instant};

use foldhash::HashSet;

use super::{store::Entry, upkeep::Ledger};
use crate::{
    api::{
        ResourceVersion,
        list::ListEnd,
        object::Object,
        route::{Route, Verb},
        selector::Selector,
    },
    engine::key::{ObjectKey, ResourceKey},
};

const MAX_LISTS: usize = 32;
/// A list may cost a visit to this many objects that it does not show.
const SPARE_VISITS: usize = 256;

/// A list that is passing through, or has passed.
pub struct Listing {
    resource: ResourceKey,
    namespace: String,
    name: String,
    selector: Selector,
    /// The entries that it has shown.
    shown: HashSet<u64>,
    /// Later entries are proven by replies that are newer than the list.
    last_entry: u64,
    /// `shown` lacks nothing that the list held, so a miss says something about the selector.
    is_whole: bool,
    version: Option<ResourceVersion>,
}

#[derive(Default)]
pub struct Lists {
    /// Those between two pages, by the token of the next.
    unfinished: VecDeque<(blake3::Hash, Listing)>,
    /// Those that leave out too many objects to visit, with rising numbers. Each object is checked
    /// against them before it is next used.
    deferred: VecDeque<(u64, Listing)>,
    count: u64,
}

impl Lists {
    pub fn bytes(&self) -> usize {
        let kept = self.unfinished.iter().map(|(_, list)| list);
        let kept = kept.chain(self.deferred.iter().map(|(_, list)| list));
        kept.map(|list| list.shown.capacity() * size_of::<u64>())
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

    fn check(&self, key: &ObjectKey, entry: &mut Entry) {
        if self.lacks(key, entry) {
            entry.known.heard(false);
            if self.is_whole && self.version.is_some() && entry.known.newest().is_some() {
                entry.misses.note(self.selector.id, entry.known.newest());
            }
        }
    }

    /// Whether it says of every object what `earlier` does, or shows it at a later version.
    fn outdates(&self, earlier: &Self) -> bool {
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

impl Ledger {
    /// Call when the reply's headers have arrived, for a list or a watch that begins with one.
    pub fn begin_list(&mut self, route: &Route<'_>) -> Listing {
        let is_list = route.verb == Verb::List;
        let token = route
            .query
            .get("continue")
            .filter(|token| !token.is_empty());
        let resource = ResourceKey::new(route.resource);
        let earlier_pages = token.as_ref().and_then(|token| {
            let (token, unfinished) = (blake3::hash(token.as_bytes()), &mut self.lists.unfinished);
            let at = unfinished
                .iter()
                .position(|(next, list)| *next == token && list.resource == resource);
            unfinished.remove(at?)
        });
        // Without the earlier pages their objects count as missing, which only costs forwards.
        earlier_pages
            .map(|(_, list)| list)
            .unwrap_or_else(|| Listing {
                resource,
                namespace: route.namespace.to_owned(),
                name: route.name.to_owned(),
                selector: Selector::of(route.query),
                shown: HashSet::default(),
                // A watch may send its headers before it takes its snapshot.
                last_entry: if is_list {
                    self.objects.last_id()
                } else {
                    u64::MAX
                },
                is_whole: is_list && token.is_none(),
                version: None,
            })
    }

    pub fn saw_item(&mut self, list: &mut Listing, object: &Object<'_>, now: Instant) {
        list.shown
            .extend(self.saw(list.resource.resource(), object, false, None, now));
    }

    pub fn end_list(&mut self, mut list: Listing, end: &ListEnd) {
        (list.version, list.last_entry) =
            (end.version, list.last_entry.min(self.objects.last_id()));
        if !end.next_page.is_empty() {
            let next = blake3::hash(end.next_page.as_bytes());
            self.lists.unfinished.truncate(MAX_LISTS - 1);
            self.lists.unfinished.push_front((next, list));
        } else if !self.check_list(&list, list.shown.len() + SPARE_VISITS) {
            self.lists.count += 1;
            self.lists
                .deferred
                .retain(|(_, earlier)| !list.outdates(earlier));
            self.lists.deferred.push_back((self.lists.count, list));
            if self.lists.deferred.len() > MAX_LISTS {
                let oldest = self.lists.deferred.pop_front();
                oldest.map(|(_, list)| self.check_list(&list, self.objects.cache().len()));
            }
        }
        self.keep_within_budget();
    }

    /// Checks each object that the list could hold, unless there are more than `most`.
    fn check_list(&mut self, list: &Listing, most: usize) -> bool {
        let (resource, objects) = (list.resource.resource(), &self.objects);
        let few = |keys: &mut dyn Iterator<Item = &ObjectKey>| {
            Some(keys.take(most + 1).cloned().collect::<Vec<_>>()).filter(|keys| keys.len() <= most)
        };
        let by_label =
            |pairs: Vec<String>| few(&mut objects.labelled(&pairs, resource, &list.namespace));
        let by_name = list
            .selector
            .required_name()
            .filter(|_| !list.namespace.is_empty());
        let keys = (by_name.map(|name| vec![ObjectKey::new(resource, &list.namespace, name)]))
            .or_else(|| list.selector.required_pairs().find_map(by_label))
            .or_else(|| few(&mut objects.within(resource, &list.namespace)));
        for key in keys.iter().flatten() {
            self.objects
                .change(key.as_str(), |entry| list.check(key, entry));
        }
        keys.is_some()
    }

    pub(super) fn check_deferred_lists(&mut self, key: &ObjectKey) {
        let Lists {
            deferred, count, ..
        } = &self.lists;
        if !deferred.is_empty() {
            self.objects.change(key.as_str(), |entry| {
                let checked = std::mem::replace(&mut entry.last_list, *count);
                let unchecked = deferred.iter().filter(|(number, _)| *number > checked);
                unchecked.for_each(|(_, list)| list.check(key, entry));
            });
        }
    }
}
