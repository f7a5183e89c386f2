//! Carrying what replies, lists and watches show to the objects that they are about.

use std::time::Instant;

use super::{continuity::CRD_SETTLING, upkeep::Ledger, view::Source};
use crate::{
    api::{
        object::{Object, Revision},
        resource::Resource,
    },
    engine::{
        coverage::WatchId,
        key::{Kinds, ObjectKey},
        request::{Access, Evidence, Subject},
        verify::Signs,
    },
};

impl Ledger {
    /// Traffic on any other resource need not be read: whatever is tracked later is proven by a
    /// reply that is newer.
    pub fn cares_about(&self, resource: Resource<'_>) -> bool {
        self.objects.tracks(resource)
            || resource == Resource::DEFINITIONS
            || self.sightings.follows(resource)
            || Signs::come_from(resource)
    }

    /// Something about the resource has passed through that could not be read.
    pub fn forget(&mut self, resource: Resource<'_>, now: Instant) {
        self.shown.unknown(resource, now);
        self.drop_resource(resource, now);
    }

    /// An operator may keep asking for a kind that the cluster lacks, and learn nothing new.
    pub fn found_unserved(&mut self, resource: Resource<'_>, now: Instant) {
        self.shown.unserved(resource, now);
        self.drop_resource(resource, now);
    }

    fn drop_resource(&mut self, resource: Resource<'_>, now: Instant) {
        self.objects.remove_resource(resource);
        self.sightings.unknown(resource);
        self.verifier.saw_unreadable(resource, now);
        if resource == Resource::DEFINITIONS {
            // If it told of a change, the apiserver ends that kind's watches meanwhile.
            self.holds
                .unknown
                .extend(Kinds::Custom.reach(), now + CRD_SETTLING);
        }
    }

    /// An object from an own `watch`, or one that is about to be relayed. Returns the id of its
    /// entry, if it has one.
    pub fn saw(
        &mut self,
        resource: Resource<'_>,
        object: &Object<'_>,
        is_deleted: bool,
        watch: Option<WatchId>,
        now: Instant,
    ) -> Option<u64> {
        if resource == Resource::DEFINITIONS {
            self.saw_definition(object, is_deleted, now);
        }
        self.verifier.saw_object(resource, object, is_deleted, now);
        // What has left another's selector is shown with the labels that it had before.
        self.sightings
            .object(resource, object, !is_deleted || watch.is_some());
        let mut buffer = std::mem::take(&mut self.key_buffer);
        let key = ObjectKey::spell(&mut buffer, resource, &object.namespace, &object.name);
        let entry = self
            .objects
            .get(key)
            .map(|entry| (entry.id, Some(entry.watch) == watch));
        if let Some((_, is_own)) = entry {
            let source = if is_own {
                Source::OwnWatch
            } else {
                Source::Elsewhere
            };
            match object.revision() {
                Ok(revision) if is_deleted => self.saw_deleted(key, revision, source, now),
                Ok(revision) => self.saw_version(key, revision, Some(object), source, now),
                Err(_) => self.doubt(key),
            }
        }
        self.key_buffer = buffer;
        entry.map(|(id, _)| id)
    }

    pub(super) fn take_in(
        &mut self,
        subject: &Subject,
        evidence: &Evidence<'_>,
        source: Source,
        now: Instant,
    ) {
        let (key, resource) = (subject.key.as_str(), subject.key.resource());
        match evidence {
            Evidence::Nothing => {}
            Evidence::Object(object, revision) => {
                let object = Some(object).filter(|_| subject.access != Access::DryRun);
                self.saw_version(key, *revision, object, source, now);
            }
            Evidence::Others(shown) => {
                if subject.access == Access::Write {
                    self.doubt(key);
                }
                shown
                    .objects()
                    .iter()
                    .for_each(|object| _ = self.saw(resource, object, false, None, now));
            }
            Evidence::Absent { .. } => {
                _ = self.objects.change(key, |entry| entry.known.heard(false))
            }
            Evidence::Exists => _ = self.objects.change(key, |entry| entry.known.heard(true)),
            Evidence::Doubt => self.doubt(key),
            Evidence::Deleted(objects) => objects.iter().for_each(|it| self.doubt(it.key.as_str())),
            Evidence::DoubtAll => self.objects.remove_resource(resource),
        }
    }

    fn saw_version(
        &mut self,
        key: &str,
        revision: Revision,
        object: Option<&Object<'_>>,
        source: Source,
        now: Instant,
    ) {
        let version = Some(revision.version);
        let needs_tags = self.objects.change(key, |entry| {
            let previous = entry.known.newest();
            let difference = entry.known.saw(revision, object, source);
            if version > previous {
                entry.newest_since = now;
            }
            if source == Source::Forward {
                entry.misses.confirm(version);
            }
            entry.diagnosis.saw(
                revision.version,
                object.filter(|_| version > previous),
                difference,
                source,
            );
            self.observer
                .review(key, &mut entry.diagnosis, &entry.known);
            let lacks_tags = entry.labels().is_none() || !entry.has_uid();
            version > previous || version == previous && lacks_tags
        });
        if needs_tags == Some(true) {
            self.objects
                .set_labels(key, object.and_then(Object::labels));
            if let Some(uid) = object.and_then(Object::uid) {
                self.objects.set_uid(key, &uid);
            }
        }
    }

    fn saw_deleted(
        &mut self,
        key: &str,
        Revision { version, .. }: Revision,
        source: Source,
        now: Instant,
    ) {
        let is_newer = self.objects.change(key, |entry| {
            let is_newer = Some(version) > entry.known.newest();
            entry.known.saw_deleted(version, source);
            if is_newer {
                entry.newest_since = now;
            }
            is_newer
        });
        if is_newer == Some(true) {
            self.objects.set_labels(key, None);
        }
    }

    pub(super) fn doubt(&mut self, key: &str) {
        self.objects.change(key, |entry| entry.known.doubt());
        self.objects.set_labels(key, None);
    }
}
