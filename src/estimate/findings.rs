//! The result, and the advice that follows from it. The types here are the JSON of `estimate --json`.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{
    accounts::Account,
    read::Timestamp,
    savings::{Saved, TopObject, Yield},
    traffic::{Cost, Kind, Tally},
};
use crate::{
    api::account::ServiceAccount,
    report::worth::{
        SECONDS_A_DAY, {self},
    },
    terminal,
};

/// Most operators repeat themselves within minutes, and a sidecar needs a few repeats to learn.
const LONG_ENOUGH: Duration = Duration::from_hours(1);
/// A shorter log gets no daily figures at all.
const LONG_ENOUGH_FOR_RATES: Duration = Duration::from_secs(5);
/// The preset has its prices, so it is advised only if it saves this many times as much.
const QUIET_GAIN: f64 = 1.25;

#[derive(Serialize)]
pub struct Findings {
    pub(super) requests: u64,
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    pub(super) seconds: f64,
    pub(super) price_per_gb: f64,
    rescued_records: u64,
    unreadable_records: u64,
    pub(super) notes: Vec<String>,
    /// The one that a sidecar could save most comes first.
    pub(super) accounts: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub user: String,
    pub namespace: Option<String>,
    pub workloads: Vec<String>,
    #[serde(flatten)]
    pub all: Amount,
    pub split: BTreeMap<Kind, Amount>,
    pub saved: ByPreset,
    pub verdict: Verdict,
    pub command: Option<String>,
    pub notes: Vec<String>,
    pub top_objects: Vec<TopObject>,
}

/// Over the log, and a day.
#[derive(Clone, Copy, Serialize)]
pub struct Amount {
    pub requests: u64,
    pub bytes: u64,
    pub per_day: Option<Daily>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Daily {
    pub requests: f64,
    pub bytes: f64,
    pub dollars: f64,
}

#[derive(Serialize)]
pub struct ByPreset {
    pub default: Range,
    pub quiet: Range,
}

/// Net of the sidecar's own requests, and never under 0.
#[derive(Clone, Copy, Serialize)]
pub struct Range {
    pub low: u64,
    pub high: u64,
    pub low_bytes: u64,
    pub high_bytes: u64,
    pub low_per_day: Option<Daily>,
    pub high_per_day: Option<Daily>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Worth,
    /// Only at the high end of its range.
    Perhaps,
    NotWorth,
}

/// All that the passes have found. The slices are by account.
pub struct Gathered<'a> {
    pub accounts: &'a [Account],
    pub selected: &'a [bool],
    pub tallies: &'a [Tally],
    pub saved: Vec<Saved>,
    pub span: Option<(Timestamp, Timestamp)>,
    pub rescued: u64,
    pub unreadable: u64,
}

#[derive(Clone, Copy)]
struct Scale {
    length: Duration,
    price_per_gb: f64,
}

