//! Carrying one object, or one reply's evidence, to the state that is kept of it.

use std::time::Instant;

use super::{definitions, signs};
use crate::{
    api::{
        ResourceVersion,
        object::{Object, Revision},
        resource::Resource,
    },
    engine::{
        rules::{
            evidence::Evidence,
            object::Exists,
            request::{Access, Subject},
            view::Source,
        },
        store::Store,
        types::{ObjectKey, WatchId},
    },
};

/// How an object was seen.
#[derive(Clone, Copy)]
pub struct Seen {
    /// It came in a DELETED event.
    pub is_deleted: bool,
    /// The own watch that delivered it, if one did.
    pub own_watch: Option<WatchId>,
}

impl Seen {
    /// As an item of a list or a table.
    pub const LISTED: Self = Self {
        is_deleted: false,
        own_watch: None,
    };
}

/// Takes in an object from a list or a watch. Returns its serial number, if it is tracked.
pub fn object(
    store: &mut Store,
    resource: Resource<'_>,
    object: &Object<'_>,
    seen: Seen,
    now: Instant,
) -> Option<u64> {
    if resource == Resource::CRDS {
        definitions::stored(store, object, seen.is_deleted, now);
    }
    signs::object(store, resource, object, seen.is_deleted, now);
    // What has left another watch's selector is shown as deleted, with the labels that it had before.
    let has_stored_labels = !seen.is_deleted || seen.own_watch.is_some();
    store
        .observations
        .object(resource, object, has_stored_labels);

    let mut buffer = std::mem::take(&mut store.key_buffer);
    let key = ObjectKey::write_to(&mut buffer, resource, &object.namespace, &object.name);
    let serial = update_tracked(store, key, object, seen, now);
    store.key_buffer = buffer;
    serial
}

fn update_tracked(
    store: &mut Store,
    key: &str,
    object: &Object<'_>,
    seen: Seen,
    now: Instant,
) -> Option<u64> {
    let tracked = store.objects.get(key)?;
    let serial = tracked.serial;
    // Two own watches may overlap, and run out of step. Only the one that the object rests on counts.
    let source = if seen.own_watch.is_some() && seen.own_watch == tracked.watch {
        Source::OwnWatch
    } else {
        Source::Elsewhere
    };
    match object.revision() {
        Ok(revision) if seen.is_deleted => saw_deleted(store, key, revision.version, source, now),
        Ok(revision) => saw_version(store, key, revision, Some(object), source, now),
        Err(_) => store.objects.doubt(key),
    }
    Some(serial)
}

/// Takes in what the reply to a request on one object says.
pub fn evidence(
    store: &mut Store,
    subject: &Subject,
    evidence: &Evidence<'_>,
    source: Source,
    now: Instant,
) {
    let key = subject.key.as_str();
    let resource = subject.key.resource();
    match evidence {
        Evidence::Nothing => {}
        // Of a dry run's object, only the version is real.
        Evidence::Object(_, revision) if subject.access == Access::DryRun => {
            saw_version(store, key, *revision, None, source, now);
        }
        Evidence::Object(stored, revision) => {
            saw_version(store, key, *revision, Some(stored), source, now);
            // The write that removes the last finalizer returns the old version, and the object is gone.
            if revision.deleting && subject.access == Access::Write {
                store.objects.doubt(key);
            }
        }
        Evidence::OtherObjects(shown) => {
            if subject.access == Access::Write {
                store.objects.doubt(key);
            }
            for other in shown.objects() {
                object(store, resource, other, Seen::LISTED, now);
            }
        }
        Evidence::Absent { .. } => saw_without_version(store, key, Exists::No),
        Evidence::Exists => saw_without_version(store, key, Exists::Yes),
        Evidence::MayHaveChanged => store.objects.doubt(key),
        Evidence::Deleted(objects) => {
            for deleted in objects {
                store.objects.doubt(deleted.key.as_str());
            }
        }
        Evidence::AnyMayHaveChanged => store.objects.remove_resource(resource),
    }
}

fn saw_without_version(store: &mut Store, key: &str, exists: Exists) {
    store
        .objects
        .change(key, |tracked| tracked.state.saw_without_version(exists));
}

fn saw_version(
    store: &mut Store,
    key: &str,
    revision: Revision,
    object: Option<&Object<'_>>,
    source: Source,
    now: Instant,
) {
    let version = Some(revision.version);
    let needs_indexing = store.objects.change(key, |tracked| {
        let previous = tracked.state.newest();
        let is_newer = version > previous;
        let difference = tracked.state.saw(revision, object, source);
        if is_newer {
            tracked.newest_since = now;
        }
        if source == Source::Forward {
            tracked.excluded_by.confirm(version);
        }
        let diagnosis = &mut tracked.diagnosis;
        diagnosis.saw(revision.version, object, is_newer, difference, source);
        store.observer.review(key, diagnosis, &tracked.state);
        is_newer || version == previous && !tracked.is_fully_indexed()
    });
    if needs_indexing == Some(true) {
        store
            .objects
            .set_labels(key, object.and_then(Object::labels));
        if let Some(uid) = object.and_then(Object::uid) {
            store.objects.set_uid(key, &uid);
        }
    }
}

fn saw_deleted(
    store: &mut Store,
    key: &str,
    version: ResourceVersion,
    source: Source,
    now: Instant,
) {
    let is_newer = store.objects.change(key, |tracked| {
        let is_newer = Some(version) > tracked.state.newest();
        tracked.state.saw_deleted(version, source);
        if is_newer {
            tracked.newest_since = now;
        }
        is_newer
    });
    if is_newer == Some(true) {
        store.objects.set_labels(key, None);
    }
}
