//! The seconds after a process first lists webhooks, roles, namespaces or CRDs.
//!
//! A sidecar takes each item that is new to it for a change in the cluster, and forwards requests
//! until that has taken effect. A log does not show the items, so the replay has to be told.

use foldhash::HashSet;

use super::{hash::hash, read::Timestamp};
use crate::{
    api::route::{Route, Verb},
    engine::{SETTLING, governs_other_requests},
};

/// Follows one process, whose requests must come in order of time.
#[derive(Default)]
pub struct Settling {
    /// Hashes of the collections that it has listed.
    listed: HashSet<u64>,
    last_first_list: Option<Timestamp>,
}

impl Settling {
    /// Takes the process's next request.
    pub fn observe(&mut self, route: &Route<'_>, time: Timestamp) {
        let shows_all_items = match route.verb {
            Verb::List => true,
            Verb::Watch => route.query.has_initial_events(),
            _ => false,
        };
        if shows_all_items
            && governs_other_requests(route.resource)
            && self.listed.insert(hash((route.resource, route.namespace)))
        {
            self.last_first_list = Some(time);
        }
    }

    /// Whether a sidecar may still be forwarding everything.
    pub fn lasts_at(&self, time: Timestamp) -> bool {
        self.last_first_list
            .is_some_and(|listed| time.since(listed) < SETTLING)
    }
}
