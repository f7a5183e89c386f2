//! A right that the proxy needs for its own watch, and that RBAC refuses.

use serde::{Deserialize, Serialize};

use crate::api::resource::Resource;

/// `list` and `watch` on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct MissingRight {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub group: String,
    pub resource: String,
}

impl MissingRight {
    /// The right to watch `resource` in `namespace`.
    pub fn new(resource: Resource<'_>, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            group: resource.group.into(),
            resource: resource.plural.into(),
        }
    }

    /// Whether it is the right on just this resource and namespace.
    pub fn covers(&self, resource: Resource<'_>, namespace: &str) -> bool {
        (&*self.group, &*self.resource, &*self.namespace)
            == (resource.group, resource.plural, namespace)
    }
}
