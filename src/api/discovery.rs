//! Discovery, in which the cluster says which resources it serves.
//!
//! A path such as `/apis/apps/v1` lists the resources of one API version. A subresource has an
//! entry of its own there, such as `deployments/status`. With the right `Accept`, `/api` and
//! `/apis` give aggregated discovery, which lists the resources of all their groups at once.

use serde::Deserialize;

use super::{Unreadable, resource::Resource};

/// The `Accept` header that asks `/api` or `/apis` for aggregated discovery, which [`Groups`]
/// reads.
pub const ALL_RESOURCES: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// The resources of one API version.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    resources: Vec<ResourceEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceEntry {
    /// The plural. Aggregated discovery calls this field `resource`.
    #[serde(alias = "resource")]
    name: String,
    verbs: Option<Vec<String>>,
}

impl Resources {
    /// Reads the JSON reply of a path such as `/apis/apps/v1`.
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        serde_json::from_slice(body).map_err(|_| Unreadable)
    }

    /// The verbs of a resource or a subresource, such as `pods/status`. `None` if it is not served.
    pub fn verbs(&self, name: &str) -> Option<&[String]> {
        let entry = self.resources.iter().find(|entry| entry.name == name)?;
        Some(entry.verbs.as_deref().unwrap_or_default())
    }
}

/// Aggregated discovery: API groups, each with its versions and their resources.
#[derive(Deserialize)]
pub struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupMetadata,
    versions: Vec<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupMetadata {
    /// Empty for the core group.
    name: String,
}

impl Groups {
    /// Reads the reply to a request that accepts [`ALL_RESOURCES`].
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        serde_json::from_slice(body).map_err(|_| Unreadable)
    }

    /// Every resource, once for each API version that serves it.
    pub fn resources(&self) -> impl Iterator<Item = Resource<'_>> {
        self.items.iter().flat_map(|group| {
            let entries = group.versions.iter().flat_map(|version| &version.resources);
            entries.map(|entry| Resource {
                group: &group.metadata.name,
                plural: &entry.name,
            })
        })
    }
}
