//! Making a running proxy's report from its counters.

use std::{cmp::Reverse, time::Duration};

use super::{
    ClassLine, Report, ResourceLine,
    rates::{Rate, Rates},
};
use crate::{
    engine::{CalmCounts, Class, Flood, Reason},
    report::{
        amount::Amount,
        causes::Causes,
        counters::{Counts, Sample, Tally},
        floods,
        settings::Settings,
    },
};

/// [`Counts`] as the report shows them.
///
/// The metrics say what did happen. The report of a proxy in observe mode says what would have
/// happened in enforce mode.
#[derive(Clone, Copy, Default)]
struct Totals {
    saved: Amount,
    forwarded: Amount,
    own: Amount,
    avoidable: Amount,
}

impl Totals {
    fn of(settings: &Settings, counts: &Counts) -> Self {
        let saved = if settings.observe_only {
            counts.saveable
        } else {
            counts.saved
        };
        Self {
            saved,
            forwarded: counts.forwarded - counts.saveable,
            own: counts.own,
            avoidable: counts.avoidable,
        }
    }

    /// The rates at which the totals have grown from `earlier`, which was `seconds` ago.
    fn rates_since(&self, earlier: &Self, seconds: f64) -> Rates {
        Rates {
            saved: Rate::of(self.saved - earlier.saved, seconds),
            forwarded: Rate::of(self.forwarded - earlier.forwarded, seconds),
            own: Rate::of(self.own - earlier.own, seconds),
            avoidable: Rate::of(self.avoidable - earlier.avoidable, seconds),
        }
    }
}

/// The totals of every class at one time. A later report takes its recent rates from them.
#[derive(Clone, Copy, Default)]
pub struct ClassTotals([Totals; Class::ALL.len()]);

impl ClassTotals {
    /// Copies the totals that `tally` has now.
    pub fn of(settings: &Settings, tally: &Tally) -> Self {
        let mut totals = Self::default();
        for (class, counts) in tally.classes() {
            totals.0[class as usize] = Totals::of(settings, counts);
        }
        totals
    }
}

/// Everything that a proxy's report is made from.
pub struct Snapshot<'a> {
    pub settings: &'a Settings,
    pub uptime: Duration,
    pub tally: &'a Tally,
    /// The totals from which the recent rates count.
    pub window_start: Sample<ClassTotals>,
    pub causes: Causes,
    pub floods: Vec<Flood>,
    pub calmed: CalmCounts,
    /// How many withheld answers were compared with the apiserver's.
    pub compared: u64,
    /// The user that the proxy acts as, if a refusal has named it.
    pub account: Option<String>,
    pub address_copied_to: Option<String>,
}

impl Snapshot<'_> {
    /// Makes the report. Its overall figures are the sums of the classes' figures.
    pub fn into_report(self) -> Report {
        let classes = self.class_lines();
        let mut saved = Amount::default();
        let mut forwarded = Amount::default();
        let mut own = Amount::default();
        let mut recent = Rates::default();
        for line in &classes {
            saved += line.saved;
            forwarded += line.forwarded;
            own += line.own;
            recent += line.recent;
        }
        let rows = self.tally.rows();
        Report {
            version: env!("CARGO_PKG_VERSION").into(),
            mode: self.settings.mode().into(),
            audit_profile: self.settings.audit.profile.label().into(),
            uptime_seconds: self.uptime.as_secs_f64(),
            saved,
            forwarded,
            own,
            recent_seconds: self.recent_seconds(),
            recent,
            net_requests_per_day: recent.net().requests_per_day,
            net_audit_bytes_per_day: recent.net().audit_bytes_per_day,
            compared: Some(self.compared),
            mismatched_resources: rows
                .iter()
                .filter(|row| row.mismatches > 0)
                .map(|row| row.resource().to_string())
                .filter(|resource| !resource.is_empty())
                .collect(),
            mismatches: rows.iter().map(|row| row.mismatches).sum(),
            coalesced_events: rows.iter().map(|row| row.coalesced_events).sum(),
            classes,
            resources: self.resource_lines(),
            account: self.account,
            address_copied_to: self.address_copied_to,
            causes: self.causes,
            floods: floods::lines(self.floods),
            calmed: self.calmed,
        }
    }

    fn recent_seconds(&self) -> f64 {
        self.uptime
            .saturating_sub(self.window_start.uptime)
            .as_secs_f64()
    }

    fn class_lines(&self) -> Vec<ClassLine> {
        let mut lines = Vec::new();
        for (class, counts) in self.tally.classes() {
            let totals = Totals::of(self.settings, counts);
            let earlier = &self.window_start.counters.0[class as usize];
            let remedy = self.settings.remedies.for_class(class);
            lines.push(ClassLine {
                class: class.label().into(),
                saved: totals.saved,
                forwarded: totals.forwarded,
                own: totals.own,
                recent: totals.rates_since(earlier, self.recent_seconds()),
                flag: remedy.map(|remedy| remedy.flag().into()),
            });
        }
        lines
    }

    fn resource_lines(&self) -> Vec<ResourceLine> {
        let mut lines = Vec::new();
        for row in self.tally.rows() {
            for (verb, counts) in &row.verbs {
                let totals = Totals::of(self.settings, counts);
                lines.push(ResourceLine {
                    verb: verb.as_str().into(),
                    resource: row.resource().to_string(),
                    saved: totals.saved.requests,
                    forwarded: totals.forwarded.requests,
                    saved_audit_bytes: totals.saved.audit_bytes,
                    top_reason: top_reason(counts).map(|reason| reason.label().into()),
                });
            }
        }
        // The tally also has verbs that only the proxy itself has used.
        lines.retain(|line| line.requests() > 0);
        lines.sort_by_key(|line| Reverse(line.requests()));
        lines
    }
}

/// The most frequent reason for a forward. `Observed` is none, since the report counts it as saved.
fn top_reason(counts: &Counts) -> Option<Reason> {
    counts
        .reasons()
        .filter(|(reason, _)| *reason != Reason::Observed)
        .max_by_key(|(_, count)| *count)
        .map(|(reason, _)| reason)
}
