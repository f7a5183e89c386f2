//! Making a running proxy's report from its counters.

use std::{cmp::Reverse, time::Duration};

use super::{Amount, ClassLine, Rates, Report, ResourceLine};
use crate::{
    engine::{Class, Reason},
    report::{Causes, Counts, Settings, Tally},
};

/// For each class: saved, forwarded, own and avoidable.
#[derive(Clone, Copy, Default)]
pub struct Totals([[Amount; 4]; Class::ALL.len()]);

pub struct Measured<'a> {
    pub settings: &'a Settings,
    pub uptime: Duration,
    pub tally: &'a Tally,
    /// The uptime and the totals from which the recent rates count.
    pub earlier: (Duration, Totals),
}

impl Totals {
    pub fn of(settings: &Settings, tally: &Tally) -> Self {
        let mut totals = Self::default();
        for (class, counts) in tally.classes() {
            totals.0[class as usize] = amounts(settings, counts);
        }
        totals
    }
}

/// In observe mode, what would have been saved counts as saved and not as forwarded.
fn amounts(settings: &Settings, counts: &Counts) -> [Amount; 4] {
    let saved = match settings.observe_only {
        true => counts.saveable,
        false => counts.saved,
    };
    let rest = Amount::from(counts.forwarded) - counts.saveable.into();
    [
        saved.into(),
        rest,
        counts.own.into(),
        counts.avoidable.into(),
    ]
}

impl Measured<'_> {
    pub fn report(&self, causes: Causes, account: Option<String>) -> Report {
        let (settings, rows) = (self.settings, self.tally.rows());
        let recent_seconds = self.uptime.saturating_sub(self.earlier.0).as_secs_f64();
        let classes = self.classes(recent_seconds);
        let ([mut saved, mut forwarded, mut own], mut recent) =
            ([Amount::default(); 3], Rates::default());
        for line in &classes {
            saved += line.saved;
            forwarded += line.forwarded;
            own += line.own;
            recent += line.recent;
        }
        Report {
            version: env!("CARGO_PKG_VERSION").into(),
            mode: settings.mode().into(),
            audit_profile: settings.audit.profile.label().into(),
            uptime_seconds: self.uptime.as_secs_f64(),
            account,
            saved,
            forwarded,
            own,
            recent_seconds,
            recent,
            net_requests_per_day: recent.net().requests_per_day,
            net_audit_bytes_per_day: recent.net().audit_bytes_per_day,
            mismatches: rows.iter().map(|row| row.mismatches).sum(),
            coalesced_events: rows.iter().map(|row| row.coalesced).sum(),
            classes,
            resources: self.resources(),
            causes,
            is_of_first_release: false,
        }
    }

    fn classes(&self, recent_seconds: f64) -> Vec<ClassLine> {
        let line = |(class, counts): (Class, _)| {
            let (now, then) = (
                amounts(self.settings, counts),
                self.earlier.1.0[class as usize],
            );
            let ([saved, forwarded, own, _], remedy) =
                (now, self.settings.remedies.for_class(class));
            ClassLine {
                class: class.label().into(),
                saved,
                forwarded,
                own,
                recent: Rates::over(recent_seconds, std::array::from_fn(|at| now[at] - then[at])),
                flag: remedy.map(|remedy| remedy.flag().into()),
            }
        };
        self.tally.classes().map(line).collect()
    }

    fn resources(&self) -> Vec<ResourceLine> {
        let mut lines = Vec::new();
        for row in self.tally.rows() {
            for (verb, counts) in &row.verbs {
                let [saved, forwarded, ..] = amounts(self.settings, counts);
                let reasons = counts.reasons().filter(|it| it.0 != Reason::Observed);
                let top_reason = reasons.max_by_key(|(_, count)| *count);
                lines.push(ResourceLine {
                    verb: verb.as_str().into(),
                    resource: row.resource().to_string(),
                    saved: saved.requests,
                    forwarded: forwarded.requests,
                    saved_audit_bytes: saved.audit_bytes,
                    top_reason: top_reason.map(|(reason, _)| reason.label().into()),
                });
            }
        }
        lines.retain(|line| line.requests() > 0);
        lines.sort_by_key(|line| Reverse(line.requests()));
        lines
    }
}

impl ResourceLine {
    pub(super) fn requests(&self) -> u64 {
        self.saved.saturating_add(self.forwarded)
    }
}
