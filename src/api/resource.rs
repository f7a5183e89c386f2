//! Names of resource types, as paths and people spell them.

use std::{fmt, str::FromStr};

/// A resource type at any API version. All versions show the same objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource<'a> {
    pub group: &'a str,
    pub plural: &'a str,
}

/// The groups that kube-apiserver itself stores. Any other may be a CRD's.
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
    pub const DEFINITIONS: Resource<'static> = Resource {
        group: "apiextensions.k8s.io",
        plural: "customresourcedefinitions",
    };

    pub const API_SERVICES: Resource<'static> = Resource {
        group: "apiregistration.k8s.io",
        plural: "apiservices",
    };
    pub const LEASES: Resource<'static> = Resource {
        group: "coordination.k8s.io",
        plural: "leases",
    };

    pub fn is_built_in(&self) -> bool {
        BUILT_IN_GROUPS.contains(&self.group)
    }

    /// Whether a request on this resource matters even when it changes nothing.
    pub fn is_always_forwarded(&self) -> bool {
        matches!(
            (self.group, self.plural),
            ("coordination.k8s.io" | "events.k8s.io", _)
                | ("authentication.k8s.io" | "authorization.k8s.io", _)
                | ("", "events" | "bindings")
        )
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// `RESOURCE[.GROUP]` from a flag. Without a group it matches in every group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourcePattern {
    plural: String,
    group: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected RESOURCE[.GROUP], such as secrets or deployments.apps")]
pub struct BadPattern;

impl ResourcePattern {
    pub fn matches(&self, resource: Resource<'_>) -> bool {
        self.plural == resource.plural
            && self
                .group
                .as_deref()
                .is_none_or(|own| own == resource.group)
    }
}

/// Whether `text` could be a group or a plural.
pub fn is_dns_name(text: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(allowed);
    text.len() <= 253 && text.split('.').all(is_label)
}

impl FromStr for ResourcePattern {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Self, BadPattern> {
        let text = text.trim().to_ascii_lowercase();
        if !is_dns_name(&text) {
            return Err(BadPattern);
        }
        let (plural, group) = match text.split_once('.') {
            Some((plural, group)) => (plural.to_owned(), Some(group.to_owned())),
            None => (text, None),
        };
        Ok(Self { plural, group })
    }
}

impl fmt::Display for ResourcePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = self.group.as_deref().unwrap_or_default();
        Resource {
            group,
            plural: &self.plural,
        }
        .fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEPLOYMENTS: Resource = Resource {
        group: "apps",
        plural: "deployments",
    };

    #[test]
    fn a_pattern_matches_in_any_case_with_or_without_its_group() {
        for text in ["deployments", " Deployments.APPS "] {
            assert!(
                text.parse::<ResourcePattern>()
                    .unwrap()
                    .matches(DEPLOYMENTS)
            );
        }
        for text in ["deployment", "deployments.batch"] {
            assert!(
                !text
                    .parse::<ResourcePattern>()
                    .unwrap()
                    .matches(DEPLOYMENTS)
            );
        }
    }

    #[test]
    fn a_pattern_that_names_nothing_is_refused() {
        for text in ["", ".apps", "pods/status", "pods.", "a b"] {
            assert!(text.parse::<ResourcePattern>().is_err(), "{text:?}");
        }
    }
}
