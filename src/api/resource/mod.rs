//! The names of resource types.
//!
//! A resource type is named by its API group and its plural, such as `deployments.apps`. The core
//! group's name is empty. The API version is no part of the name, since all versions of a type
//! show the same stored objects.
//!
//! Start with [`Resource`]. `pattern.rs` reads such a name from a flag.

mod pattern;

use std::fmt;

pub use pattern::*;

/// The most bytes that a DNS name may have.
const MAX_DNS_NAME: usize = 253;

/// A resource type, at any API version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub plural: &'a str,
}

/// The groups that kube-apiserver itself serves. Any other may be a CRD's.
const BUILT_IN_GROUPS: &[&str] = &[
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

impl Resource<'_> {
    /// CustomResourceDefinitions.
    pub const CRDS: Resource<'static> = Resource {
        group: "apiextensions.k8s.io",
        plural: "customresourcedefinitions",
    };

    /// APIServices, which register aggregated APIs.
    pub const API_SERVICES: Resource<'static> = Resource {
        group: "apiregistration.k8s.io",
        plural: "apiservices",
    };

    /// Leases, which hold leader elections and heartbeats.
    pub const LEASES: Resource<'static> = Resource {
        group: "coordination.k8s.io",
        plural: "leases",
    };

    /// Whether it is one of the two resources that clusters usually encrypt.
    pub fn is_secret_or_config_map(self) -> bool {
        self.group.is_empty() && matches!(self.plural, "secrets" | "configmaps")
    }

    /// Whether it is a review of a token or of access, whose create stores nothing.
    pub fn is_review(self) -> bool {
        matches!(self.group, "authentication.k8s.io" | "authorization.k8s.io")
    }

    /// Whether the resource is in one of kube-apiserver's own groups.
    pub fn is_built_in(&self) -> bool {
        BUILT_IN_GROUPS.contains(&self.group)
    }
}

/// Writes `plural.group`, as the apiserver does in its messages.
impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// Whether `text` is made of lower-case letters, digits and hyphens, with single dots between, has
/// no hyphen first, and is no longer than a DNS name. Groups, plurals, namespaces and pods all have such names.
pub fn is_dns_name(text: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_allowed);
    text.len() <= MAX_DNS_NAME && !text.starts_with('-') && text.split('.').all(is_label)
}
