//! Taking in a relayed list: each item, and then the tracked objects that it lacks.

use std::time::Instant;

use foldhash::HashSet;

use super::{
    objects::{self, Seen},
    restores,
};
use crate::{
    api::{
        id::Id,
        list::ListEnd,
        object::Object,
        route::{Route, Verb},
        selector::Selector,
    },
    engine::{
        rules::relayed_list::ListExtent,
        store::{RelayedList, Store},
        types::{ObjectKey, ResourceKey},
    },
};

/// For kept lists, a longer one counts as lacking anything.
const MAX_NAMES: usize = 2048;
/// A list may cost a visit to this many objects that it does not show. With more, it is deferred.
const SPARE_VISITS: usize = 256;

/// Call this when the reply's headers have arrived, for a list or a watch that begins with one.
pub fn begin(store: &mut Store, route: &Route<'_>, sent: Instant) -> RelayedList {
    let resource = ResourceKey::new(route.resource);
    let token = route.query.get("continue").unwrap_or_default();
    let is_first_page = token.is_empty();
    if !is_first_page && let Some(earlier_pages) = store.relayed_lists.resume(&token, &resource) {
        return earlier_pages;
    }
    // Without the earlier pages their objects count as missing, which only costs forwards.
    let is_list = route.verb == Verb::List;
    let is_observed = store.observations.observes(route.resource);
    RelayedList {
        extent: ListExtent {
            resource,
            namespace: route.namespace.to_owned(),
            name: route.name.to_owned(),
            selector: Selector::of(route.query),
            shown: HashSet::default(),
            // A watch may send its headers before it takes its snapshot.
            last_serial: if is_list {
                store.objects.last_serial()
            } else {
                u64::MAX
            },
            version: None,
        },
        names: is_observed.then(HashSet::default),
        names_digest: is_observed.then(|| Id::of(())),
        is_whole: is_list && is_first_page,
        // A later page is as old as the first.
        consistent_at: (is_first_page && route.query.is_consistent()).then_some(sent),
    }
}

/// Takes in the list's next item.
pub fn item(store: &mut Store, list: &mut RelayedList, item: &Object<'_>, now: Instant) {
    let resource = list.extent.resource.resource();
    if let Some(sent) = list.consistent_at {
        restores::check_item(store, resource, item, sent, now);
    }
    list.names.take_if(|names| names.len() >= MAX_NAMES);
    if let Some(digest) = &mut list.names_digest {
        let key = ObjectKey::new(resource, &item.namespace, &item.name);
        *digest = Id::of((*digest, &key));
        if let Some(names) = &mut list.names {
            names.insert(Id::of(key));
        }
    }
    if let Some(serial) = objects::object(store, resource, item, Seen::LISTED, now) {
        list.extent.shown.insert(serial);
    }
}

/// Takes in the end of a page.
pub fn end(store: &mut Store, mut list: RelayedList, end: &ListEnd, now: Instant) {
    if let (Some(sent), Some(version)) = (list.consistent_at, end.version) {
        restores::check_new_version(store, list.extent.resource.resource(), version, sent, now);
    }
    list.extent.version = end.version;
    list.extent.last_serial = list.extent.last_serial.min(store.objects.last_serial());
    if end.next_page.is_empty() {
        store.observations.list(&mut list);
        check_or_defer(store, list);
    } else {
        store.relayed_lists.await_page(&end.next_page, list);
    }
    store.trim(now);
}

/// Checks an object against the deferred lists. Call this before its state is relied on.
pub fn check_deferred(store: &mut Store, key: &ObjectKey) {
    let lists = &store.relayed_lists;
    if lists.has_deferred() {
        store
            .objects
            .change(key.as_str(), |tracked| lists.check_deferred(key, tracked));
    }
}

fn check_or_defer(store: &mut Store, list: RelayedList) {
    let most = list.extent.shown.len() + SPARE_VISITS;
    if let Some(keys) = could_hold(store, &list.extent, most) {
        return check(store, &list, &keys);
    }
    if let Some(oldest) = store.relayed_lists.defer(list)
        && let Some(keys) = could_hold(store, &oldest.extent, store.objects.len())
    {
        check(store, &oldest, &keys);
    }
}

fn check(store: &mut Store, list: &RelayedList, keys: &[ObjectKey]) {
    for key in keys {
        store
            .objects
            .change(key.as_str(), |tracked| list.check(key, tracked));
    }
}

/// The tracked objects that the list could hold, by the best index. `None` if there are more than `most`.
fn could_hold(store: &Store, list: &ListExtent, most: usize) -> Option<Vec<ObjectKey>> {
    let resource = list.resource.resource();
    let namespace = &list.namespace;
    if !namespace.is_empty()
        && let Some(name) = list.selector.required_name()
    {
        return Some(vec![ObjectKey::new(resource, namespace, name)]);
    }
    for pairs in list.selector.required_pairs() {
        let labelled = store.objects.with_any_label(&pairs, resource, namespace);
        if let Some(keys) = at_most(most, labelled) {
            return Some(keys);
        }
    }
    at_most(most, store.objects.within(resource, namespace))
}

fn at_most<'a>(most: usize, keys: impl Iterator<Item = &'a ObjectKey>) -> Option<Vec<ObjectKey>> {
    let keys: Vec<_> = keys.take(most + 1).cloned().collect();
    (keys.len() <= most).then_some(keys)
}
