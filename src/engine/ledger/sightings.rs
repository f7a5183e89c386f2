//! Passing on what the ledger takes in to the savings that keep no proofs in it.

use foldhash::HashSet;

use super::store::Listing;
use crate::{
    api::{
        ResourceVersion,
        object::Object,
        resource::Resource,
        selector::{Labels, Selector},
    },
    engine::{
        key::{ObjectKey, Reach, ResourceKey},
        request::{Access, Evidence, Subject},
    },
};

pub enum Sighting {
    /// It exists, or has been deleted, at this version. What is `None` could be anything.
    Object {
        key: ObjectKey,
        version: Option<ResourceVersion>,
        labels: Option<Labels>,
    },
    /// A 404, which has no version.
    Absent(ObjectKey),
    /// The end of a list, each of whose items has been a sighting.
    List(ListSighting),
    /// Any object of the resource may have changed.
    Unknown(ResourceKey),
}

pub struct ListSighting {
    pub resource: ResourceKey,
    /// Empty for all.
    pub namespace: String,
    pub selector: Selector,
    pub version: ResourceVersion,
    pub names: HashSet<Reach>,
}

#[derive(Default)]
pub struct Sightings {
    followed: HashSet<Reach>,
    waiting: Vec<Sighting>,
}

impl Sighting {
    pub fn resource(&self) -> Resource<'_> {
        match self {
            Self::Object { key, .. } | Self::Absent(key) => key.resource(),
            Self::List(ListSighting { resource, .. }) | Self::Unknown(resource) => {
                resource.resource()
            }
        }
    }

    pub fn version(&self) -> Option<ResourceVersion> {
        match self {
            Self::Object { version, .. } => *version,
            Self::List(list) => Some(list.version),
            Self::Absent(_) | Self::Unknown(_) => None,
        }
    }
}

impl Sightings {
    /// For a resource that the cluster serves, so these are few.
    pub fn follow(&mut self, resource: Resource<'_>) {
        self.followed.insert(Reach::of(resource));
    }

    pub fn follows(&self, resource: Resource<'_>) -> bool {
        !self.followed.is_empty() && self.followed.contains(&Reach::of(resource))
    }

    pub fn take(&mut self) -> Vec<Sighting> {
        std::mem::take(&mut self.waiting)
    }

    pub fn unknown(&mut self, resource: Resource<'_>) {
        self.note(resource, || Sighting::Unknown(ResourceKey::new(resource)));
    }

    pub(super) fn object(&mut self, resource: Resource<'_>, object: &Object<'_>, is_real: bool) {
        self.note(resource, || Sighting::Object {
            key: ObjectKey::new(resource, &object.namespace, &object.name),
            version: object.revision().ok().map(|revision| revision.version),
            labels: is_real.then(|| object.labels()).flatten(),
        });
    }

    pub(super) fn replied(&mut self, subject: &Subject, evidence: &Evidence<'_>) {
        let (key, resource) = (&subject.key, subject.key.resource());
        match evidence {
            // The rows of a table are taken in one by one.
            Evidence::Nothing | Evidence::Others(_) if !subject.is_write() => {}
            _ if subject.is_write() => self.unknown(resource),
            Evidence::Object(object, _) => {
                self.object(resource, object, subject.access != Access::DryRun)
            }
            Evidence::Absent { .. } => self.note(resource, || Sighting::Absent(key.clone())),
            _ => self.unknown(resource),
        }
    }

    pub(super) fn listed(&mut self, list: &mut Listing) {
        let resource = list.resource.resource();
        let Some((names, version)) = list.names.take().zip(list.version) else {
            return self.unknown(resource);
        };
        self.waiting.push(Sighting::List(ListSighting {
            resource: list.resource.clone(),
            namespace: list.namespace.clone(),
            selector: list.selector.clone(),
            version,
            names,
        }));
    }

    fn note(&mut self, resource: Resource<'_>, sighting: impl FnOnce() -> Sighting) {
        if self.follows(resource) {
            self.waiting.push(sighting());
        }
    }
}
