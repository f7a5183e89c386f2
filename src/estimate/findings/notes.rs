//! The caveats that are printed with the figures.

use std::{collections::BTreeSet, time::Duration};

use super::output::SavedRange;
use crate::{
    estimate::{
        accounts::Account,
        scenario::ByPreset,
        tally::{Category, Tally},
    },
    terminal,
};

/// Most operators repeat themselves within minutes, and a sidecar needs a few repeats to learn.
const MIN_RELIABLE_LENGTH: Duration = Duration::from_hours(1);

/// Returns the notes about the log as a whole. `tallies` includes the accounts not selected.
pub fn for_log(tallies: &[Tally], length: Duration, rescued: u64, unreadable: u64) -> Vec<String> {
    let mut notes = Vec::new();
    if length < MIN_RELIABLE_LENGTH {
        let length = terminal::seconds(length.as_secs_f64());
        notes.push(format!(
            "The log is too short to be sure: it covers {length}. A sidecar learns from each \
             request's first few repeats, so an hour or more shows more of what it would save."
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
            "{rescued} records were cut short. They count, without their bodies."
        ));
    }
    if unreadable > 0 {
        notes.push(format!(
            "{unreadable} records were unreadable, and are left out."
        ));
    }
    let undated: u64 = tallies.iter().map(|tally| tally.undated).sum();
    if undated > 0 {
        notes.push(format!(
            "{undated} requests have no time in RFC 3339 form. They count, but never as saved."
        ));
    }
    notes
}

/// Returns the notes about one account.
pub fn for_account(
    account: &Account,
    saved: &ByPreset<SavedRange>,
    assumed_rights: &BTreeSet<String>,
) -> Vec<String> {
    let mut notes = Vec::new();
    if !account.can_have_sidecar() {
        notes.push("It is no pod, so it cannot have a sidecar.".into());
    }
    if account.has_sidecar {
        notes.push("It has a sidecar already, so the log shows only what that forwards.".into());
    }
    if saved.default.low != saved.default.high || saved.quiet.low != saved.quiet.high {
        notes.push(
            "The log lacks some bodies, so each range runs from what is proven to the most that \
             could be."
                .into(),
        );
    }
    if !assumed_rights.is_empty() {
        let resources: Vec<_> = assumed_rights.iter().map(String::as_str).collect();
        notes.push(format!(
            "The log does not show a right to watch {}. The savings assume it.",
            resources.join(", ")
        ));
    }
    notes
}
