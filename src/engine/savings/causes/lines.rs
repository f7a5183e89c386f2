//! Putting into words why requests are still forwarded.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{
    changes,
    target::{Bodies, Cause, Target},
};
use crate::{api::resource::Resource, engine::reason::Reason};

const LINES: usize = 20;
const FIELDS_IN_WORDS: usize = 3;
const FIELDS_IN_JSON: usize = 20;

#[derive(Debug, Deserialize, Serialize)]
pub struct Causes {
    pub still_forwarded: Vec<CauseLine>,
    /// Not every object had room, so the counts in `still_forwarded` are lower bounds.
    pub sampled: bool,
}

/// The requests of one verb on one resource that were forwarded for the same cause.
#[derive(Debug, Deserialize, Serialize)]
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
    pub cause: String,
    pub explanation: String,
    /// The paths of the fields that change.
    pub fields: Vec<String>,
}

/// Objects with the same verb, resource and explanation share a line. The busiest lines come first.
pub fn top_lines<'a>(
    targets: impl Iterator<Item = (&'a Target, Option<&'a Bodies>)>,
) -> Vec<CauseLine> {
    let mut lines = BTreeMap::<_, (u64, CauseLine)>::new();
    for (target, bodies) in targets {
        for (cause, volume) in &target.causes {
            if volume.requests < pattern_threshold(cause) {
                continue;
            }
            let new = line(target, cause, bodies);
            let key = (target.verb, new.resource.clone(), new.explanation.clone());
            let (busiest, line) = lines.entry(key).or_insert((0, new));
            line.requests += volume.requests;
            line.audit_bytes += volume.audit_bytes;
            line.objects += 1;
            if volume.requests > *busiest {
                *busiest = volume.requests;
                (line.namespace, line.name) =
                    (target.namespace.to_string(), target.name.to_string());
            }
        }
    }
    let mut lines: Vec<_> = lines.into_values().map(|(_, line)| line).collect();
    lines.sort_by_key(|line| Reverse(line.requests));
    lines.truncate(LINES);
    lines
}

/// How many forwards of one object show more than its first proof, or a single edit.
fn pattern_threshold(cause: &Cause) -> u64 {
    match cause {
        Cause::Forwarded(Reason::New | Reason::NoWatch | Reason::Unproven | Reason::Changed) => 3,
        Cause::RepeatedRead | Cause::Rewritten | Cause::Undone(_) => 2,
        Cause::Forwarded(_) => 1,
    }
}

/// A line with nothing counted yet.
fn line(target: &Target, cause: &Cause, bodies: Option<&Bodies>) -> CauseLine {
    let (group, plural) = (&*target.group, &*target.plural);
    let resource = Resource { group, plural };
    let mut fields = match (cause, bodies) {
        (
            Cause::Forwarded(Reason::New),
            Some(Bodies {
                media,
                earlier: Some(earlier),
                later,
            }),
        ) => changes::changed_fields(*media, earlier, later).unwrap_or_default(),
        _ => Vec::new(),
    };
    let (label, explanation) = match cause {
        _ if !fields.is_empty() => ("changing_fields", changing(&fields)),
        Cause::RepeatedRead => ("repeated_read", "repeated read: see --cache-reads".into()),
        Cause::Rewritten => (
            "rewritten",
            "the apiserver rewrites this identical request every time".into(),
        ),
        Cause::Undone(Some(rival)) => ("fight", format!("fighting with field manager {rival}")),
        Cause::Undone(None) => (
            "fight",
            "keeps being undone, by its own field manager or by one that owns no field".into(),
        ),
        Cause::Forwarded(reason @ Reason::WatchForbidden) => (
            reason.label(),
            format!(
                "no right to watch {resource}: add the RBAC rule \
                 {{apiGroups: [{group:?}], resources: [{plural:?}], verbs: [list, watch]}}"
            ),
        ),
        Cause::Forwarded(reason) => (reason.label(), reason.explanation().into()),
    };
    fields.truncate(FIELDS_IN_JSON);
    CauseLine {
        verb: target.verb.as_str().into(),
        resource: match &*target.subresource {
            "" => resource.to_string(),
            subresource => format!("{resource}/{subresource}"),
        },
        requests: 0,
        audit_bytes: 0,
        objects: 0,
        namespace: String::new(),
        name: String::new(),
        cause: label.into(),
        explanation,
        fields,
    }
}

fn changing(fields: &[String]) -> String {
    let named = fields.iter().take(FIELDS_IN_WORDS);
    let named = named
        .map(|field| format!("`{field}`"))
        .collect::<Vec<_>>()
        .join(", ");
    match fields.len() {
        1 => format!("only {named} changes"),
        ..=FIELDS_IN_WORDS => format!("only {named} change"),
        count => format!("{named} and {} more change", count - FIELDS_IN_WORDS),
    }
}
