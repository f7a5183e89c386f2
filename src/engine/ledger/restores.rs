//! Noticing that etcd has been restored. Versions go back only then, and the own watches say
//! nothing: they wait for a version that is now in the future.
//!
//! Only a consistent read or a write can show it, and only against what was known before that was
//! sent. Any other reply may just be late.

use std::time::Instant;

use http::StatusCode;

use super::upkeep::{Ledger, Void};
use crate::{
    api::{
        ResourceVersion,
        object::{Object, Revision},
        resource::Resource,
    },
    engine::{
        key::{Kinds, ObjectKey, ResourceKey},
        request::{Access, Evidence, Subject},
    },
};

impl Ledger {
    /// For the reply to a request on one object.
    pub(super) fn shows_restore(
        &self,
        subject: &Subject,
        evidence: &Evidence<'_>,
        code: StatusCode,
        sent: Instant,
    ) -> bool {
        let Evidence::Object(_, Revision { version, .. }) = *evidence else {
            return false;
        };
        if !subject.is_consistent {
            return false;
        }
        let is_new_object = code == StatusCode::CREATED && subject.access == Access::Write;
        self.is_older_object(subject.key.as_str(), version, sent)
            || self.was_never_delivered(subject.key.as_str(), version, sent)
            || is_new_object && self.is_older_revision(subject.key.resource(), version, sent)
    }

    /// For an item of a list that was sent at `sent`.
    pub(super) fn is_older_item(
        &mut self,
        resource: Resource<'_>,
        item: &Object<'_>,
        sent: Instant,
    ) -> bool {
        let mut buffer = std::mem::take(&mut self.key_buffer);
        let key = ObjectKey::spell(&mut buffer, resource, &item.namespace, &item.name);
        // Most items are not tracked, and their versions need not be read.
        let is_older = self.objects.get(key).is_some()
            && (item.revision()).is_ok_and(|it| self.is_older_object(key, it.version, sent));
        self.key_buffer = buffer;
        is_older
    }

    /// For an object that is shown at `version` by a request that was sent at `sent`.
    fn is_older_object(&self, key: &str, version: ResourceVersion, sent: Instant) -> bool {
        let entry = self.objects.get(key);
        entry.is_some_and(|entry| entry.newest_since < sent && Some(version) < entry.known.newest())
    }

    /// The own watch skips no version. So one that it had passed, and that is new all the same, was
    /// written after etcd went back.
    fn was_never_delivered(&self, key: &str, version: ResourceVersion, sent: Instant) -> bool {
        let Some(entry) = self.objects.get(key) else {
            return false;
        };
        let is_new = entry.known.is_followed() && Some(version) > entry.known.newest();
        let watch = self.watches.get(&entry.watch);
        is_new && watch.is_some_and(|watch| watch.had_passed(version, sent))
    }

    /// For a version that was etcd's latest after `sent`: a list's, or a new object's.
    pub(super) fn is_older_revision(
        &self,
        resource: Resource<'_>,
        version: ResourceVersion,
        sent: Instant,
    ) -> bool {
        self.watches.values().any(|watch| {
            watch.coverage.resource.resource() == resource && watch.had_passed(version, sent)
        })
    }

    pub fn restored(&mut self, resource: Resource<'_>, now: Instant) {
        self.void(Kinds::One(ResourceKey::new(resource)), Void::Restored, now);
    }
}
