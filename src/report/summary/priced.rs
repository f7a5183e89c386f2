//! What a report comes to: the share that is saved, its price, and whether the sidecar pays.

use serde::Serialize;

use super::Report;
use crate::report::worth;

/// A [`Report`] with its conclusions. It prints as the tables of `kube-hush report`.
#[derive(Debug, Serialize)]
pub struct PricedReport {
    pub verdict: Payoff,
    /// The recent net saving, as a share of all that the operator sends.
    pub saved_share: Share,
    /// The dollars for 2^30 bytes of audit log.
    pub price_per_gb: f64,
    pub net_dollars_per_month: f64,
    #[serde(flatten)]
    pub report: Report,
}

/// Whether a sidecar pays for itself, by [`worth::is_worth_a_sidecar`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Payoff {
    Pays,
    DoesNotPay,
    /// The sidecar has never served a request.
    Unused,
}

/// A share of the requests and of their audit log. 1 is all, and a net loss is negative.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Share {
    pub requests: f64,
    pub audit_bytes: f64,
}

impl Report {
    /// Draws the conclusions, for an audit log that costs `price_per_gb` dollars.
    pub fn priced(self, price_per_gb: f64) -> PricedReport {
        let net = self.recent.net();
        let all = self.recent.without_proxy();
        let verdict = if self.seconds_unused().is_some() {
            Payoff::Unused
        } else if worth::is_worth_a_sidecar(net.requests_per_day, all.requests_per_day) {
            Payoff::Pays
        } else {
            Payoff::DoesNotPay
        };
        PricedReport {
            verdict,
            saved_share: Share {
                requests: share(net.requests_per_day, all.requests_per_day),
                audit_bytes: share(net.audit_bytes_per_day, all.audit_bytes_per_day),
            },
            price_per_gb,
            net_dollars_per_month: worth::dollars_a_month(
                self.net_audit_bytes_per_day,
                price_per_gb,
            ),
            report: self,
        }
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl PricedReport {
    /// The local answers a day, less the proxy's own requests.
    pub fn net_requests_per_day(&self) -> f64 {
        self.report.net_requests_per_day
    }
}
