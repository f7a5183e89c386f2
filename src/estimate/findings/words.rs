//! The sentences and figures that the text and the page have in common.
//!
//! What is returned may hold names from the log. Each renderer escapes it for its own medium.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Display};

use super::{
    flaws::Cause,
    floods::FloodFinding,
    output::{AccountFinding, Amount, Findings, PerDay, SavedRange, Worth},
};
use crate::{
    api::account::ServiceAccount,
    engine::FloodKind,
    estimate::{accounts::AccountKind, scenario::Preset, tally::Category},
    terminal::{dollars, percent, price, seconds, size},
};

const DAYS_A_MONTH: f64 = 30.0;
/// This many statuses or resources are named in a line of counts.
const COUNTS_IN_LINE: usize = 4;

/// The columns of [`Findings::row`].
pub type Row = [String; 6];

impl Findings {
    /// Says what the whole cluster's log costs, or why that is not known.
    pub(super) fn headline(&self) -> String {
        let cluster = match &self.cluster {
            Some(name) => format!("Cluster {name}"),
            None => "This cluster".into(),
        };
        if let Some(reason) = &self.no_verdict {
            return reason.to_string();
        }
        let [requests, bytes, cost] = figures(&self.total);
        format!("{cluster} logs {requests} requests a month: {bytes}, which cost {cost}.")
    }

    /// Says what the advised sidecars would save together, unless `--user` has left some out.
    pub(super) fn saving(&self) -> Option<String> {
        if self.requests < self.total.requests {
            return None;
        }
        let total = self.total.per_day?;
        let advised = self.accounts.iter().filter(|it| it.verdict.is_advised());
        let count = advised.clone().count();
        let of_all = format!("of {}", counted(self.accounts.len() as u64, "account"));
        if count == 0 {
            let has_unjudged = self.accounts.iter().any(|it| it.verdict == Worth::Unknown);
            let which = if has_unjudged { " with a verdict" } else { "" };
            return Some(format!("No account{which} is worth a sidecar."));
        }
        let (mut low, mut high) = (PerDay::default(), PerDay::default());
        for account in advised {
            low += account.best_saving().low_per_day.unwrap_or_default();
            high += account.best_saving().high_per_day.unwrap_or_default();
        }
        let saving = format!(
            "Sidecars for {count} {of_all} would save {} of the requests, and {} a month.",
            range(
                low.requests / total.requests,
                high.requests / total.requests,
                percent
            ),
            range(low.dollars, high.dollars, monthly_dollars)
        );
        if self.accounts.iter().any(|it| it.calm_saves_high > 0) {
            return Some(saving + " That is before --calm.");
        }
        Some(saving)
    }

    /// Says what the figures come from.
    pub(super) fn basis(&self) -> String {
        let requests = counted(self.total.requests, "request");
        let Some(to) = &self.to else {
            return format!("The log has {requests}.");
        };
        let length = seconds(self.seconds);
        let price = price(self.price_per_gb);
        format!("From {requests} in {length}, up to {to}, at {price} a GB.")
    }

    /// Whether the savings mean anything. In a short log they are true of that log.
    pub(super) fn has_savings(&self) -> bool {
        let reason = self.no_verdict.as_ref();
        reason.is_none_or(|reason| reason.cause == Cause::TooShort)
    }

    /// Says what time the figures of [`figures`] are for.
    pub(super) fn unit(&self) -> &'static str {
        match self.no_verdict {
            Some(_) => "in the log",
            None => "a month",
        }
    }

    /// Returns an account's name, requests, cost, saved share, saved dollars and verdict.
    pub(super) fn row(&self, account: &AccountFinding) -> Row {
        let [requests, _, cost] = figures(&account.total);
        let saved = account.best_saving();
        let (mut share, mut money) = (String::from("-"), String::from("-"));
        let is_ruled_out = account.kind != AccountKind::Workload && account.verdict == Worth::No;
        if self.has_savings() && !is_ruled_out {
            share = account.share(saved);
            if let (Some(low), Some(high)) = (saved.low_per_day, saved.high_per_day) {
                money = range(low.dollars, high.dollars, monthly_dollars);
            }
        }
        let name = short_name(&account.user);
        [
            name,
            requests,
            cost,
            share,
            money,
            account.short_verdict().into(),
        ]
    }
}

impl AccountFinding {
    /// Returns the saving with the flags that are advised, or would be.
    fn best_saving(&self) -> SavedRange {
        self.saved[self.preset]
    }

    fn share(&self, saved: SavedRange) -> String {
        let total = self.total.requests as f64;
        range(saved.low as f64 / total, saved.high as f64 / total, percent)
    }

