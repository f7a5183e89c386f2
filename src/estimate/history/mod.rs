//! Works out what each request did to its object, and what had been done to the object before.
//!
//! The replay sees one process at a time. This pass sees the requests of all accounts in order of
//! time, and gives each a [`Transition`]. If a request's `before` differs from the `after` of the
//! same process's last request on the object, then someone else changed the object in between.
//!
//! Start at [`History::add`]. [`object`] judges writes, and [`leases`] follows renewals.
//!
//! Invariants:
//!
//! - There is one history for each [`Bound`](super::scenario::Bound). The two differ only where
//!   the log does not show what happened.
//! - A [`ChangeId`] is only ever compared for equality.

mod leases;
mod object;
mod transition;

use foldhash::HashMap;
use leases::LeaseHistory;
use object::ObjectHistory;
use transition::ChangeId;
pub use transition::{Interpretation, LastChanges, Transition, WriteEffect};

use super::{
    hash::{digest, hash},
    read::Timestamp,
    request::{Request, RequestFacts, RequestOutcome},
    scenario::ByBound,
};
use crate::{
    api::{
        resource::Resource,
        route::{Route, Verb},
    },
    engine::is_always_forwarded,
};

/// The state of the cluster, as far as the requests so far show it. The maps are keyed by hashes.
#[derive(Default)]
pub struct History {
    /// The id of any change that the current request makes. It counts the requests, and may wrap.
    current: ChangeId,
    objects: HashMap<u64, ObjectHistory>,
    leases: LeaseHistory,
    /// The last change to any object of a resource, in each namespace and in all of them together.
    collections: HashMap<u64, ByBound<ChangeId>>,
    /// The last `deletecollection` of each resource.
    collection_deletes: HashMap<u64, ChangeId>,
}

impl History {
    /// Interprets the next request, which arrived at `time`. Requests must come in order of time.
    pub fn add(
        &mut self,
        request: &Request<'_>,
        route: &Route<'_>,
        time: Timestamp,
    ) -> Interpretation {
        self.current = self.current.wrapping_add(1);
        if route.verb == Verb::List {
            return Interpretation {
                effect: WriteEffect::NoOp,
                transitions: self.list_transitions(route),
            };
        }
        let name = request.object_name(route);
        let key = hash((route.resource, route.namespace, name));
        let facts = &request.facts;
        if route.resource == Resource::LEASES {
            let transition = self.leases.add(key, facts, route, time, self.current);
            return Interpretation {
                effect: WriteEffect::Real,
                transitions: ByBound::both(transition),
            };
        }
        if !route.is_resource() || is_always_forwarded(route.resource) {
            return Interpretation::untracked(WriteEffect::Real);
        }
        let mut interpretation = self.update_object(key, name, facts, route);
        identify_body(&mut interpretation, facts, route);
        self.update_collections(&interpretation.transitions, route);
        self.apply_collection_deletes(&mut interpretation.transitions.low, route);
        interpretation
    }

    fn update_object(
        &mut self,
        key: u64,
        name: &str,
        facts: &RequestFacts,
        route: &Route<'_>,
    ) -> Interpretation {
        let may_change = may_change_object(facts, route);
        // An object gets an entry only when a request tells something about its state.
        let needs_entry = !name.is_empty() && (may_change || facts.reply.is_some());
        let mut temporary = ObjectHistory::default();
        let object = if needs_entry {
            self.objects.entry(key).or_default()
        } else {
            self.objects.get_mut(&key).unwrap_or(&mut temporary)
        };
        if !may_change {
            return object.read(facts, self.current);
        }
        let interpretation = object.write(facts, route, self.current);
        if route.verb == Verb::Delete {
            self.objects.remove(&key);
        }
        interpretation
    }

    /// Records a change to an object as a change to the lists that could include it.
    fn update_collections(&mut self, transitions: &ByBound<Transition>, route: &Route<'_>) {
        let has_changed = transitions.map(|transition| transition.after.version == self.current);
        if !has_changed.low && !has_changed.high {
            return;
        }
        for namespace in [route.namespace, ""] {
            let key = hash((route.resource, namespace));
            let last_change = self.collections.entry(key).or_default();
            if has_changed.low {
                last_change.low = self.current;
            }
            if has_changed.high {
                last_change.high = self.current;
            }
        }
    }

    /// At the low bound, a `deletecollection` counts as a change to every object of its resource.
    /// Mixing its id into each later transition has that effect without visiting the objects.
    fn apply_collection_deletes(&mut self, low: &mut Transition, route: &Route<'_>) {
        if route.verb == Verb::DeleteCollection && low.after.version == self.current {
            self.collection_deletes
                .insert(hash(route.resource), self.current);
        }
        // This check saves a hash for each request of a log without any.
        if self.collection_deletes.is_empty() {
            return;
        }
        if let Some(delete) = self.collection_deletes.get(&hash(route.resource)) {
            low.before.main ^= delete;
            low.after.main ^= delete;
        }
    }

    fn list_transitions(&self, route: &Route<'_>) -> ByBound<Transition> {
        let key = hash((route.resource, route.namespace));
        let mut last_change = self.collections.get(&key).copied().unwrap_or_default();
        if route.query.0.contains("Selector=") {
            // The log does not show whether a changed object was among those selected. The high
            // bound assumes that none ever was.
            last_change.high = ChangeId::default();
        }
        last_change.map(|version| Transition::unchanged(LastChanges::of_version(version)))
    }
}

/// Whether the request is a write to storage that is not known to have failed.
fn may_change_object(facts: &RequestFacts, route: &Route<'_>) -> bool {
    let writes_to_storage = route.verb.is_write()
        && !route.query.is_dry_run()
        && !route.is_stream()
        && route.subresource != "token";
    writes_to_storage
        && matches!(
            facts.outcome,
            RequestOutcome::Success | RequestOutcome::Unknown
        )
}

/// Sets the fields that tell the replay which requests had equal bodies.
fn identify_body(interpretation: &mut Interpretation, facts: &RequestFacts, route: &Route<'_>) {
    let ByBound { low, high } = &mut interpretation.transitions;
    if let Some(body) = facts.body {
        low.body_digest = body.digest;
        high.body_digest = body.digest;
        return;
    }
    // The log lacks the body. Bodies that were sent with the same version could have been equal.
    low.body_digest = digest(facts.sent_version);
    high.body_digest = low.body_digest;
    // An update is known to equal the last one only if that was sent with the same version.
    let is_repeated_update =
        interpretation.effect == WriteEffect::NoOp && facts.sent_version.is_some();
    let needs_no_body = matches!(route.verb, Verb::Get | Verb::Delete);
    low.is_body_unique = !needs_no_body && !is_repeated_update;
}
