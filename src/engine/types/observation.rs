//! What has passed through about objects, in the form that kept lists and Leases are told of it.

use foldhash::HashSet;

use super::key::{ObjectKey, ResourceKey};
use crate::api::{
    ResourceVersion,
    id::Id,
    resource::Resource,
    selector::{Labels, Selector},
};

/// One fact from a reply, a list or a watch event.
pub enum Observation {
    /// The object exists, or has been deleted, at this version. What is `None` could be anything.
    Object {
        key: ObjectKey,
        version: Option<ResourceVersion>,
        labels: Option<Labels>,
    },
    /// A 404, which has no version.
    Absent(ObjectKey),
    /// The end of a list. Each of its items has been an observation of its own.
    List(ObservedList),
    /// Any object of the resource may have changed.
    Unknown(ResourceKey),
}

/// A list that has passed through whole. What it lacks may have been deleted.
pub struct ObservedList {
    pub resource: ResourceKey,
    /// Empty for all namespaces.
    pub namespace: String,
    pub selector: Selector,
    pub version: ResourceVersion,
    /// The hashes of its items' keys. `None` when there were too many.
    pub names: Option<HashSet<Id>>,
    /// An earlier version at which the same list held the same names.
    pub had_same_names_at: Option<ResourceVersion>,
}

impl Observation {
    /// The resource that the observation is about.
    pub fn resource(&self) -> Resource<'_> {
        match self {
            Self::Object { key, .. } | Self::Absent(key) => key.resource(),
            Self::List(list) => list.resource.resource(),
            Self::Unknown(resource) => resource.resource(),
        }
    }

    /// The namespace that the observation is about. Empty if it may be any.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Object { key, .. } | Self::Absent(key) => key.namespace(),
            Self::List(list) => &list.namespace,
            Self::Unknown(_) => "",
        }
    }

    /// The resourceVersion at which it was true, if it came with one.
    pub fn version(&self) -> Option<ResourceVersion> {
        match self {
            Self::Object { version, .. } => *version,
            Self::List(list) => Some(list.version),
            Self::Absent(_) | Self::Unknown(_) => None,
        }
    }
}