    fn short_verdict(&self) -> &'static str {
        match (self.verdict, self.kind) {
            (Worth::Unknown, _) => "-",
            (Worth::Yes, _) if self.calm_saves_high > 0 => "yes: it floods",
            (_, AccountKind::Workload) if self.has_sidecar => "it has one",
            (Worth::Yes, _) => "yes",
            (Worth::Perhaps, _) => "perhaps",
            (Worth::No, AccountKind::Workload) => "no: too little",
            (Worth::No, AccountKind::Kubernetes) => "no: built in",
            (Worth::No, AccountKind::Other) => "no: not a pod",
        }
    }

    /// Says whether it is worth a sidecar.
    pub(super) fn long_verdict(&self) -> &'static str {
        match self.verdict {
            Worth::Yes => "It is worth a sidecar.",
            Worth::Perhaps => "It is perhaps worth a sidecar, which observe mode can tell.",
            Worth::No => "It is not worth a sidecar.",
            Worth::Unknown => "The log allows no verdict on it.",
        }
    }

    /// Says what each set of flags would save.
    pub(super) fn savings(&self) -> Vec<String> {
        if self.kind == AccountKind::Kubernetes {
            return Vec::new();
        }
        let mut labels = vec![
            (Preset::Default, "Default flags save"),
            (Preset::Quiet, "--preset quiet saves"),
        ];
        if self.saved.stretched.high > self.saved.quiet.high {
            labels.push((Preset::Stretched, "With --stretch-leases 2m too, it saves"));
        }
        let sentence = |(preset, label): (Preset, &str)| {
            let saved = self.saved[preset];
            let share = self.share(saved);
            match (saved.low_per_day, saved.high_per_day) {
                (Some(low), Some(high)) if saved.high > 0 => format!(
                    "{label} {share}: {} requests and {} a month.",
                    range(low.requests, high.requests, |day| rounded(
                        day * DAYS_A_MONTH
                    )),
                    range(low.dollars, high.dollars, monthly_dollars)
                ),
                _ => format!("{label} {share}."),
            }
        };
        labels.into_iter().map(sentence).collect()
    }

    /// Says which errors it got and what it created, if any.
    pub(super) fn counts(&self) -> impl Iterator<Item = String> {
        let errors = largest("Errors in the log", &self.errors);
        errors
            .into_iter()
            .chain(largest("Creates in the log", &self.creates))
    }

    /// Returns each category that it has requests in, with its name and its share of them.
    pub(super) fn categories(&self) -> impl Iterator<Item = (&'static str, f64, &Amount)> {
        let used = self.split.iter().filter(|(_, amount)| amount.requests > 0);
        used.map(|(category, amount)| {
            let share = amount.requests as f64 / self.total.requests as f64;
            (category_name(*category), share, amount)
        })
    }
}

impl FloodFinding {
    /// Says who floods, as in "Fight by A with B".
    pub(super) fn title(&self) -> String {
        let title = format!("{} by {}", self.kind.title(), short_name(&self.user));
        match &self.other_writer {
            Some(other) => format!("{title} with {}", short_name(other)),
            None => title,
        }
    }

    /// Says which request is repeated.
    pub(super) fn request(&self) -> String {
        let mut request = format!("{} {}", self.verb, self.path);
        if self.objects > 1 && self.kind != FloodKind::PileUp {
            request += &format!(" and {} more", self.objects - 1);
        }
        if let Some(code) = self.code {
            request += &format!(", failing with {code}");
        }
        request
    }

    /// Says how fast it is, and what `--calm` would do.
    pub(super) fn rate(&self) -> String {
        let what = match self.kind {
            FloodKind::PileUp => "more creates than deletes",
            _ => "requests",
        };
        let most = percent(self.calm_saves_high as f64 / self.requests as f64);
        let remedy = if self.calm_saves_high == 0 {
            "--calm would not slow it".into()
        } else if self.calm_saves_low == self.calm_saves_high {
            format!("--calm would save {most} of them")
        } else {
            format!("--calm would save up to {most} of them")
        };
        let (requests, duration) = (self.requests, seconds(self.seconds));
        format!(
            "{requests} {what} in {duration}, {:.1} a second. {remedy}.",
            self.per_second
        )
    }
}

/// Returns the requests, bytes and dollars of a month, or without rates those of the log.
pub fn figures(amount: &Amount) -> [String; 3] {
    match amount.per_day {
        Some(day) => [
            rounded(day.requests * DAYS_A_MONTH),
            size(day.bytes * DAYS_A_MONTH),
            monthly_dollars(day.dollars),
        ],
        None => [
            amount.requests.to_string(),
            size(amount.bytes as f64),
            "-".into(),
        ],
    }
}

/// Returns `NAMESPACE:NAME` for a service account, and any other user as it is.
pub fn short_name(user: &str) -> String {
    match ServiceAccount::of(user) {
        Some(account) => format!("{}:{}", account.namespace, account.name),
        None => user.into(),
    }
}

/// Formats a count with its noun, as in "1 flood" and "2 floods".
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

fn monthly_dollars(a_day: f64) -> String {
    dollars(a_day * DAYS_A_MONTH)
}

/// Formats an extrapolated count with no more digits than it deserves, as in `1.2M`.
fn rounded(count: f64) -> String {
    match count {
        1e9.. => format!("{:.1}G", count / 1e9),
        999_500.0.. => format!("{:.1}M", count / 1e6),
        1e3.. => format!("{:.0}k", count / 1e3),
        _ => format!("{count:.0}"),
    }
}

/// Formats a range as "LOW to HIGH", or as one figure if both ends look the same.
fn range(low: f64, high: f64, format: impl Fn(f64) -> String) -> String {
    let low = format(low);
    let high = format(high);
    if low == high {
        low
    } else {
        format!("{low} to {high}")
    }
}

fn largest(label: &str, counts: &BTreeMap<impl Display, u64>) -> Option<String> {
    if counts.is_empty() {
        return None;
    }
    let mut largest: Vec<_> = counts.iter().collect();
    largest.sort_by_key(|(_, count)| Reverse(**count));
    let mut parts = Vec::new();
    for (what, count) in largest.into_iter().take(COUNTS_IN_LINE) {
        parts.push(format!("{count} of {what}"));
    }
    if counts.len() > COUNTS_IN_LINE {
        parts.push("and others".into());
    }
    Some(format!("{label}: {}.", parts.join(", ")))
}

fn category_name(category: Category) -> &'static str {
    match category {
        Category::NoOpWrites => "no-op writes",
        Category::UnclearWrites => "perhaps no-op writes",
        Category::RealWrites => "real writes",
        Category::Reads => "reads",
        Category::Lists => "lists",
        Category::Watches => "watches",
        Category::Discovery => "discovery",
        Category::Leases => "leases",
        Category::Other => "other",
    }
}
