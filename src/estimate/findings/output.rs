//! The result of an estimate. These types are the JSON of `--json`, which `docs/estimate.md` lists.

use std::collections::BTreeMap;

use serde::Serialize;

use super::floods::FloodFinding;
use crate::estimate::{scenario::ByPreset, tally::Category, top_objects::TopObject};

/// The estimate for a whole log. `Display` gives the text, and `Serialize` the JSON.
#[derive(Serialize)]
pub struct Findings {
    /// The requests of the accounts below.
    pub(super) requests: u64,
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    /// The time between `from` and `to`.
    pub(super) seconds: f64,
    pub(super) price_per_gb: f64,
    /// Records that were truncated, and still count.
    pub(super) rescued_records: u64,
    /// Records that were left out.
    pub(super) unreadable_records: u64,
    pub(super) notes: Vec<String>,
    /// The largest comes first.
    pub(super) floods: Vec<FloodFinding>,
    /// The account that a sidecar could save most comes first.
    pub(super) accounts: Vec<AccountFinding>,
}

/// The estimate for one account.
#[derive(Serialize)]
pub struct AccountFinding {
    pub user: String,
    /// `None` unless the user is a service account.
    pub namespace: Option<String>,
    pub workloads: Vec<String>,
    #[serde(flatten)]
    pub total: Amount,
    /// The total, split by what the requests did.
    pub split: BTreeMap<Category, Amount>,
    /// The failed requests by status, and the created objects by resource.
    pub errors: BTreeMap<u16, u64>,
    pub creates: BTreeMap<String, u64>,
    /// This leaves out what `--calm` saves.
    pub saved: ByPreset<SavedRange>,
    /// The sum over its floods.
    pub calm_saves_high: u64,
    pub verdict: Worth,
    /// The command to run next. `None` if a sidecar is not worth it.
    pub command: Option<String>,
    pub notes: Vec<String>,
    pub top_objects: Vec<TopObject>,
}

/// A number of requests and their audit bytes, over the log and per day.
#[derive(Clone, Copy, Serialize)]
pub struct Amount {
    pub requests: u64,
    pub bytes: u64,
    /// `None` if the log is too short for daily figures.
    pub per_day: Option<PerDay>,
}

/// An amount, scaled from the length of the log to 24 hours.
#[derive(Clone, Copy, Serialize)]
pub struct PerDay {
    pub requests: f64,
    pub bytes: f64,
    pub dollars: f64,
}

/// What one preset would save, net of the sidecar's own requests and never under 0.
#[derive(Clone, Copy, Serialize)]
pub struct SavedRange {
    /// The requests saved over the log, at the low end.
    pub low: u64,
    /// The requests saved over the log, at the high end.
    pub high: u64,
    pub low_bytes: u64,
    pub high_bytes: u64,
    pub low_per_day: Option<PerDay>,
    pub high_per_day: Option<PerDay>,
}

/// Whether an account is worth a sidecar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Worth {
    #[serde(rename = "worth")]
    Yes,
    /// Only at the high end of its range.
    #[serde(rename = "perhaps")]
    Perhaps,
    #[serde(rename = "not_worth")]
    No,
}
