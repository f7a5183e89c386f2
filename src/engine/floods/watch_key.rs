//! What a watch has in common with its renewals.

use http::{HeaderMap, header};

use crate::{
    api::{impersonation::Impersonation, route::Route},
    engine::types::ScopeHash,
};

/// The same for all watches that get the same events in the same form, also in another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey(pub blake3::Hash);

impl WatchKey {
    /// The key of a request to watch.
    pub fn of(route: &Route<'_>, headers: &HeaderMap) -> Self {
        let mut hasher = blake3::Hasher::new();
        let mut add = |part: &[u8]| {
            hasher.update(&part.len().to_le_bytes()).update(part);
        };
        let resource = route.resource;
        for part in [
            resource.group,
            route.version,
            resource.plural,
            route.namespace,
            route.name,
        ] {
            add(part.as_bytes());
        }
        for name in ["labelSelector", "fieldSelector", "shardSelector"] {
            add(route.query.get(name).unwrap_or_default().as_bytes());
        }
        for value in headers.get_all(header::ACCEPT) {
            add(value.as_bytes());
        }
        for (name, value) in Impersonation::of(headers).headers() {
            add(name.as_ref());
            add(value.as_bytes());
        }
        Self(hasher.finalize())
    }
}

/// The same for a watch and for the list that comes before it.
pub fn selection(route: &Route<'_>) -> ScopeHash {
    let selectors = route.query.selectors();
    ScopeHash::of((route.resource, route.namespace, selectors))
}
