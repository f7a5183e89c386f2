//! What a report comes to: the share that is saved, its price, and whether that pays.

use serde::Serialize;

use super::Report;
use crate::report::worth;

#[derive(Debug, Serialize)]
pub struct PricedReport {
    pub verdict: Verdict,
    /// Net, at the recent rate, and of all that the operator sends.
    pub saved_share: Share,
    pub(super) price_per_gb: f64,
    pub net_dollars_per_month: f64,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pays,
    DoesNotPay,
    /// No request has ever been served.
    Unused,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Share {
    pub requests: f64,
    pub audit_bytes: f64,
}

impl Report {
    pub fn priced(self, price_per_gb: f64) -> PricedReport {
        let (net, all) = (self.recent.net(), self.recent.direct());
        let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        PricedReport {
            verdict: match worth::is_worth_a_sidecar(net.requests_per_day, all.requests_per_day) {
                _ if self.seconds_unused().is_some() => Verdict::Unused,
                true => Verdict::Pays,
                false => Verdict::DoesNotPay,
            },
            saved_share: Share {
                requests: share(net.requests_per_day, all.requests_per_day),
                audit_bytes: share(net.audit_bytes_per_day, all.audit_bytes_per_day),
            },
            price_per_gb,
            net_dollars_per_month: monthly(self.net_audit_bytes_per_day, price_per_gb),
            report: self,
        }
    }
}

impl PricedReport {
    pub fn net_requests_per_day(&self) -> f64 {
        self.report.net_requests_per_day
    }

    /// A few words for a table.
    pub fn summary(&self) -> &'static str {
        match (self.verdict, self.report.is_observing()) {
            (Verdict::Unused, _) => "gets no requests",
            (Verdict::Pays, false) => "pays",
            (Verdict::Pays, true) => "would pay (observe mode)",
            (Verdict::DoesNotPay, false) => "not paying for itself",
            (Verdict::DoesNotPay, true) => "would not pay (observe mode)",
        }
    }
}

pub(super) fn monthly(bytes_a_day: f64, price_per_gb: f64) -> f64 {
    worth::dollars(bytes_a_day * worth::DAYS_A_MONTH, price_per_gb)
}
