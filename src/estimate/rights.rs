//! What the log shows of each resource: whether it has a status, and who may watch it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{
    history::hash,
    request::{Facts, Outcome},
};
use crate::api::{
    resource::{Resource, is_dns_name},
    route::{Route, Verb},
};

/// A path can say anything. Past this many, a resource counts as one that can't be watched.
const MOST_RESOURCES: usize = 8192;

#[derive(Default)]
pub struct Rights {
    /// By group: each resource, and whether it has a status subresource.
    groups: HashMap<String, BTreeMap<String, bool>>,
    known: HashSet<u64>,
    /// By account, resource and namespace: whether a watch has ever succeeded, or only been refused.
    watches: HashMap<u64, bool>,
}

impl Rights {
    pub fn take(&mut self, facts: &Facts, route: &Route<'_>) {
        let (resource, is_status) = (route.resource, route.subresource == "status");
        if !route.is_resource() || facts.outcome == Outcome::Unserved {
            return;
        }
        if self.known.len() < MOST_RESOURCES
            && self.known.insert(hash((resource, is_status)))
            && is_dns_name(resource.plural)
        {
            let group = self.groups.entry(resource.group.into()).or_default();
            *group.entry(resource.plural.into()).or_default() |= is_status;
        }
        let is_allowed = match route.verb {
            _ if facts.is_impersonating => return,
            Verb::Watch if facts.outcome == Outcome::Success => true,
            Verb::List | Verb::Watch if facts.code == 403 => false,
            _ => return,
        };
        let key = hash((facts.account, resource, route.namespace));
        *self.watches.entry(key).or_default() |= is_allowed;
    }

    pub fn resources(&self, group: &str) -> impl Iterator<Item = (&String, &bool)> {
        self.groups.get(group).into_iter().flatten()
    }

    /// `None` if the log does not show it. An empty namespace is the whole cluster.
    pub fn may_watch(&self, account: u32, resource: Resource<'_>, namespace: &str) -> Option<bool> {
        let shown = |namespace: &str| {
            self.watches
                .get(&hash((account, resource, namespace)))
                .copied()
        };
        match (shown(namespace), shown("")) {
            (_, Some(true)) => Some(true),
            (own, _) => own,
        }
    }
}
