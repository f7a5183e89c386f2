//! Applying a relist to the tracked objects and to its watch, as `rules/relist.rs` says.

use std::time::Instant;

use foldhash::HashSet;

use super::events;
use crate::{
    api::{ResourceVersion, object::Object},
    engine::{
        intake::{self, objects::Seen},
        rules::{
            relist::{self, AfterRelist, Facts},
            restore::{self, History},
        },
        store::Store,
        types::{ObjectKey, ResourceKey, WatchId},
    },
};

/// A relist that is under way.
pub struct Relist {
    /// How many objects in its scope were tracked when it began.
    pub tracked: usize,
    watch: WatchId,
    resource: ResourceKey,
    sent: Instant,
    /// How far the watch had come by then.
    progress: ResourceVersion,
    /// The watch had caught up, so it is to deliver every change that the relist finds.
    was_caught_up: bool,
    highest: Option<ResourceVersion>,
    /// The serial numbers of the objects that it has shown at the version that is known.
    confirmed: HashSet<u64>,
}

impl Relist {
    /// For a relist that is sent now. `None` if the watch is not open.
    pub fn begin(store: &Store, id: WatchId, now: Instant) -> Option<Self> {
        let watch = store.watches.get(id)?;
        Some(Self {
            tracked: store.objects_covered_by(id).count(),
            watch: id,
            resource: watch.coverage.resource.clone(),
            sent: now,
            progress: watch.sync.progress(),
            was_caught_up: watch.sync.caught_up().is_ok(),
            highest: None,
            confirmed: HashSet::default(),
        })
    }

    /// Takes in the next item.
    pub fn item(&mut self, store: &mut Store, item: &Object<'_>, now: Instant) {
        let resource = self.resource.resource();
        let version = item.revision().ok().map(|revision| revision.version);
        self.highest = self.highest.max(version);
        intake::objects::object(store, resource, item, Seen::LISTED, now);
        let key = ObjectKey::new(resource, &item.namespace, &item.name);
        match store.objects.get(key.as_str()) {
            Some(tracked) if relist::confirms(&tracked.state, version) => {
                self.confirmed.insert(tracked.serial);
            }
            _ => store.objects.remove(&key),
        }
    }

    /// Takes in the end of the last page, whose version is `listed`.
    pub fn end(self, store: &mut Store, listed: ResourceVersion, now: Instant) {
        if restore::compare(listed, Some(self.progress)) == History::Restored {
            return intake::restores::restored(store, self.resource.resource(), now);
        }
        // Also those that rest on another watch, since this one may take them over.
        let objects: Vec<_> = store.objects_covered_by(self.watch).cloned().collect();
        let mut goal = self.highest;
        for key in &objects {
            let Some(tracked) = store.objects.get(key.as_str()) else {
                continue;
            };
            let is_to_deliver = self.was_caught_up && tracked.watch == Some(self.watch);
            let facts = Facts {
                is_confirmed: self.confirmed.contains(&tracked.serial),
                listed,
                watch_progress: is_to_deliver.then_some(self.progress),
            };
            match relist::outcome(&tracked.state, &facts) {
                AfterRelist::Keep => {}
                AfterRelist::Forget => store.objects.remove(key),
                AfterRelist::ForgetAndAwaitDeletion => {
                    goal = goal.max(Some(self.progress.next()));
                    store.objects.remove(key);
                }
            }
        }
        events::lose_track(store, &objects);
        if let Some(watch) = store.watches.get_mut(self.watch) {
            watch.update_sync(|sync| sync.relisted(goal, listed, self.sent, now));
        }
    }
}
