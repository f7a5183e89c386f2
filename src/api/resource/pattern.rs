//! A resource type as a user writes it in a flag: `RESOURCE[.GROUP]`, as for kubectl.

use std::{fmt, str::FromStr};

use super::{Resource, is_dns_name};

/// A plural and perhaps a group. Without a group, it matches that plural in every group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourcePattern {
    plural: String,
    group: Option<String>,
}

/// The text can't be the name of a resource type.
#[derive(Debug, thiserror::Error)]
#[error("expected RESOURCE[.GROUP], such as secrets or deployments.apps")]
pub struct BadPattern;

impl ResourcePattern {
    /// Whether the pattern names `resource`.
    pub fn matches(&self, resource: Resource<'_>) -> bool {
        let group = self.group.as_deref();
        self.plural == resource.plural && group.is_none_or(|group| group == resource.group)
    }
}

impl FromStr for ResourcePattern {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Self, BadPattern> {
        let text = text.trim().to_ascii_lowercase();
        if !is_dns_name(&text) {
            return Err(BadPattern);
        }
        Ok(match text.split_once('.') {
            Some((plural, group)) => Self {
                plural: plural.to_owned(),
                group: Some(group.to_owned()),
            },
            None => Self {
                plural: text,
                group: None,
            },
        })
    }
}

impl fmt::Display for ResourcePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = Resource {
            group: self.group.as_deref().unwrap_or_default(),
            plural: &self.plural,
        };
        resource.fmt(f)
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
