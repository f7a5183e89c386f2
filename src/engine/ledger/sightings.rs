//! Passing on what the ledger takes in to the savings that keep no proofs in it.

use foldhash::{HashMap, HashSet};

use super::store::Listing;
use crate::{
    api::{
        ResourceVersion,
        id::Id,
        object::Object,
        resource::Resource,
        selector::{Labels, Selector},
    },
    engine::{
        key::{ObjectKey, ResourceKey, ScopeHash},
        request::{Access, Evidence, Subject},
    },
};

/// When more lists than this have been seen, the record of them starts afresh.
const MAX_ROSTERS: usize = 1024;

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
    selector: Selector,
    version: ResourceVersion,
    /// `None` when there were too many.
    names: Option<HashSet<Id>>,
    /// An earlier version at which the same list held the same names.
    same_at: Option<ResourceVersion>,
}

#[derive(Default)]
pub struct Sightings {
    followed: HashSet<ScopeHash>,
    waiting: Vec<Sighting>,
    /// The last version at which each list was seen with each set of names.
    rosters: HashMap<Id, ResourceVersion>,
}

impl ListSighting {
    /// Whether an object that was last known at `version` may have gone missing from this list.
    ///
    /// If the list held the same names while the object was at that version, it has lost nothing.
    /// Without that rule, two lists whose selectors are not understood would void each other for ever.
    pub fn may_have_lost(
        &self,
        key: &ObjectKey,
        version: Option<ResourceVersion>,
        labels: Option<&Labels>,
    ) -> bool {
        let is_named = |names: &HashSet<Id>| names.contains(&Id::of(key));
        (self.namespace.is_empty() || self.namespace == key.namespace())
            && version.is_none_or(|version| self.same_at < Some(version))
            && !self.names.as_ref().is_some_and(is_named)
            && self
                .selector
                .may_select(key.namespace(), key.name(), labels)
    }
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
        self.followed.insert(ScopeHash::of(resource));
    }

    pub fn follows(&self, resource: Resource<'_>) -> bool {
        !self.followed.is_empty() && self.followed.contains(&ScopeHash::of(resource))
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
        let Some((roster, version)) = list.roster.zip(list.version) else {
            return self.unknown(resource);
        };
        if self.rosters.len() >= MAX_ROSTERS {
            self.forget_rosters();
        }
        let roster = Id::of((resource, &list.namespace, list.selector.id, roster));
        let same_at = list.is_whole.then(|| self.rosters.insert(roster, version));
        self.waiting.push(Sighting::List(ListSighting {
            resource: list.resource.clone(),
            namespace: list.namespace.clone(),
            selector: list.selector.clone(),
            version,
            names: list.names.take(),
            same_at: same_at.flatten().filter(|earlier| *earlier <= version),
        }));
    }

    pub(super) fn forget_rosters(&mut self) {
        self.rosters.clear();
    }

    fn note(&mut self, resource: Resource<'_>, sighting: impl FnOnce() -> Sighting) {
        if self.follows(resource) {
            self.waiting.push(sighting());
        }
    }
}
