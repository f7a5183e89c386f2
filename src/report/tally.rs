//! Requests counted by resource and verb, and by class: plain numbers, which a scrape or a report reads later.

use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::{
    api::{
        resource::{Resource, is_dns_name},
        route::{Route, Verb},
    },
    engine::{Caller, Class, Reason},
};

/// Any caller can make up a path, so resources past this many share one row.
const MAX_RESOURCES: usize = 512;
const OTHER: Resource = Resource {
    group: "",
    plural: "_other",
};
const NO_RESOURCE: Resource = Resource {
    group: "",
    plural: "",
};

#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub requests: u64,
    pub audit_bytes: u64,
}

impl Volume {
    pub fn add_request(&mut self, audit_bytes: u64) {
        self.requests += 1;
        self.audit_bytes += audit_bytes;
    }
}

#[derive(Default)]
pub struct Counts {
    pub saved: Volume,
    /// Also counted as forwarded.
    pub saveable: Volume,
    pub forwarded: Volume,
    /// The forwards that a flag which is off would have answered.
    pub avoidable: Volume,
    pub own: Volume,
    reasons: ByReason,
}

struct ByReason([u64; Reason::ALL.len()]);

impl Default for ByReason {
    fn default() -> Self {
        Self([0; Reason::ALL.len()])
    }
}

impl Counts {
    pub fn add_forward(&mut self, reason: Reason, audit_bytes: u64) {
        self.forwarded.add_request(audit_bytes);
        self.reasons.0[reason as usize] += 1;
        if reason == Reason::Observed {
            self.saveable.add_request(audit_bytes);
        }
    }

    /// The reasons that have occurred, and how often.
    pub fn reasons(&self) -> impl Iterator<Item = (Reason, u64)> {
        let counted = Reason::ALL.iter().copied().zip(self.reasons.0);
        counted.filter(|(_, count)| *count > 0)
    }
}

pub struct Row {
    group: Box<str>,
    plural: Box<str>,
    pub verbs: Vec<(Verb, Counts)>,
    pub mismatches: u64,
    pub coalesced: u64,
}

impl Row {
    pub fn resource(&self) -> Resource<'_> {
        Resource {
            group: &self.group,
            plural: &self.plural,
        }
    }

    pub fn counts(&mut self, verb: Verb) -> &mut Counts {
        let at = self.verbs.iter().position(|(own, _)| *own == verb);
        let at = at.unwrap_or_else(|| {
            self.verbs.push((verb, Counts::default()));
            self.verbs.len() - 1
        });
        &mut self.verbs[at].1
    }
}

pub struct Tally {
    rows: Vec<Row>,
    by_hash: HashMap<u64, usize>,
    classes: [Counts; Class::ALL.len()],
}

impl Tally {
    /// Starts with the row of non-resource reads, which gives each metric a series at once.
    pub fn new() -> Self {
        let mut tally = Self {
            rows: Vec::new(),
            by_hash: HashMap::default(),
            classes: Default::default(),
        };
        tally.row(NO_RESOURCE, Caller::Own).counts(Verb::Get);
        tally
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn classes(&self) -> impl Iterator<Item = (Class, &Counts)> {
        Class::ALL.into_iter().zip(&self.classes)
    }

    /// Counts a request twice: by its resource and verb, and by its class.
    pub fn count(
        &mut self,
        route: &Route<'_>,
        path: &str,
        caller: Caller,
        count: impl Fn(&mut Counts),
    ) {
        count(self.row(route.resource, caller).counts(route.verb));
        count(&mut self.classes[Class::of(route, path) as usize]);
    }

    pub fn row(&mut self, resource: Resource<'_>, caller: Caller) -> &mut Row {
        let hash = self.by_hash.hasher().hash_one(resource);
        if let Some(at) = self.by_hash.get(&hash) {
            return &mut self.rows[*at];
        }
        if resource != OTHER && !self.admits(resource, caller) {
            return self.row(OTHER, caller);
        }
        self.by_hash.insert(hash, self.rows.len());
        self.rows.push_mut(Row {
            group: resource.group.into(),
            plural: resource.plural.into(),
            verbs: Vec::new(),
            mismatches: 0,
            coalesced: 0,
        })
    }

    fn admits(&self, resource: Resource<'_>, caller: Caller) -> bool {
        // Strangers cannot use up the operator's share.
        let room = match caller {
            Caller::Own => MAX_RESOURCES,
            Caller::Other => MAX_RESOURCES / 4,
        };
        let is_plausible = |name: &str| name.is_empty() || is_dns_name(name);
        self.rows.len() < room && is_plausible(resource.group) && is_plausible(resource.plural)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_resources_share_one_row() {
        let mut tally = Tally::new();
        let mut label = |plural: &str, caller| {
            let row = tally.row(Resource { group: "", plural }, caller);
            row.resource().to_string()
        };
        assert_eq!(label("\"odd\"\n", Caller::Own), "_other");
        for n in 0..1000 {
            label(&format!("a{n}"), Caller::Other);
        }
        assert_eq!(label("secrets", Caller::Other), "_other");
        assert_eq!(label("pods", Caller::Own), "pods");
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
