//! Noticing that a list lacks an object that it should hold.

use std::time::Instant;

use foldhash::HashSet;

use super::{
    store::{Listing, Lists},
    upkeep::Ledger,
};
use crate::{
    api::{
        id::Id,
        list::ListEnd,
        object::Object,
        route::{Route, Verb},
        selector::Selector,
    },
    engine::key::{ObjectKey, ResourceKey},
};

/// A longer list counts as lacking anything.
const MAX_NAMES: usize = 2048;
const MAX_LISTS: usize = 32;
/// A list may cost a visit to this many objects that it does not show.
const SPARE_VISITS: usize = 256;

impl Ledger {
    /// Call when the reply's headers have arrived, for a list or a watch that begins with one.
    pub fn begin_list(&mut self, route: &Route<'_>, sent: Instant) -> Listing {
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
        let is_followed = self.sightings.follows(route.resource);
        // Without the earlier pages their objects count as missing, which only costs forwards.
        earlier_pages
            .map(|(_, list)| list)
            .unwrap_or_else(|| Listing {
                resource,
                namespace: route.namespace.to_owned(),
                name: route.name.to_owned(),
                selector: Selector::of(route.query),
                shown: HashSet::default(),
                names: is_followed.then(HashSet::default),
                roster: is_followed.then(|| Id::of(())),
                // A watch may send its headers before it takes its snapshot.
                last_entry: if is_list {
                    self.objects.last_id()
                } else {
                    u64::MAX
                },
                is_whole: is_list && token.is_none(),
                version: None,
                // A later page is as old as the first.
                consistent_at: (token.is_none() && route.query.is_consistent()).then_some(sent),
            })
    }

    pub fn saw_item(&mut self, list: &mut Listing, object: &Object<'_>, now: Instant) {
        if let Some(sent) = list.consistent_at
            && self.is_older_item(list.resource.resource(), object, sent)
        {
            self.restored(list.resource.resource(), now);
        }
        list.names.take_if(|names| names.len() >= MAX_NAMES);
        if let Some(roster) = &mut list.roster {
            let key = ObjectKey::new(list.resource.resource(), &object.namespace, &object.name);
            *roster = Id::of((*roster, &key));
            list.names.as_mut().map(|names| names.insert(Id::of(key)));
        }
        list.shown
            .extend(self.saw(list.resource.resource(), object, false, None, now));
    }

    pub fn end_list(&mut self, mut list: Listing, end: &ListEnd, now: Instant) {
        if let (Some(sent), Some(version)) = (list.consistent_at, end.version)
            && self.is_older_revision(list.resource.resource(), version, sent)
        {
            self.restored(list.resource.resource(), now);
        }
        (list.version, list.last_entry) =
            (end.version, list.last_entry.min(self.objects.last_id()));
        if end.next_page.is_empty() {
            self.sightings.listed(&mut list);
        }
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
        self.trim(now);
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
