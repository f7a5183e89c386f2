//! Taking in the objects that watches and lists show.

use super::{
    Ledger, ResourceKey, WatchId,
    entry::{Entry, Source},
    key::Key,
};
use crate::api::{event::EventKind, object::Object};

impl Ledger {
    /// Traffic on a resource that is not tracked need not be read.
    pub fn tracks(&self, resource: &ResourceKey) -> bool {
        self.objects.tracks(resource.as_str())
    }

    /// Something about the resource has passed through that could not be read.
    pub fn forget(&mut self, resource: &ResourceKey) {
        self.objects.remove_resource(resource.as_str());
    }

    /// An event from the proxy's own `watch`, or one that is about to be relayed.
    pub fn saw_event(
        &mut self,
        resource: &ResourceKey,
        kind: EventKind,
        object: &Object<'_>,
        watch: Option<WatchId>,
    ) {
        self.observe(resource.as_str(), object, watch, kind == EventKind::Deleted);
    }

    /// Returns the id of the object's entry, if it has one.
    pub(super) fn observe(
        &mut self,
        resource: &str,
        object: &Object<'_>,
        watch: Option<WatchId>,
        is_deletion: bool,
    ) -> Option<u64> {
        let mut buffer = std::mem::take(&mut self.key_buffer);
        let key = Key::spell(&mut buffer, resource, &object.namespace, &object.name);
        let id = self.update(key, |entry| {
            let source = if watch == Some(entry.watch) {
                Source::OwnWatch
            } else {
                Source::Elsewhere
            };
            match object.revision() {
                Ok(revision) if is_deletion => entry.saw_deleted(revision.version, source),
                Ok(revision) => entry.saw(revision, Some(object), source),
                Err(_) => entry.doubt(),
            }
            entry.id
        });
        self.key_buffer = buffer;
        id.inspect(|_| self.evict())
    }

    /// Changes an entry, and collects the mismatch that the change may have brought to light.
    pub(super) fn update<T>(
        &mut self,
        key: &str,
        change: impl FnOnce(&mut Entry) -> T,
    ) -> Option<T> {
        let (result, found_mismatch) = self.objects.update(key, |entry| {
            (change(entry), std::mem::take(&mut entry.found_mismatch))
        })?;
        if found_mismatch {
            self.mismatches.push(ResourceKey::new(Key::parts_of(key).0));
        }
        Some(result)
    }
}
