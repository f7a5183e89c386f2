//! What a log shows about which resources each account may watch.

use foldhash::HashMap;

use super::{
    accounts::AccountId,
    hash::hash,
    request::{RequestFacts, RequestOutcome},
};
use crate::api::{
    resource::Resource,
    route::{Route, Verb},
};

/// Whether RBAC lets an account watch a resource.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WatchRight {
    /// A watch has succeeded.
    Granted,
    /// A list or a watch has been forbidden, and no watch has succeeded.
    Refused,
    /// The log shows neither.
    Unknown,
}

/// The rights that the log shows, by a hash of the account, resource and namespace.
#[derive(Default)]
pub struct WatchRights(HashMap<u64, WatchRight>);

impl WatchRights {
    /// Records what a request shows about its account's rights.
    pub fn observe(&mut self, facts: &RequestFacts, route: &Route<'_>) {
        // An impersonated request is authorized as another user.
        if !route.is_resource() || facts.impersonated_user.is_some() {
            return;
        }
        let key = || hash((facts.account, route.resource, route.namespace));
        match route.verb {
            // A role with `resourceNames` allows a watch of one object, and of no other.
            Verb::Watch if facts.outcome == RequestOutcome::Success && !names_object(route) => {
                self.0.insert(key(), WatchRight::Granted);
            }
            Verb::List | Verb::Watch if facts.code == Some(403) => {
                self.0.entry(key()).or_insert(WatchRight::Refused);
            }
            _ => {}
        }
    }

    /// Returns an account's right in one namespace. An empty namespace is the whole cluster.
    pub fn get(&self, account: AccountId, resource: Resource<'_>, namespace: &str) -> WatchRight {
        let right_in = |namespace: &str| {
            let right = self.0.get(&hash((account, resource, namespace)));
            right.copied().unwrap_or(WatchRight::Unknown)
        };
        // A grant for the whole cluster covers each namespace. A refusal for it does not.
        if right_in("") == WatchRight::Granted {
            return WatchRight::Granted;
        }
        right_in(namespace)
    }
}

fn names_object(route: &Route<'_>) -> bool {
    let selector = route.query.get("fieldSelector").unwrap_or_default();
    !route.name.is_empty() || selector.contains("metadata.name=")
}
