//! The causes as a report holds them: lines that can be added up across objects and across pods.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use serde::{Deserialize, Serialize};

use crate::engine::MissingRight;

/// Why requests are still forwarded. Its fields are among the top-level ones of the report's JSON.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Causes {
    /// The causes, the one with the most recent requests first.
    pub still_forwarded: Vec<CauseLine>,
    /// Whether some objects found no room, so that the counts in `still_forwarded` are lower bounds.
    pub sampled: bool,
    /// The resources that the proxy needs to list and watch, and may not.
    pub missing_rights: BTreeSet<MissingRight>,
}

/// The requests of one verb on one resource that were forwarded for the same cause.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CauseLine {
    pub verb: String,
    /// Such as `deployments.apps/status`. It is empty for a path that names no resource.
    pub resource: String,
    pub requests: u64,
    /// Those of the last 5 to 10 minutes. `None` from a sidecar that does not count them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recent_requests: Option<u64>,
    pub audit_bytes: u64,
    /// How many objects the requests went to.
    pub objects: u64,
    /// With `name` and `path`, this names the object that got the most of the requests.
    pub namespace: String,
    pub name: String,
    pub path: String,
    /// The cause for programs, such as `changing_fields`. `docs/report.md` lists them.
    pub cause: String,
    /// The cause for people.
    pub explanation: String,
    /// What to do about the cause. It is empty if the explanation says that, or nothing is known.
    pub remedy: String,
    /// The paths of the fields that change.
    pub fields: Vec<String>,
}

impl Causes {
    /// Adds the causes of another proxy.
    pub fn merge(&mut self, other: &Self) {
        self.add_lines(other.still_forwarded.clone());
        self.sampled |= other.sampled;
        self.missing_rights
            .extend(other.missing_rights.iter().cloned());
    }

    /// Adds `new_lines` to the lines that say the same.
    pub(super) fn add_lines(&mut self, new_lines: Vec<CauseLine>) {
        let mut lines = std::mem::take(&mut self.still_forwarded);
        lines.extend(new_lines);
        // The first line with a key gives the sum its object, which is to be the busiest.
        lines.sort_by_key(|line| Reverse(line.requests));
        let mut sums = BTreeMap::new();
        for line in lines {
            match sums.entry(LineKey::of(&line)) {
                Entry::Vacant(entry) => {
                    entry.insert(line);
                }
                Entry::Occupied(mut sum) => sum.get_mut().add_counts(&line),
            }
        }
        self.still_forwarded = sums.into_values().collect();
        self.still_forwarded
            .sort_by_key(|line| Reverse((line.recent_requests, line.requests)));
    }
}

impl CauseLine {
    fn add_counts(&mut self, other: &Self) {
        self.requests = self.requests.saturating_add(other.requests);
        if let Some(more) = other.recent_requests {
            self.recent_requests = Some(self.recent_requests.unwrap_or(0).saturating_add(more));
        }
        self.audit_bytes = self.audit_bytes.saturating_add(other.audit_bytes);
        self.objects = self.objects.saturating_add(other.objects);
    }
}

/// What two lines must have in common to become one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LineKey {
    verb: String,
    /// Paths that name no resource, such as `/api` and `/version`, keep a line each.
    resource_or_path: String,
    explanation: String,
}

impl LineKey {
    fn of(line: &CauseLine) -> Self {
        let resource_or_path = if line.resource.is_empty() {
            &line.path
        } else {
            &line.resource
        };
        Self {
            verb: line.verb.clone(),
            resource_or_path: resource_or_path.clone(),
            explanation: line.explanation.clone(),
        }
    }
}
