//! Applying what becomes of an own watch to the store, and to the objects that rest on the watch.

use std::time::Instant;

use crate::{
    api::{
        ResourceVersion, Unreadable,
        event::{Event, EventKind},
    },
    engine::{
        intake::{self, objects::Seen},
        rules::sync::HandOver,
        store::{OwnWatch, Store},
        types::{ObjectKey, ResourceKey, ScopeHash, WatchId},
    },
};

/// Where a watch's first version came from.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// A list that was sent at this time.
    Listed(Instant),
    /// The watch that it renews.
    Renewing(WatchId),
    /// A list too, but there are proofs to carry over from the watch's last request.
    Resumed,
}

/// The apiserver has accepted the watch.
pub fn opened(store: &mut Store, id: WatchId, mut watch: OwnWatch, start: Start, now: Instant) {
    let old = store.watches.get(id);
    let keeps_objects = matches!(start, Start::Resumed)
        && old.is_some_and(|old| old.coverage.form == watch.coverage.form);
    if !keeps_objects {
        store.remove_watch(id);
    }
    match start {
        Start::Listed(sent) => watch.update_sync(|sync| sync.starts_from_list(sent, now)),
        Start::Renewing(old) => {
            if let Some(old) = store.watches.get(old) {
                watch.update_sync(|sync| sync.renews(&old.sync, now));
            }
        }
        Start::Resumed => {
            let objects = store.objects_resting_on(id);
            lose_track(store, &objects);
        }
    }
    store.watches.insert(id, watch);
}

/// The watch has delivered an event or a bookmark.
pub fn delivered(
    store: &mut Store,
    id: WatchId,
    resource: &ResourceKey,
    event: &Event<'_>,
    now: Instant,
) -> Result<(), Unreadable> {
    let version = event.version()?;
    let has_selector =
        (store.watches.get(id)).is_some_and(|watch| watch.coverage.scope.fields.is_some());
    let seen = Seen {
        is_deleted: event.kind == EventKind::Deleted,
        // What only leaves a selector is shown as deleted, so such a watch counts as a relayed one.
        own_watch: (!has_selector).then_some(id),
    };
    for object in event.shown()?.objects() {
        intake::objects::object(store, resource.resource(), object, seen, now);
    }
    if let Some(watch) = store.watches.get_mut(id) {
        let is_bookmark = event.kind == EventKind::Bookmark;
        watch.gain -= i64::from(!is_bookmark);
        watch.update_sync(|sync| sync.delivered(version, is_bookmark, now));
    }
    Ok(())
}

/// The apiserver has ended the watch early. Returns how far it had come, if it may resume.
pub fn closed(store: &mut Store, id: WatchId, now: Instant) -> Option<ResourceVersion> {
    let watch = store.watches.get_mut(id)?;
    let resource = watch.coverage.resource.resource();
    // Behind a gateway, this is the only sign that the apiserver was replaced, perhaps by one with
    // a new key.
    store.invalidations.invalidate(ScopeHash::of(resource), now);
    watch.sync.closed(resource)
}

/// The watch has broken off. Perhaps the apiserver has restarted, on an older etcd.
pub fn lost(store: &mut Store, id: WatchId, now: Instant) {
    store.begin_history(now);
    store.remove_watch(id);
}

/// A health check that was `sent` on the watch's connection has ended.
pub fn health_check_ended(
    store: &mut Store,
    id: WatchId,
    has_passed: bool,
    sent: Instant,
    now: Instant,
) {
    if let Some(watch) = store.watches.get_mut(id) {
        watch.wants_health_check = false;
        watch.update_sync(|sync| sync.health_check_ended(has_passed, sent, now));
    }
    // An apiserver that has lost etcd serves stale watches, so what rested on this one is dropped.
    if !has_passed {
        for key in store.objects_resting_on(id) {
            store.objects.remove(&key);
        }
    }
}

/// Moves the objects of `old` to `new` and drops `old`, if that is safe by now. Returns whether it was.
pub fn hand_over(store: &mut Store, old: WatchId, new: WatchId, now: Instant) -> bool {
    let (Some(old_watch), Some(new_watch)) = (store.watches.get(old), store.watches.get(new))
    else {
        return false;
    };
    let last_needed = old_watch.last_needed;
    let outcome = if !new_watch.coverage.includes(&old_watch.coverage) {
        HandOver::NotYet
    } else if store.has_objects_resting_on(old) {
        old_watch.sync.hand_over_to(&new_watch.sync, now)
    } else if new_watch.sync.caught_up().is_ok() {
        // There is nothing to carry over.
        HandOver::Safe
    } else {
        HandOver::NotYet
    };
    if let Some(watch) = store.watches.get_mut(new) {
        watch.last_needed = watch.last_needed.max(last_needed);
    }
    match outcome {
        HandOver::NotYet => false,
        HandOver::NeedsRelist { of_old, of_new } => {
            for (id, needs_relist) in [(old, of_old), (new, of_new)] {
                if let Some(watch) = store.watches.get_mut(id) {
                    watch.wants_relist |= needs_relist;
                }
            }
            false
        }
        HandOver::Safe => {
            let objects = store.objects_resting_on(old);
            for key in &objects {
                store
                    .objects
                    .change(key.as_str(), |tracked| tracked.watch = Some(new));
            }
            lose_track(store, &objects);
            store.watches.remove(old);
            true
        }
    }
}

/// A version of each of these objects may have been skipped.
pub fn lose_track(store: &mut Store, objects: &[ObjectKey]) {
    for key in objects {
        store
            .objects
            .change(key.as_str(), |tracked| tracked.state.lose_track());
    }
}
