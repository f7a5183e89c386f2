//! What a report comes to: the share that is saved, its price, and whether the sidecar pays.

use serde::Serialize;

use super::{Comparison, Report};
use crate::report::{amount::Amount, worth};

/// A [`Report`] with its conclusions. It prints as the tables of `kube-hush report`.
#[derive(Debug, Serialize)]
pub struct PricedReport {
    pub verdict: Payoff,
    /// `None` unless the proxy runs in observe mode.
    pub comparison: Option<Comparison>,
    /// The step that leaves observe mode, once the comparison speaks for it.
    pub to_enforce: Option<String>,
    /// The recent net saving, as a share of all that the operator sends. While it is too early for
    /// rates, it counts from the start.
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
    /// The sidecar has run too briefly for rates.
    TooEarly,
}

/// A share of the requests and of their audit log. 1 is all, and a net loss is negative.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Share {
    pub requests: f64,
    pub audit_bytes: f64,
}

impl Report {
    /// Draws the conclusions, for an audit log that costs `price_per_gb` dollars.
    pub fn priced(mut self, price_per_gb: f64) -> PricedReport {
        self.drop_early_rates();
        let net = self.recent.net();
        let all = self.recent.without_proxy();
        let verdict = if self.seconds_unused().is_some() {
            Payoff::Unused
        } else if self.is_too_early() {
            Payoff::TooEarly
        } else if worth::is_worth_a_sidecar(net.requests_per_day, all.requests_per_day) {
            Payoff::Pays
        } else {
            Payoff::DoesNotPay
        };
        let saved_share = if self.is_too_early() {
            self.share_since_start()
        } else {
            Share {
                requests: share(net.requests_per_day, all.requests_per_day),
                audit_bytes: share(net.audit_bytes_per_day, all.audit_bytes_per_day),
            }
        };
        let comparison = self.comparison();
        let may_enforce = comparison == Some(Comparison::AllRight);
        PricedReport {
            verdict,
            comparison,
            to_enforce: may_enforce.then(|| "start the proxy with --mode enforce".into()),
            saved_share,
            price_per_gb,
            net_dollars_per_month: worth::dollars_a_month(
                self.net_audit_bytes_per_day,
                price_per_gb,
            ),
            report: self,
        }
    }

    fn share_since_start(&self) -> Share {
        let net_share = |count: fn(Amount) -> u64| {
            let [saved, forwarded, own] =
                [self.saved, self.forwarded, self.own].map(|amount| count(amount) as f64);
            share(saved - own, saved + forwarded)
        };
        Share {
            requests: net_share(|amount| amount.requests),
            audit_bytes: net_share(|amount| amount.audit_bytes),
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
