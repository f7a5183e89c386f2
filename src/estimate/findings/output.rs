//! The result of an estimate. These types are the JSON of `-o json`, which `docs/estimate.md` lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::AddAssign,
};

use serde::Serialize;

use super::{flaws::NoVerdict, floods::FloodFinding};
use crate::estimate::{
    accounts::AccountKind,
    scenario::{ByPreset, Preset},
    tally::Category,
    top_objects::TopObject,
};

/// The estimate for one cluster.
#[derive(Serialize)]
pub struct Findings {
    /// `None` if the input names no cluster.
    pub(super) cluster: Option<String>,
    /// Every cluster that the input names.
    pub(super) clusters: Vec<String>,
    pub(super) no_verdict: Option<NoVerdict>,
    /// The requests of the whole cluster, whichever accounts are selected.
    pub(super) total: Amount,
    /// The requests of the accounts below.
    pub(super) requests: u64,
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    /// The time that the log covers.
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
    pub kind: AccountKind,
    pub workloads: Vec<String>,
    /// The time in which the log would have shown its requests.
    pub seconds: f64,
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
    /// The resources on which the high end assumes a right to watch.
    pub assumed_rights: BTreeSet<String>,
    pub verdict: Worth,
    #[serde(skip)]
    pub has_sidecar: bool,
    /// The flags whose saving stands for the account in a summary.
    #[serde(skip)]
    pub preset: Preset,
    /// Its requests in each slice of the covered time.
    #[serde(skip)]
    pub timeline: Vec<u64>,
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
    /// `None` if the log gets no verdict.
    pub per_day: Option<PerDay>,
}

/// An amount, scaled from the length of the log to 24 hours.
#[derive(Clone, Copy, Default, Serialize)]
pub struct PerDay {
    pub requests: f64,
    pub bytes: f64,
    pub dollars: f64,
}

impl AddAssign for PerDay {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.bytes += other.bytes;
        self.dollars += other.dollars;
    }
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Worth {
    #[serde(rename = "worth")]
    Yes,
    /// Only at the high end of its range.
    #[serde(rename = "perhaps")]
    Perhaps,
    #[serde(rename = "not_worth")]
    No,
    /// The log is too short, cut off or without times.
    #[serde(rename = "unknown")]
    Unknown,
}

impl Worth {
    /// Whether the account should try a sidecar.
    pub fn is_advised(self) -> bool {
        matches!(self, Self::Yes | Self::Perhaps)
    }
}
