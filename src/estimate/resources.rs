//! The resources that a log shows to be served. The replay answers discovery from them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{
    hash::hash,
    request::{RequestFacts, RequestOutcome},
};
use crate::api::{resource::is_dns_name, route::Route};

/// A request's path can name any resource. Those past this many count as unwatchable.
const MAX_RESOURCES: usize = 8192;

/// What the log shows about one resource.
#[derive(Default)]
pub struct ServedResource {
    /// Whether any request went to its status subresource.
    pub has_status: bool,
}

/// The resources that any account has made a request on.
#[derive(Default)]
pub struct ServedResources {
    /// By API group, and then by plural name.
    groups: HashMap<String, BTreeMap<String, ServedResource>>,
    /// Hashes of what is in `groups`, so that a repeat allocates nothing.
    seen: HashSet<u64>,
}

impl ServedResources {
    /// Records the resource that a request was on.
    pub fn observe(&mut self, facts: &RequestFacts, route: &Route<'_>) {
        if !route.is_resource() || facts.outcome == RequestOutcome::NotServed {
            return;
        }
        if self.seen.len() >= MAX_RESOURCES {
            return;
        }
        let resource = route.resource;
        let is_status = route.subresource == "status";
        let is_new = self.seen.insert(hash((resource, is_status)));
        if is_new && is_dns_name(resource.plural) {
            let group = self.groups.entry(resource.group.into()).or_default();
            group.entry(resource.plural.into()).or_default().has_status |= is_status;
        }
    }

    /// Returns the resources of an API group, each with its plural name.
    pub fn in_group(&self, group: &str) -> impl Iterator<Item = (&String, &ServedResource)> {
        self.groups.get(group).into_iter().flatten()
    }
}
