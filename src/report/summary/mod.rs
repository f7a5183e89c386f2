//! The report as data. The types here are the JSON that a sidecar serves at `/report`, and that
//! `kube-hush report --json` prints. `docs/report.md` lists their fields, so the names must stay.
//!
//! Start at [`Report`]. It goes through these files in turn:
//!
//! 1. [`snapshot`] makes it from a running proxy's counters.
//! 2. [`read`] parses it on the side of the command.
//! 3. [`merge`] adds up the reports of several pods.
//! 4. [`priced`] adds the dollars, and whether the sidecar pays for itself. [`comparison`] adds
//!    the verdict of observe mode.
//!
//! A report that was read can hold any numbers and any text, so no sum here may overflow.

mod comparison;
mod merge;
mod priced;
mod rates;
mod read;
mod snapshot;

use std::collections::BTreeSet;

pub use comparison::Comparison;
pub use priced::{Payoff, PricedReport};
use rates::Rates;
pub use read::ReadError;
use serde::{Deserialize, Serialize};
pub use snapshot::{ClassTotals, Snapshot};

use super::{amount::Amount, causes::Causes, floods::FloodLine};
use crate::engine::CalmCounts;

/// Until a proxy has run for this long, its traffic is mostly an operator's start, which says
/// nothing about a day.
pub const MIN_SECONDS_FOR_RATES: f64 = 300.0;

/// What one proxy has saved and forwarded, or the sum for several.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    /// The proxy's release. In a sum, this and the next two are `mixed` if the proxies differ.
    pub version: String,
    /// The value of `--mode`.
    pub mode: String,
    /// The value of `--audit-profile`.
    pub audit_profile: String,
    pub uptime_seconds: f64,
    /// The user that the proxy acts as. The proxy knows it only once RBAC has refused it a watch.
    pub account: Option<String>,
    /// The last workload into which the operator has copied the proxy's loopback address.
    #[serde(default)]
    pub address_copied_to: Option<String>,
    /// The local answers since the start. In observe mode, this is what would have been answered,
    /// and those requests are left out of `forwarded`.
    pub saved: Amount,
    /// The forwards since the start.
    pub forwarded: Amount,
    /// The proxy's own requests since the start.
    pub own: Amount,
    /// How far back `recent` looks.
    pub recent_seconds: f64,
    pub recent: Rates,
    /// With the next field, the recent rate of local answers less that of own requests.
    pub net_requests_per_day: f64,
    pub net_audit_bytes_per_day: f64,
    /// How many withheld answers were compared with the apiserver's, in observe mode. `None` if
    /// the proxy's release does not count them.
    #[serde(default)]
    pub compared: Option<u64>,
    /// How many of those differed.
    pub mismatches: u64,
    /// The resources on which they did, as `--exclude` names them.
    #[serde(default)]
    pub mismatched_resources: BTreeSet<String>,
    /// How many watch events were held, and replaced by a later one.
    pub coalesced_events: u64,
    /// The floods of the last minute or so, the busiest first.
    #[serde(default)]
    pub floods: Vec<FloodLine>,
    /// How much `--calm` has slowed since the start, or in observe mode would have.
    #[serde(default)]
    pub calmed: CalmCounts,
    /// A line for every class of request.
    pub classes: Vec<ClassLine>,
    /// A line for each verb and resource that a client has used, the busiest first.
    pub resources: Vec<ResourceLine>,
    #[serde(flatten)]
    pub causes: Causes,
}

/// The part of a [`Report`]'s figures that belongs to one class of request, such as `writes`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ClassLine {
    pub class: String,
    pub saved: Amount,
    pub forwarded: Amount,
    pub own: Amount,
    pub recent: Rates,
    /// The flag that is off, and would answer `recent.avoidable`.
    pub flag: Option<String>,
}

/// The clients' requests with one verb on one resource, since the start.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ResourceLine {
    pub verb: String,
    /// Empty for the paths that name no resource.
    pub resource: String,
    pub saved: u64,
    pub forwarded: u64,
    pub saved_audit_bytes: u64,
    /// The most frequent reason for a forward, if there was a forward.
    pub top_reason: Option<String>,
}

impl Report {
    /// For how many seconds the proxy has run without serving a request. `None` once it has served one.
    pub fn seconds_unused(&self) -> Option<f64> {
        self.resources.is_empty().then_some(self.uptime_seconds)
    }

    /// Whether the proxy has run too briefly for rates. A sum has, only if all its proxies have.
    pub fn is_too_early(&self) -> bool {
        self.uptime_seconds < MIN_SECONDS_FOR_RATES
    }

    /// Sets every rate to zero if it is too early for rates, so that none is shown or added up.
    fn drop_early_rates(&mut self) {
        if !self.is_too_early() {
            return;
        }
        self.recent = Rates::default();
        self.net_requests_per_day = 0.0;
        self.net_audit_bytes_per_day = 0.0;
        for line in &mut self.classes {
            line.recent = Rates::default();
        }
    }

    /// Whether the proxy needs a watch that RBAC refuses.
    pub fn lacks_rights(&self) -> bool {
        !self.causes.missing_rights.is_empty()
    }

    /// Whether the proxy runs with `--mode observe`.
    pub fn is_observing(&self) -> bool {
        self.mode == "observe"
    }
}

impl ResourceLine {
    /// All of the line's requests, whether saved or forwarded.
    pub fn requests(&self) -> u64 {
        self.saved.saturating_add(self.forwarded)
    }
}
