//! What was saved, and why the rest was not. The types here are the JSON of `report --json`.

mod table;

use std::{cmp::Reverse, time::Duration};

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::engine::{
    Reason,
    savings::{Causes, Counts, Tally, Volume},
};

const SECONDS_A_DAY: f64 = 86_400.0;
const DAYS_A_MONTH: f64 = 30.0;
/// As AWS bills it.
const BYTES_A_GB: f64 = (1u64 << 30) as f64;

#[derive(Debug, Deserialize, Serialize)]
pub struct Report {
    version: String,
    mode: String,
    audit_profile: String,
    uptime_seconds: f64,
    /// In observe mode, what would have been saved. It is then left out of `forwarded`.
    saved: Amount,
    forwarded: Amount,
    own: Amount,
    net_requests_per_day: f64,
    net_audit_bytes_per_day: f64,
    mismatches: u64,
    coalesced_events: u64,
    /// The first release has none.
    #[serde(default)]
    classes: Vec<ClassLine>,
    resources: Vec<ResourceLine>,
    #[serde(flatten)]
    causes: Causes,
}

#[derive(Debug, Serialize)]
pub struct PricedReport {
    price_per_gb: f64,
    net_dollars_per_month: f64,
    #[serde(flatten)]
    report: Report,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Amount {
    requests: u64,
    audit_bytes: u64,
}

#[derive(Debug, Deserialize, Serialize)]
struct ClassLine {
    class: String,
    saved: Amount,
    forwarded: Amount,
    own: Amount,
}

#[derive(Debug, Deserialize, Serialize)]
struct ResourceLine {
    verb: String,
    resource: String,
    saved: u64,
    forwarded: u64,
    saved_audit_bytes: u64,
    /// The most frequent reason for a forward.
    top_reason: Option<String>,
}

impl Amount {
    fn add(&mut self, volume: Volume) {
        self.requests += volume.requests;
        self.audit_bytes += volume.audit_bytes;
    }
}

impl From<Volume> for Amount {
    fn from(
        Volume {
            requests,
            audit_bytes,
        }: Volume,
    ) -> Self {
        Self {
            requests,
            audit_bytes,
        }
    }
}

/// What was saved, or in observe mode would have been, and the forwards without those.
fn split(settings: &Settings, counts: &Counts) -> (Volume, Volume) {
    let rest = Volume {
        requests: counts.forwarded.requests - counts.saveable.requests,
        audit_bytes: counts.forwarded.audit_bytes - counts.saveable.audit_bytes,
    };
    match settings.observe_only {
        true => (counts.saveable, rest),
        false => (counts.saved, rest),
    }
}

fn classes(settings: &Settings, tally: &Tally) -> Vec<ClassLine> {
    let lines = tally.classes().map(|(class, counts)| {
        let (saved, forwarded) = split(settings, counts);
        ClassLine {
            class: class.label().into(),
            saved: saved.into(),
            forwarded: forwarded.into(),
            own: counts.own.into(),
        }
    });
    lines.collect()
}

impl Report {
    pub(super) fn new(
        settings: &Settings,
        uptime: Duration,
        tally: &Tally,
        causes: Causes,
    ) -> Self {
        let [mut saved, mut forwarded, mut own] = [Amount::default(); 3];
        let mut resources = Vec::new();
        for row in tally.rows() {
            for (verb, counts) in &row.verbs {
                let (spared, rest) = split(settings, counts);
                saved.add(spared);
                forwarded.add(rest);
                own.add(counts.own);
                let reasons = counts
                    .reasons()
                    .filter(|(reason, _)| *reason != Reason::Observed);
                let top_reason = reasons.max_by_key(|(_, count)| *count);
                resources.push(ResourceLine {
                    verb: verb.as_str().into(),
                    resource: row.resource().to_string(),
                    saved: spared.requests,
                    forwarded: rest.requests,
                    saved_audit_bytes: spared.audit_bytes,
                    top_reason: top_reason.map(|(reason, _)| reason.label().into()),
                });
            }
        }
        resources.retain(|line| line.saved + line.forwarded > 0);
        resources.sort_by_key(|line| Reverse(line.saved + line.forwarded));
        let uptime_seconds = uptime.as_secs_f64().max(f64::EPSILON);
        let net_a_day =
            |saved: u64, own: u64| (saved as f64 - own as f64) * SECONDS_A_DAY / uptime_seconds;
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            mode: settings.mode().into(),
            audit_profile: settings.audit.profile.label().into(),
            uptime_seconds,
            saved,
            forwarded,
            own,
            net_requests_per_day: net_a_day(saved.requests, own.requests),
            net_audit_bytes_per_day: net_a_day(saved.audit_bytes, own.audit_bytes),
            mismatches: tally.rows().iter().map(|row| row.mismatches).sum(),
            coalesced_events: tally.rows().iter().map(|row| row.coalesced).sum(),
            classes: classes(settings, tally),
            resources,
            causes,
        }
    }

    pub fn priced(self, price_per_gb: f64) -> PricedReport {
        let gb_a_month = self.net_audit_bytes_per_day * DAYS_A_MONTH / BYTES_A_GB;
        PricedReport {
            price_per_gb,
            net_dollars_per_month: gb_a_month * price_per_gb,
            report: self,
        }
    }
}
