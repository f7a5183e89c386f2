//! What the cluster says that it serves.

use serde::Deserialize;

use super::{Unreadable, resource::Resource};

/// Asks `/api` and `/apis` for [`Groups`].
pub const ALL_RESOURCES: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "resource")]
    name: String,
    verbs: Option<Vec<String>>,
}

/// Those of one API version, as at `/apis/apps/v1`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    resources: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Resources>,
}

#[derive(Deserialize)]
pub struct Groups {
    items: Vec<Group>,
}

impl Resources {
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        serde_json::from_slice(body).map_err(|_| Unreadable)
    }

    /// `None` if the resource or subresource is not served.
    pub fn verbs(&self, name: &str) -> Option<&[String]> {
        let named = self.resources.iter().find(|named| named.name == name)?;
        Some(named.verbs.as_deref().unwrap_or_default())
    }
}

impl Groups {
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        serde_json::from_slice(body).map_err(|_| Unreadable)
    }

    pub fn resources(&self) -> impl Iterator<Item = Resource<'_>> {
        self.items.iter().flat_map(|group| {
            let resources = group.versions.iter().flat_map(|version| &version.resources);
            resources.map(|resource| Resource {
                group: &group.metadata.name,
                plural: &resource.name,
            })
        })
    }
}
