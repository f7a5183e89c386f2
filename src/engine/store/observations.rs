//! A queue of what has passed through, for the savings that keep whole replies rather than proofs.
//!
//! The engine empties it after every input, so those savings hear of a change before the operator does.

use foldhash::{HashMap, HashSet};

use super::relayed_lists::RelayedList;
use crate::{
    api::{ResourceVersion, id::Id, object::Object, resource::Resource},
    engine::{
        rules::{
            evidence::Evidence,
            request::{Access, Subject},
        },
        types::{ObjectKey, Observation, ObservedList, ResourceKey, ScopeHash},
    },
};

/// When more lists than this have been seen, the record of them starts afresh.
const MAX_EARLIER_LISTS: usize = 1024;

/// The observations that the savings have not been given yet.
#[derive(Default)]
pub struct Observations {
    /// The resources that a saving wants to hear of.
    observed: HashSet<ScopeHash>,
    queue: Vec<Observation>,
    /// The last version at which each list was seen with each set of names.
    earlier_lists: HashMap<Id, ResourceVersion>,
}

impl Observations {
    /// Starts queueing for a resource. Only served ones are, so they are few.
    pub fn observe(&mut self, resource: Resource<'_>) {
        self.observed.insert(ScopeHash::of(resource));
    }

    /// Whether a saving wants to hear of the resource.
    pub fn observes(&self, resource: Resource<'_>) -> bool {
        !self.observed.is_empty() && self.observed.contains(&ScopeHash::of(resource))
    }

    /// Empties the queue.
    pub fn take(&mut self) -> Vec<Observation> {
        std::mem::take(&mut self.queue)
    }

    /// Any object of the resource may have changed.
    pub fn unknown(&mut self, resource: Resource<'_>) {
        if self.observes(resource) {
            self.queue
                .push(Observation::Unknown(ResourceKey::new(resource)));
        }
    }

    /// An object has been seen. `has_stored_labels` is false if its labels may not be those of its version.
    pub fn object(&mut self, resource: Resource<'_>, object: &Object<'_>, has_stored_labels: bool) {
        if !self.observes(resource) {
            return;
        }
        self.queue.push(Observation::Object {
            key: ObjectKey::new(resource, &object.namespace, &object.name),
            version: object.revision().ok().map(|revision| revision.version),
            labels: if has_stored_labels {
                object.labels()
            } else {
                None
            },
        });
    }

    /// The reply to a request on one object has been seen.
    pub fn reply(&mut self, subject: &Subject, evidence: &Evidence<'_>) {
        let resource = subject.key.resource();
        if subject.is_write() {
            return self.unknown(resource);
        }
        match evidence {
            // The rows of a table are taken in one by one.
            Evidence::Nothing | Evidence::OtherObjects(_) => {}
            Evidence::Object(object, _) => {
                self.object(resource, object, subject.access != Access::DryRun);
            }
            Evidence::Absent { .. } if self.observes(resource) => {
                self.queue.push(Observation::Absent(subject.key.clone()));
            }
            _ => self.unknown(resource),
        }
    }

    /// The last page of a list has been seen.
    pub fn list(&mut self, list: &mut RelayedList) {
        let extent = &list.extent;
        let resource = extent.resource.resource();
        let (Some(names_digest), Some(version)) = (list.names_digest, extent.version) else {
            return self.unknown(resource);
        };
        if self.earlier_lists.len() >= MAX_EARLIER_LISTS {
            self.forget_earlier_lists();
        }
        let mut had_same_names_at = None;
        if list.is_whole {
            let id = Id::of((
                resource,
                &extent.namespace,
                extent.selector.id,
                names_digest,
            ));
            let last = self.earlier_lists.insert(id, version);
            had_same_names_at = last.filter(|last| *last <= version);
        }
        self.queue.push(Observation::List(ObservedList {
            resource: extent.resource.clone(),
            namespace: extent.namespace.clone(),
            selector: extent.selector.clone(),
            version,
            names: list.names.take(),
            had_same_names_at,
        }));
    }

    pub(super) fn forget_earlier_lists(&mut self) {
        self.earlier_lists.clear();
    }
}
