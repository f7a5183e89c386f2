//! The floods as a report holds them: a line for each kind and resource, with its remedy.

use std::collections::{BTreeMap, btree_map::Entry};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::engine::{Calming, Flood, FloodKind};

/// The floods of one kind on one resource.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FloodLine {
    pub kind: FloodKind,
    pub verb: String,
    pub resource: String,
    /// With `name`, the busiest object. The name is empty for a collection.
    pub namespace: String,
    pub name: String,
    pub objects: u64,
    /// The requests that have lately reached the apiserver. For a pile-up, creates less deletes.
    pub per_second: f64,
    pub calming: Calming,
    /// Some of the fields that change in the busiest object.
    pub fields: Vec<String>,
    /// The other field manager in a fight, if there is evidence of one.
    pub other_writer: Option<String>,
    /// The status of a retry storm.
    pub code: Option<u16>,
    /// For a pile-up, creates less deletes since the start.
    pub piled_up: Option<u64>,
    pub explanation: String,
    pub remedy: String,
}

/// The lines for what the engine has found, the busiest first.
pub fn lines(floods: Vec<Flood>) -> Vec<FloodLine> {
    add_up(floods.into_iter().map(FloodLine::of).collect())
}

/// Joins the lines that say the same of different objects, and puts the busiest first.
pub fn add_up(mut lines: Vec<FloodLine>) -> Vec<FloodLine> {
    let busiest_first =
        |one: &FloodLine, other: &FloodLine| other.per_second.total_cmp(&one.per_second);
    // The first line with a key gives the sum its object.
    lines.sort_by(busiest_first);
    let mut sums = BTreeMap::new();
    for line in lines {
        let what = (line.kind, line.resource.clone(), line.verb.clone());
        match sums.entry((what, line.calming, line.code, line.other_writer.clone())) {
            Entry::Vacant(entry) => {
                entry.insert(line);
            }
            Entry::Occupied(entry) => {
                let sum = entry.into_mut();
                sum.objects = sum.objects.saturating_add(line.objects);
                sum.per_second += line.per_second;
                if let (Some(sum), Some(more)) = (&mut sum.piled_up, line.piled_up) {
                    *sum = sum.saturating_add(more);
                }
            }
        }
    }
    let mut lines: Vec<_> = sums.into_values().collect();
    lines.sort_by(busiest_first);
    lines
}

impl FloodLine {
    fn of(flood: Flood) -> Self {
        Self {
            explanation: explanation(&flood),
            remedy: remedy(&flood),
            kind: flood.kind,
            verb: flood.verb.as_str().into(),
            resource: flood.object.resource().to_string(),
            namespace: flood.object.namespace().into(),
            name: flood.object.name().into(),
            objects: 1,
            per_second: flood.per_second,
            calming: flood.calming,
            fields: flood.fields,
            other_writer: flood.other_writer,
            code: flood.code.map(|code| code.as_u16()),
            piled_up: flood.piled_up,
        }
    }
}

fn explanation(flood: &Flood) -> String {
    let fields = if flood.fields.is_empty() {
        "it".into()
    } else {
        format!("`{}`", flood.fields.join("`, `"))
    };
    match (flood.kind, &flood.other_writer) {
        (FloodKind::Loop, _) => format!("each write changes {fields} again"),
        (FloodKind::Fight, Some(writer)) => {
            format!("field manager {writer} keeps changing {fields} back")
        }
        (FloodKind::Fight, None) => {
            format!("a writer that managedFields does not name keeps changing {fields} back")
        }
        (FloodKind::RetryStorm, _) => {
            let code = flood.code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            format!(
                "the {} keeps failing with {code}, and is tried again at once",
                flood.verb.as_str()
            )
        }
        (FloodKind::PileUp, _) => "the operator creates far more than it deletes".into(),
    }
}

/// `--calm` is advised first where it would help, since that needs no change to the operator.
fn remedy(flood: &Flood) -> String {
    let cure = match flood.kind {
        FloodKind::Loop => "have the operator skip a write that only repeats that change",
        FloodKind::Fight => "have one of the two leave that field alone",
        FloodKind::RetryStorm if flood.code == Some(StatusCode::GONE) => {
            "have the operator list again after a 410"
        }
        FloodKind::RetryStorm => "remove the error's cause, which the operator's log has",
        FloodKind::PileUp if flood.object.resource().plural == "events" => {
            "have the operator post an Event only when something changes"
        }
        FloodKind::PileUp => "unless that is meant, cap them with a ResourceQuota on their count",
    };
    match (flood.calming, flood.kind) {
        (Calming::Off, FloodKind::RetryStorm) => format!("--calm slows it. To end it, {cure}"),
        (Calming::Off, _) => {
            format!("--calm slows it if the object's events wake the operator. To end it, {cure}")
        }
        (Calming::Slowed, _) => format!("it is being slowed. To end it, {cure}"),
        (Calming::NotSlowed, _) => cure.into(),
    }
}
