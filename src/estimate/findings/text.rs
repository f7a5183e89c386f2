//! Prints the findings as text for a terminal.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fmt::{self, Display, Formatter},
};

use super::output::{AccountFinding, Amount, Findings, SavedRange, Worth};
use crate::{
    estimate::{tally::Category, top_objects::TopObject},
    terminal::{percent, price, printable, seconds, size, table},
};

/// This many accounts are printed in full.
const ACCOUNTS_IN_FULL: usize = 10;
/// This many further accounts get one line each.
const ACCOUNTS_IN_BRIEF: usize = 50;
/// This many statuses or resources are named in a line of counts.
const COUNTS_IN_LINE: usize = 4;
/// The width of the bar for a category that has all of an account's requests.
const BAR_WIDTH: usize = 30;

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} requests", self.requests)?;
        if let (Some(from), Some(to)) = (&self.from, &self.to) {
            write!(f, " in {}, from {from} to {to}", seconds(self.seconds))?;
        }
        writeln!(f, ". Dollars are at {} a GB.", price(self.price_per_gb))?;
        for note in &self.notes {
            writeln!(f, "{note}")?;
        }
        for flood in &self.floods {
            write!(f, "\n{flood}")?;
        }
        let in_full = self.accounts.len().min(ACCOUNTS_IN_FULL);
        let (first, rest) = self.accounts.split_at(in_full);
        for (rank, account) in (1..).zip(first) {
            write!(f, "\n{rank}. {account}")?;
        }
        if !rest.is_empty() {
            write_other_accounts(f, rest)?;
        }
        Ok(())
    }
}

impl Display for AccountFinding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.user))?;
        if !self.workloads.is_empty() {
            write!(f, " ({})", self.workloads.join(", "))?;
        }
        writeln!(f)?;

        let requests = self.total.requests;
        write_total(f, &self.total)?;
        for (category, amount) in &self.split {
            if amount.requests > 0 {
                write_category(f, *category, amount, requests)?;
            }
        }
        write_counts(f, "Errors in the log", &self.errors)?;
        write_counts(f, "Creates in the log", &self.creates)?;
        write_saving(f, "Default flags save", self.saved.default, requests)?;
        write_saving(f, "--preset quiet saves", self.saved.quiet, requests)?;
        if self.saved.stretched.high > self.saved.quiet.high {
            let label = "With --stretch-leases 2m too, it saves";
            write_saving(f, label, self.saved.stretched, requests)?;
        }
        if !self.top_objects.is_empty() {
            write_top_objects(f, &self.top_objects)?;
        }
        for note in &self.notes {
            writeln!(f, "   {}", printable(note))?;
        }

        let verdict = describe_worth(self.verdict);
        match &self.command {
            Some(command) => writeln!(f, "   It is {verdict}. Next:\n     {command}"),
            None => writeln!(f, "   It is {verdict}."),
        }
    }
}

fn write_other_accounts(f: &mut Formatter<'_>, accounts: &[AccountFinding]) -> fmt::Result {
    writeln!(
        f,
        "\nThe other {} accounts. --user shows one in full, and --json all:",
        accounts.len()
    )?;
    let rows = accounts.iter().take(ACCOUNTS_IN_BRIEF).map(|account| {
        let requests = account.total.requests;
        [
            requests.to_string(),
            percent_range(account.saved.default, requests),
            percent_range(account.saved.quiet, requests),
            account.user.clone(),
            describe_worth(account.verdict).into(),
        ]
    });
    let header = ["REQUESTS", "DEFAULT", "QUIET", "USER", "VERDICT"];
    table(f, header, 3, rows)
}

fn write_total(f: &mut Formatter<'_>, total: &Amount) -> fmt::Result {
    match total.per_day {
        Some(day) => writeln!(
            f,
            "   A day: {:.0} requests, {}, {}",
            day.requests,
            size(day.bytes),
            dollars(day.dollars)
        ),
        None => writeln!(
            f,
            "   In the log: {} requests, {}",
            total.requests,
            size(total.bytes as f64)
        ),
    }
}

fn write_category(
    f: &mut Formatter<'_>,
    category: Category,
    amount: &Amount,
    total_requests: u64,
) -> fmt::Result {
    let label = describe_category(category);
    let bar = "█".repeat((BAR_WIDTH as u64 * amount.requests).div_ceil(total_requests) as usize);
    let share = percent(amount.requests as f64 / total_requests as f64);
    write!(f, "     {label:14} {bar:BAR_WIDTH$} {share:>4} ")?;
    match amount.per_day {
        Some(day) => writeln!(
            f,
            "{:9.0} {:>10} {:>8}",
            day.requests,
            size(day.bytes),
            dollars(day.dollars)
        ),
        None => writeln!(f, "{:9} {:>10}", amount.requests, size(amount.bytes as f64)),
    }
}

/// Writes the largest few of `counts` on one line, or nothing if there are none.
fn write_counts(
    f: &mut Formatter<'_>,
    label: &str,
    counts: &BTreeMap<impl Display, u64>,
) -> fmt::Result {
    if counts.is_empty() {
        return Ok(());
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
    writeln!(f, "   {label}: {}", printable(&parts.join(", ")))
}

fn write_saving(
    f: &mut Formatter<'_>,
    label: &str,
    saved: SavedRange,
    total_requests: u64,
) -> fmt::Result {
    write!(f, "   {label} {}", percent_range(saved, total_requests))?;
    if saved.high > 0
        && let (Some(low), Some(high)) = (saved.low_per_day, saved.high_per_day)
    {
        write!(
            f,
            ": {} requests, {} and {} a day",
            range(low.requests, high.requests, |count| format!("{count:.0}")),
            range(low.bytes, high.bytes, size),
            range(low.dollars, high.dollars, dollars)
        )?;
    }
    writeln!(f)
}

fn write_top_objects(f: &mut Formatter<'_>, objects: &[TopObject]) -> fmt::Result {
    let rows = objects.iter().map(|object| {
        [
            object.requests.to_string(),
            object.saved.to_string(),
            object.verb.into(),
            object.path.clone(),
            object.audit_id.clone(),
        ]
    });
    let header = ["IN THE LOG", "SAVED", "VERB", "PATH", "AUDIT ID"];
    let mut unindented = String::new();
    table(&mut unindented, header, 2, rows)?;
    for line in unindented.lines() {
        writeln!(f, "     {line}")?;
    }
    Ok(())
}

fn describe_worth(worth: Worth) -> &'static str {
    match worth {
        Worth::Yes => "worth a sidecar",
        Worth::Perhaps => "perhaps worth a sidecar, which observe mode can tell",
        Worth::No => "not worth a sidecar",
    }
}

fn describe_category(category: Category) -> &'static str {
    match category {
        Category::NoOpWrites => "no-op writes",
        Category::UnclearWrites => "unclear writes",
        Category::RealWrites => "real writes",
        Category::Reads => "reads",
        Category::Lists => "lists",
        Category::Watches => "watches",
        Category::Discovery => "discovery",
        Category::Leases => "leases",
        Category::Other => "other",
    }
}

/// Formats a price. A day of one account often costs less than a cent, so it may get three digits.
fn dollars(amount: f64) -> String {
    let digits = if amount > 0.0 && amount < 1.0 { 3 } else { 2 };
    format!("${amount:.digits$}")
}

fn percent_range(saved: SavedRange, total_requests: u64) -> String {
    let total = total_requests as f64;
    range(saved.low as f64 / total, saved.high as f64 / total, percent)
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
