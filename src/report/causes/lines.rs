//! The causes as the report has them: lines that can be added up.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use super::{target::Cause, wording::Facts};
use crate::{
    api::resource::Resource,
    engine::{MissingRight, Reason},
};

const LINES: usize = 20;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Causes {
    pub still_forwarded: Vec<CauseLine>,
    /// Not every object had room, so the counts in `still_forwarded` are lower bounds.
    pub sampled: bool,
    /// What the proxy would have to be allowed to list and watch.
    #[serde(default)]
    pub missing_rights: BTreeSet<MissingRight>,
}

/// The requests of one verb on one resource that were forwarded for the same cause.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct CauseLine {
    pub verb: String,
    /// With its subresource.
    pub resource: String,
    pub requests: u64,
    pub audit_bytes: u64,
    pub objects: u64,
    /// The object that got the most of them.
    pub namespace: String,
    pub name: String,
    #[serde(default)]
    pub path: String,
    pub cause: String,
    pub explanation: String,
    /// What to do about it, where the explanation does not say.
    #[serde(default)]
    pub remedy: String,
    /// The paths of the fields that change.
    pub fields: Vec<String>,
}

impl Causes {
    pub(super) fn of<'a>(targets: impl Iterator<Item = Facts<'a>>, sampled: bool) -> Self {
        let (mut lines, mut missing_rights) = (Vec::new(), BTreeSet::new());
        for facts in targets {
            for line in patterns(&facts) {
                if line.cause == Reason::WatchForbidden.label() {
                    let route = facts.target.route();
                    missing_rights.insert(MissingRight::new(route.resource, route.namespace));
                }
                lines.push(line);
            }
        }
        Self {
            still_forwarded: busiest(lines),
            sampled,
            missing_rights,
        }
    }

    /// The first release names a missing right only in a line, and there in one namespace.
    pub fn infer_rights(&mut self) {
        let lines = self.still_forwarded.iter();
        for line in lines.filter(|line| line.cause == Reason::WatchForbidden.label()) {
            let name = line.resource.split('/').next().unwrap_or_default();
            let (plural, group) = name.split_once('.').unwrap_or((name, ""));
            let right = MissingRight::new(Resource { group, plural }, &line.namespace);
            self.missing_rights.insert(right);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.still_forwarded
            .extend_from_slice(&other.still_forwarded);
        self.still_forwarded = busiest(std::mem::take(&mut self.still_forwarded));
        self.sampled |= other.sampled;
        self.missing_rights
            .extend(other.missing_rights.iter().cloned());
    }
}

/// One line for each explanation of a target that has occurred often enough.
fn patterns(facts: &Facts<'_>) -> impl Iterator<Item = CauseLine> {
    let mut lines = BTreeMap::<_, (u64, CauseLine)>::new();
    for (cause, volume) in &facts.target.causes {
        let new = facts.line(cause);
        let (least, line) = lines
            .entry(new.explanation.clone())
            .or_insert((u64::MAX, new));
        *least = pattern_threshold(cause).min(*least);
        line.requests += volume.requests;
        line.audit_bytes += volume.audit_bytes;
    }
    let lines = lines.into_values();
    lines.filter_map(|(least, line)| (line.requests >= least).then_some(line))
}

/// How many forwards of one object show more than its first proof, or a single edit.
fn pattern_threshold(cause: &Cause) -> u64 {
    match cause {
        Cause::Forwarded(
            Reason::New
            | Reason::NoWatch
            | Reason::Unproven
            | Reason::Changed
            | Reason::Failing
            | Reason::Invalidated
            | Reason::UnusualPause
            | Reason::Lagging
            | Reason::List
            | Reason::NonResource,
        ) => 3,
        Cause::Forwarded(_) => 1,
        _ => 2,
    }
}

/// Lines with the same verb, resource and explanation become one, named after the busiest of them.
fn busiest(mut lines: Vec<CauseLine>) -> Vec<CauseLine> {
    lines.sort_by_key(|line| Reverse(line.requests));
    let mut merged = BTreeMap::<_, CauseLine>::new();
    for line in lines {
        let subject = match &*line.resource {
            "" => line.path.clone(),
            resource => resource.into(),
        };
        let add = |sum: &mut CauseLine| {
            sum.requests = sum.requests.saturating_add(line.requests);
            sum.audit_bytes = sum.audit_bytes.saturating_add(line.audit_bytes);
            sum.objects = sum.objects.saturating_add(line.objects);
        };
        let key = (line.verb.clone(), subject, line.explanation.clone());
        merged.entry(key).and_modify(add).or_insert(line);
    }
    let mut lines: Vec<_> = merged.into_values().collect();
    lines.sort_by_key(|line| Reverse(line.requests));
    lines.truncate(LINES);
    lines
}
