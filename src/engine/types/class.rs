//! The classes of an operator's requests. Each has its own way of being saved.

use crate::api::{
    resource::Resource,
    route::{Route, Verb},
};

/// The sort of a request, by which the report groups them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Writes,
    /// GETs of one object.
    Reads,
    Lists,
    Watches,
    /// Also `/version`, and the schemas whose URL has no hash.
    Discovery,
    /// A schema whose URL has a hash of its content.
    Immutable,
    Leases,
    /// Such as health checks.
    Other,
}

impl Class {
    /// In the order of the variants.
    pub const ALL: [Self; 8] = [
        Self::Writes,
        Self::Reads,
        Self::Lists,
        Self::Watches,
        Self::Discovery,
        Self::Immutable,
        Self::Leases,
        Self::Other,
    ];

    /// The class of a request on `path`.
    pub fn of(route: &Route<'_>, path: &str) -> Self {
        match route.verb {
            Verb::Get if !route.is_resource() => match path.split('/').nth(1) {
                Some("openapi") if route.query.get("hash").is_some() => Self::Immutable,
                Some("api" | "apis" | "openapi" | "version") => Self::Discovery,
                _ => Self::Other,
            },
            _ if !route.is_resource() => Self::Other,
            Verb::List => Self::Lists,
            Verb::Watch => Self::Watches,
            _ if route.resource == Resource::LEASES => Self::Leases,
            Verb::Get => Self::Reads,
            verb if verb.is_write() => Self::Writes,
            _ => Self::Other,
        }
    }

    /// Its name in metrics and in the report.
    pub fn label(self) -> &'static str {
        match self {
            Self::Writes => "writes",
            Self::Reads => "reads",
            Self::Lists => "lists",
            Self::Watches => "watches",
            Self::Discovery => "discovery",
            Self::Immutable => "immutable",
            Self::Leases => "leases",
            Self::Other => "other",
        }
    }
}
