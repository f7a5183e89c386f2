//! What was saved, and why the rest was not. The types here are the JSON of `report --json`.

mod amounts;
mod measure;
mod merge;
mod rbac;
mod table;
#[cfg(test)]
mod tests;
mod verdict;

use amounts::{Amount, Rates};
pub use measure::{Measured, Totals};
use serde::{Deserialize, Serialize};
pub use verdict::PricedReport;

use crate::report::Causes;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    version: String,
    mode: String,
    audit_profile: String,
    uptime_seconds: f64,
    /// The user that RBAC has refused a watch to.
    pub account: Option<String>,
    /// In observe mode, what would have been saved. It is then left out of `forwarded`.
    saved: Amount,
    forwarded: Amount,
    own: Amount,
    /// The first release has none of the next two, nor classes.
    #[serde(default)]
    recent_seconds: f64,
    #[serde(default)]
    recent: Rates,
    net_requests_per_day: f64,
    net_audit_bytes_per_day: f64,
    mismatches: u64,
    coalesced_events: u64,
    #[serde(default)]
    classes: Vec<ClassLine>,
    resources: Vec<ResourceLine>,
    #[serde(flatten)]
    causes: Causes,
    #[serde(skip)]
    is_of_first_release: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct ClassLine {
    class: String,
    saved: Amount,
    forwarded: Amount,
    own: Amount,
    #[serde(default)]
    recent: Rates,
    /// The flag that is off, and would answer `recent.avoidable`.
    flag: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct ResourceLine {
    verb: String,
    resource: String,
    saved: u64,
    forwarded: u64,
    saved_audit_bytes: u64,
    /// The most frequent reason for a forward.
    top_reason: Option<String>,
}

impl Report {
    /// What an older proxy does not say is made from what it does.
    pub fn read(json: &[u8]) -> serde_json::Result<Self> {
        let mut report: Self = serde_json::from_slice(json)?;
        if report.recent_seconds == 0.0 {
            report.is_of_first_release = true;
            let seconds = report.uptime_seconds;
            let mean = |saved, forwarded, own| {
                Rates::over(seconds, [saved, forwarded, own, Amount::default()])
            };
            report.recent_seconds = seconds;
            report.recent = mean(report.saved, report.forwarded, report.own);
            for line in &mut report.classes {
                line.recent = mean(line.saved, line.forwarded, line.own);
            }
            report.causes.infer_rights();
        }
        Ok(report)
    }

    pub fn is_older_than_this_program(&self) -> bool {
        let numbers = |version: &str| {
            Vec::from_iter(
                version
                    .split(['.', '-'])
                    .map_while(|it| it.parse::<u64>().ok()),
            )
        };
        self.is_of_first_release || numbers(&self.version) < numbers(env!("CARGO_PKG_VERSION"))
    }

    /// `None` once a request has been served.
    pub fn seconds_unused(&self) -> Option<f64> {
        self.resources.is_empty().then_some(self.uptime_seconds)
    }

    pub fn lacks_rights(&self) -> bool {
        !self.causes.missing_rights.is_empty()
    }

    fn is_observing(&self) -> bool {
        self.mode == "observe"
    }
}
