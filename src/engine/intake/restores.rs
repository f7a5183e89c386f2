//! Gathering what `rules/restore.rs` compares a version with, and acting on its outcome.

use std::time::Instant;

use http::StatusCode;

use crate::{
    api::{ResourceVersion, object::Object, resource::Resource},
    engine::{
        rules::{
            evidence::Evidence,
            request::{Access, Subject},
            restore::{self, History, KnownBefore},
        },
        store::{ResetCause, Store},
        types::{ObjectKey, ResourceKey, ResourceSet},
    },
};

/// The resource's etcd has been restored, so all that is known of it starts afresh.
pub fn restored(store: &mut Store, resource: Resource<'_>, now: Instant) {
    let resources = ResourceSet::One(ResourceKey::new(resource));
    store.reset(resources, ResetCause::Restored, now);
}

/// For the reply to a request on one object, which was `sent` then.
pub fn check_reply(
    store: &mut Store,
    subject: &Subject,
    evidence: &Evidence<'_>,
    code: StatusCode,
    sent: Instant,
    now: Instant,
) {
    let Evidence::Object(_, revision) = evidence else {
        return;
    };
    if !subject.is_consistent {
        return;
    }
    let resource = subject.key.resource();
    let mut known = KnownBefore {
        object: None,
        watch: None,
    };
    if let Some(tracked) = store.objects.get(subject.key.as_str()) {
        known.object = tracked.newest_before(sent);
        let is_new_version = Some(revision.version) > tracked.state.newest();
        if is_new_version
            && tracked.state.is_followed()
            && let Some(watch) = store.watch_of(tracked)
        {
            known.watch = watch.sync.progress_before(sent);
        }
    }
    if code == StatusCode::CREATED && subject.access == Access::Write {
        known.watch = store.watches.progress_before(resource, sent);
    }
    if restore::in_reply(revision.version, &known) == History::Restored {
        restored(store, resource, now);
    }
}

/// For an item of a consistent list.
pub fn check_item(
    store: &mut Store,
    resource: Resource<'_>,
    item: &Object<'_>,
    sent: Instant,
    now: Instant,
) {
    let key = ObjectKey::write_to(&mut store.key_buffer, resource, &item.namespace, &item.name);
    // Most items are not tracked, and their versions need not be read.
    if let Some(tracked) = store.objects.get(key)
        && let Ok(revision) = item.revision()
        && restore::compare(revision.version, tracked.newest_before(sent)) == History::Restored
    {
        restored(store, resource, now);
    }
}

/// For the version of a consistent list as a whole, or one that a write is known to have made.
pub fn check_new_version(
    store: &mut Store,
    resource: Resource<'_>,
    version: ResourceVersion,
    sent: Instant,
    now: Instant,
) {
    let known = store.watches.progress_before(resource, sent);
    if restore::compare(version, known) == History::Restored {
        restored(store, resource, now);
    }
}