impl Gathered<'_> {
    pub fn findings(mut self, price_per_gb: f64) -> Findings {
        let length = self
            .span
            .map_or(Duration::ZERO, |(first, last)| last.since(first));
        let scale = Scale {
            length,
            price_per_gb,
        };
        let saved = std::mem::take(&mut self.saved).into_iter().enumerate();
        let saved =
            saved.filter(|(at, _)| self.selected[*at] && self.tallies[*at].total().requests > 0);
        let finding = |(at, saved)| scale.finding(&self.accounts[at], &self.tallies[at], saved);
        let mut accounts: Vec<_> = saved.map(finding).collect();
        accounts.sort_by_cached_key(|it| {
            let ByPreset { default, quiet } = it.saved;
            (
                Reverse((
                    quiet.low + quiet.high,
                    default.low + default.high,
                    it.all.requests,
                )),
                it.user.clone(),
            )
        });
        Findings {
            requests: accounts.iter().map(|it| it.all.requests).sum(),
            from: self.span.map(|(first, _)| first.to_string()),
            to: self.span.map(|(_, last)| last.to_string()),
            seconds: length.as_secs_f64(),
            price_per_gb,
            rescued_records: self.rescued,
            unreadable_records: self.unreadable,
            notes: self.notes(length),
            accounts,
        }
    }

    fn notes(&self, length: Duration) -> Vec<String> {
        let sum = |count: fn(&Tally) -> u64| self.tallies.iter().map(count).sum::<u64>();
        let (undated, rescued, unreadable) = (sum(|it| it.undated), self.rescued, self.unreadable);
        let length_in_words = terminal::seconds(length.as_secs_f64());
        let notes = [
            (length < LONG_ENOUGH).then(|| format!("The log is too short to be sure: it covers {length_in_words}. A sidecar learns from each request's first few repeats, so an hour or more shows more of what it would save.")),
            (sum(|it| it.kinds[Kind::Reads as usize].requests + it.kinds[Kind::Lists as usize].requests) == 0).then(|| "The log has no reads or lists. If its policy leaves them out, they are missing here too.".into()),
            (sum(|it| it.total().bytes - it.total().billed_bytes) > 0).then(|| "GKE's Admin Activity log is free, so its records count as $0.".into()),
            (rescued > 0).then(|| format!("{rescued} records were cut short. They count, without their bodies.")),
            (unreadable > 0).then(|| format!("{unreadable} records were unreadable, and are left out.")),
            (undated > 0).then(|| format!("{undated} requests have no time in RFC 3339 form. They count, but never as saved.")),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl Scale {
    fn finding(self, account: &Account, tally: &Tally, saved: Saved) -> Finding {
        let all = self.amount(tally.total());
        let [default, quiet] = saved.yields.map(|yields| self.range(yields, tally));
        let is_worth = |requests: u64| {
            let days = self.length.max(LONG_ENOUGH_FOR_RATES).as_secs_f64() / SECONDS_A_DAY;
            worth::is_worth_a_sidecar(requests as f64 / days, all.requests as f64 / days)
        };
        let verdict = match () {
            () if is_worth(default.low.max(quiet.low)) => Verdict::Worth,
            () if is_worth(default.high.max(quiet.high)) => Verdict::Perhaps,
            () => Verdict::NotWorth,
        };
        let gains = |quiet: u64, default: u64| quiet as f64 > QUIET_GAIN * default as f64;
        let is_quiet = match verdict {
            Verdict::Worth => !is_worth(default.low) || gains(quiet.low, default.low),
            Verdict::Perhaps | Verdict::NotWorth => gains(quiet.high, default.high),
        };
        let namespace = ServiceAccount::of(&account.user).map(|it| it.namespace);
        Finding {
            user: account.user.clone(),
            namespace: namespace.map(Into::into),
            workloads: account.workloads.iter().cloned().collect(),
            all,
            split: Kind::ALL
                .into_iter()
                .zip(tally.kinds.map(|it| self.amount(it)))
                .collect(),
            verdict,
            command: command(account, namespace, verdict, is_quiet),
            notes: notes(account, &saved, [default, quiet]),
            saved: ByPreset { default, quiet },
            top_objects: saved.top_objects,
        }
    }

    fn range(self, yields: [Yield; 2], tally: &Tally) -> Range {
        let is_billed = tally.total().billed_bytes > 0;
        let mut ends = yields.map(|Yield { answered, own }| {
            let own_bytes = own.records * u64::from(tally.smallest_record);
            self.amount(Cost {
                requests: answered.requests.saturating_sub(own.requests),
                bytes: answered.bytes.saturating_sub(own_bytes),
                billed_bytes: answered
                    .billed_bytes
                    .saturating_sub(own_bytes * u64::from(is_billed)),
            })
        });
        // A watch that only the hopeful history starts may not pay.
        ends.sort_by_key(|it| it.requests);
        let [low, high] = ends;
        Range {
            low: low.requests,
            high: high.requests,
            low_bytes: low.bytes,
            high_bytes: high.bytes,
            low_per_day: low.per_day,
            high_per_day: high.per_day,
        }
    }

    fn amount(self, cost: Cost) -> Amount {
        let days = self.length.as_secs_f64() / SECONDS_A_DAY;
        Amount {
            requests: cost.requests,
            bytes: cost.bytes,
            per_day: (self.length >= LONG_ENOUGH_FOR_RATES).then(|| Daily {
                requests: cost.requests as f64 / days,
                bytes: cost.bytes as f64 / days,
                dollars: worth::dollars(cost.billed_bytes as f64 / days, self.price_per_gb),
            }),
        }
    }
}

/// Only names that Kubernetes allows get into it, so it is safe to paste.
fn command(
    account: &Account,
    namespace: Option<&str>,
    verdict: Verdict,
    is_quiet: bool,
) -> Option<String> {
    let settings = [
        is_quiet.then_some(("preset", "quiet")),
        (verdict == Verdict::Perhaps).then_some(("mode", "observe")),
    ];
    let settings = settings.into_iter().flatten();
    let workload = account.workloads.iter().find(|it| !it.starts_with("pod/"));
    match namespace {
        _ if verdict == Verdict::NotWorth => None,
        Some(namespace) => {
            let workload = workload.map_or("deployment/NAME", String::as_str);
            let flags: String = settings
                .map(|(name, value)| format!(" --set {name}={value}"))
                .collect();
            Some(format!("kube-hush try {workload} -n {namespace}{flags}"))
        }
        None => {
            let flags: String = settings
                .map(|(name, value)| format!(" --{name} {value}"))
                .collect();
            Some(format!("kube-hush run{flags} -- COMMAND"))
        }
    }
}

fn notes(account: &Account, saved: &Saved, ranges: [Range; 2]) -> Vec<String> {
    let unshown = Vec::from_iter(saved.unshown_rights.iter().map(String::as_str)).join(", ");
    let notes = [
        (!account.can_have_sidecar()).then(|| "It is no pod, so it cannot have a sidecar.".into()),
        account.has_sidecar.then(|| "It has a sidecar already, so the log shows only what that forwards.".into()),
        ranges.iter().any(|it| it.low != it.high).then(|| "The log lacks some bodies, so each range runs from what is proven to the most that could be.".into()),
        (!unshown.is_empty()).then(|| format!("The log does not show a right to watch {unshown}. The savings assume it.")),
    ];
    notes.into_iter().flatten().collect()
}
