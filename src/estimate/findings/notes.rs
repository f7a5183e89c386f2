//! The caveats that are printed with the figures.

use std::collections::BTreeSet;

use super::{
    LogTotals, flaws::MIN_LENGTH, floods::FloodFinding, output::SavedRange, words::counted,
};
use crate::{
    estimate::{
        accounts::{Account, AccountKind},
        scenario::ByPreset,
        tally::{Category, Tally},
    },
    terminal::seconds,
};

/// This many other clusters are named.
const NAMED_CLUSTERS: usize = 5;

/// Returns the notes about the log as a whole. `unjudged` accounts get no verdict, although it does.
pub fn for_log(log: &LogTotals<'_>, floods: &[FloodFinding], unjudged: usize) -> Vec<String> {
    let tallies = log.tallies;
    let rescued = log.flaws.rescued_records;
    let unreadable = log.flaws.unreadable_records;
    let mut notes = Vec::from_iter(other_clusters(log));
    let missing = log.coverage.missing();
    if !missing.is_zero() {
        let missing = seconds(missing.as_secs_f64());
        notes.push(format!(
            "The log has gaps of {missing} in all, which no rate counts."
        ));
    }
    let between_bursts = log.coverage.between_bursts();
    if !between_bursts.is_zero() {
        notes.push(format!(
            "The log is in bursts, and the {} between them count as idle time. If those are gaps \
             in the export, every rate is too low: estimate one longer piece.",
            seconds(between_bursts.as_secs_f64())
        ));
    }
    notes.extend(brief_floods(log, floods));
    if unjudged > 0 {
        notes.push(format!(
            "No verdict on {}, whose apiserver's log covers under {}.",
            counted(unjudged as u64, "account"),
            seconds(MIN_LENGTH.as_secs_f64())
        ));
    }
    let has_any = |category| {
        tallies
            .iter()
            .any(|tally| tally.cost(category).requests > 0)
    };
    if !has_any(Category::Reads) && !has_any(Category::Lists) {
        notes.push(
            "The log has no reads or lists. If its policy leaves them out, they are missing here too."
                .into(),
        );
    }
    let mut totals = tallies.iter().map(Tally::total);
    if totals.any(|total| total.billed_bytes < total.bytes) {
        notes.push("GKE's Admin Activity log is free, so its records count as $0.".into());
    }
    if rescued > 0 {
        notes.push(format!(
            "Cut short, and counted without bodies: {}.",
            counted(rescued, "record")
        ));
    }
    if unreadable > 0 {
        notes.push(format!(
            "Unreadable, and left out: {}.",
            counted(unreadable, "record")
        ));
    }
    let undated: u64 = tallies.iter().map(|tally| tally.undated).sum();
    if undated > 0 {
        notes.push(format!(
            "{undated} requests have no readable time. They count, but never as saved."
        ));
    }
    notes
}

/// A flood that came and went can be most of a log's requests, and may never come again.
fn brief_floods(log: &LogTotals<'_>, floods: &[FloodFinding]) -> Option<String> {
    let length = log.coverage.length();
    let largest = floods.first()?;
    let is_brief = length >= MIN_LENGTH && 2.0 * largest.seconds < length.as_secs_f64();
    is_brief.then(|| {
        format!(
            "The month assumes that floods recur as in this log: the largest for {} in every {}.",
            seconds(largest.seconds),
            seconds(length.as_secs_f64())
        )
    })
}

fn other_clusters(log: &LogTotals<'_>) -> Option<String> {
    let own = log.cluster.as_deref()?;
    let names = log.clusters.iter().map(String::as_str);
    let mut others: Vec<_> = names.filter(|name| *name != own).collect();
    if others.is_empty() {
        return None;
    }
    if others.len() > NAMED_CLUSTERS {
        others.truncate(NAMED_CLUSTERS);
        others.push("and more");
    }
    Some(format!(
        "The export has {} clusters, and this is only {own}. --cluster picks another: {}.",
        log.clusters.len(),
        others.join(", ")
    ))
}

/// Returns the notes about one account.
pub fn for_account(
    account: &Account,
    saved: &ByPreset<SavedRange>,
    assumed_rights: &BTreeSet<String>,
) -> Vec<String> {
    let mut notes = Vec::new();
    match account.kind() {
        AccountKind::Workload => {}
        AccountKind::Kubernetes => {
            notes.push(
                "It is a part of Kubernetes or its network, so it cannot have a sidecar.".into(),
            );
        }
        AccountKind::Other => notes.push(
            "It is not a pod's service account. If it is a program, `kube-hush run` can start it."
                .into(),
        ),
    }
    if account.has_sidecar {
        notes.push("It has a sidecar already, so the log shows only what that forwards.".into());
    }
    if saved.default.low != saved.default.high || saved.quiet.low != saved.quiet.high {
        notes.push(
            "Each range runs from what the log proves to the most that its missing bodies and \
             rights would allow."
                .into(),
        );
    }
    if !assumed_rights.is_empty() {
        let resources: Vec<_> = assumed_rights.iter().map(String::as_str).collect();
        notes.push(format!(
            "The log does not show a right to watch {}. Only the high end assumes it.",
            resources.join(", ")
        ));
    }
    notes
}
