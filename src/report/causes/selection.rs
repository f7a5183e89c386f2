//! Choosing which of a target's causes get a line. One-off writes get none.

use std::{collections::BTreeMap, time::Instant};

use super::{
    lines::CauseLine,
    target::{Cause, Target},
    wording::{TargetFacts, Wording},
};
use crate::{engine::Reason, report::amount::Amount};

const MAX_FIELDS_IN_JSON: usize = 20;

/// The forwards of one target whose causes have the same explanation.
struct Candidate<'a> {
    wording: Wording<'a>,
    forwards: Amount,
    recent_forwards: f64,
    /// The lowest [`min_forwards`] of those causes.
    min_forwards: u64,
}

/// One line for each explanation of the target's forwards that has applied often enough.
pub fn lines_for(facts: &TargetFacts<'_>, now: Instant) -> Vec<CauseLine> {
    let mut candidates = BTreeMap::new();
    for (cause, forwards, rate) in &facts.target.causes {
        let wording = facts.wording(cause);
        let candidate = candidates
            .entry(wording.explanation.clone())
            .or_insert(Candidate {
                wording,
                forwards: Amount::default(),
                recent_forwards: 0.0,
                min_forwards: min_forwards(cause),
            });
        candidate.forwards += *forwards;
        candidate.recent_forwards += rate.recent(now).0;
        candidate.min_forwards = candidate.min_forwards.min(min_forwards(cause));
    }
    candidates
        .into_values()
        .filter(|candidate| candidate.forwards.requests >= candidate.min_forwards)
        .map(|candidate| candidate.into_line(facts.target))
        .collect()
}

/// How many forwards of one object it takes to show more than its first proof, or a single edit.
fn min_forwards(cause: &Cause) -> u64 {
    match cause {
        Cause::Engine(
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
        Cause::Engine(_) => 1,
        Cause::FlagIsOff(_)
        | Cause::Failed(_)
        | Cause::Echo
        | Cause::Rewritten
        | Cause::Undone { .. } => 2,
    }
}

impl Candidate<'_> {
    fn into_line(self, target: &Target) -> CauseLine {
        let route = target.route();
        let resource = match route.subresource {
            "" => route.resource.to_string(),
            subresource => format!("{}/{subresource}", route.resource),
        };
        let fields = self.wording.fields.iter().take(MAX_FIELDS_IN_JSON);
        CauseLine {
            verb: route.verb.as_str().into(),
            resource,
            requests: self.forwards.requests,
            recent_requests: Some(self.recent_forwards as u64),
            audit_bytes: self.forwards.audit_bytes,
            objects: 1,
            namespace: route.namespace.into(),
            name: route.name.into(),
            path: target.path().into(),
            cause: self.wording.label.into(),
            explanation: self.wording.explanation,
            remedy: self.wording.remedy,
            fields: fields.map(|field| field.path.clone()).collect(),
        }
    }
}
