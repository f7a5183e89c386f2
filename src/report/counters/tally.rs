//! Counting requests by resource and verb, and by class.
//!
//! The counters are plain numbers. A scrape or a report formats them later.

use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::{
    api::{
        resource::{Resource, is_dns_name},
        route::{Route, Verb},
    },
    engine::{Caller, Class, Reason},
    report::amount::Amount,
};

/// Any caller can make up a path, so resources past this many are counted as [`OTHER_RESOURCES`].
const MAX_RESOURCES: usize = 512;
/// Stands for all resources that get no row of their own.
const OTHER_RESOURCES: Resource = Resource {
    group: "",
    plural: "_other",
};
/// The resource in the route of a path that names none, such as `/version`.
const NO_RESOURCE: Resource = Resource {
    group: "",
    plural: "",
};

/// What became of some requests: those of one class, or those of one verb on one resource.
#[derive(Default)]
pub struct Counts {
    /// The local answers.
    pub saved: Amount,
    /// The requests that were sent on to the apiserver.
    pub forwarded: Amount,
    /// The part of `forwarded` that `--mode enforce` would have answered. It is zero in that mode.
    pub saveable: Amount,
    /// The part of `forwarded` that a flag which is off would have answered.
    pub avoidable: Amount,
    /// The proxy's own requests.
    pub own: Amount,
    forwards_by_reason: ForwardsByReason,
}

/// A count for each [`Reason`], in the order of its variants.
struct ForwardsByReason([u64; Reason::ALL.len()]);

// The standard library has no `Default` for an array of more than 32 elements.
impl Default for ForwardsByReason {
    fn default() -> Self {
        Self([0; Reason::ALL.len()])
    }
}

impl Counts {
    /// Counts one request that was forwarded for `reason`.
    pub fn add_forward(&mut self, reason: Reason, audit_bytes: u64) {
        self.forwarded.add_request(audit_bytes);
        self.forwards_by_reason.0[reason as usize] += 1;
        if reason == Reason::Observed {
            self.saveable.add_request(audit_bytes);
        }
    }

    /// Each reason for which a request has been forwarded, with the number of such requests.
    pub fn reasons(&self) -> impl Iterator<Item = (Reason, u64)> {
        let counted = Reason::ALL.iter().copied().zip(self.forwards_by_reason.0);
        counted.filter(|(_, count)| *count > 0)
    }
}

/// The counters of one resource.
pub struct ResourceRow {
    group: Box<str>,
    plural: Box<str>,
    /// The counts for each verb that has been used on the resource.
    pub verbs: Vec<(Verb, Counts)>,
    /// How many local answers would have differed from the apiserver's, in observe mode.
    pub mismatches: u64,
    /// How many watch events were held, and replaced by a later one.
    pub coalesced_events: u64,
}

impl ResourceRow {
    /// The resource that this row counts.
    pub fn resource(&self) -> Resource<'_> {
        Resource {
            group: &self.group,
            plural: &self.plural,
        }
    }

    fn counts_mut(&mut self, verb: Verb) -> &mut Counts {
        match self.verbs.iter().position(|(known, _)| *known == verb) {
            Some(index) => &mut self.verbs[index].1,
            None => &mut self.verbs.push_mut((verb, Counts::default())).1,
        }
    }
}

/// The counts of all requests since the proxy's start.
pub struct Tally {
    rows: Vec<ResourceRow>,
    /// Indices into `rows`. The key is the resource's hash, so that a lookup copies no name.
    row_by_hash: HashMap<u64, usize>,
    /// In the order of [`Class::ALL`].
    classes: [Counts; Class::ALL.len()],
}

impl Tally {
    /// Makes a tally with one empty row, for GETs of no resource. That row gives each metric a
    /// series from the first scrape on.
    pub fn new() -> Self {
        let mut tally = Self {
            rows: Vec::new(),
            row_by_hash: HashMap::default(),
            classes: Default::default(),
        };
        tally
            .row_mut(NO_RESOURCE, Caller::Operator)
            .counts_mut(Verb::Get);
        tally
    }

    /// A row for each resource, in the order in which they were first used.
    pub fn rows(&self) -> &[ResourceRow] {
        &self.rows
    }

    /// The counts of every class, whether or not it has had a request.
    pub fn classes(&self) -> impl Iterator<Item = (Class, &Counts)> {
        Class::ALL.into_iter().zip(&self.classes)
    }

    /// Calls `update` twice: on the counts of the request's resource and verb, and of its class.
    pub fn count(
        &mut self,
        route: &Route<'_>,
        path: &str,
        caller: Caller,
        update: impl Fn(&mut Counts),
    ) {
        update(self.row_mut(route.resource, caller).counts_mut(route.verb));
        update(&mut self.classes[Class::of(route, path) as usize]);
    }

    /// Finds or adds the row of `resource`. A resource that may have none gets the row `_other`.
    pub fn row_mut(&mut self, resource: Resource<'_>, caller: Caller) -> &mut ResourceRow {
        let hash = self.row_by_hash.hasher().hash_one(resource);
        if let Some(index) = self.row_by_hash.get(&hash) {
            return &mut self.rows[*index];
        }
        if resource != OTHER_RESOURCES && !self.may_add_row(resource, caller) {
            return self.row_mut(OTHER_RESOURCES, caller);
        }
        self.row_by_hash.insert(hash, self.rows.len());
        self.rows.push_mut(ResourceRow {
            group: resource.group.into(),
            plural: resource.plural.into(),
            verbs: Vec::new(),
            mismatches: 0,
            coalesced_events: 0,
        })
    }

    fn may_add_row(&self, resource: Resource<'_>, caller: Caller) -> bool {
        let max_rows = match caller {
            Caller::Operator => MAX_RESOURCES,
            // Other callers must not use up the rows that the operator needs.
            Caller::Other => MAX_RESOURCES / 4,
        };
        let is_valid = |name: &str| name.is_empty() || is_dns_name(name);
        self.rows.len() < max_rows && is_valid(resource.group) && is_valid(resource.plural)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_resources_share_one_row() {
        let mut tally = Tally::new();
        let mut label = |plural: &str, caller| {
            let row = tally.row_mut(Resource { group: "", plural }, caller);
            row.resource().to_string()
        };
        assert_eq!(label("\"odd\"\n", Caller::Operator), "_other");
        for n in 0..1000 {
            label(&format!("a{n}"), Caller::Other);
        }
        assert_eq!(label("secrets", Caller::Other), "_other");
        assert_eq!(label("pods", Caller::Operator), "pods");
        assert_eq!(tally.rows().len(), MAX_RESOURCES / 4 + 1);
    }

    #[test]
    fn each_reason_is_counted_as_itself() {
        for reason in Reason::ALL {
            let mut counts = Counts::default();
            counts.add_forward(*reason, 1);
            assert_eq!(counts.reasons().collect::<Vec<_>>(), [(*reason, 1)]);
        }
    }
}
