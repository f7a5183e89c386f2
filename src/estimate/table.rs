//! The findings as text for a terminal.

use std::fmt::{
    Display, Formatter, {self},
};

use super::{
    findings::{Amount, Daily, Finding, Findings, Range, Verdict},
    traffic::Kind,
};
use crate::terminal::{percent, price, printable, seconds, size, table};

/// The accounts after these get a line each, up to the next number.
const IN_FULL: usize = 10;
const LISTED: usize = 50;
const BAR: u64 = 30;

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} requests", self.requests)?;
        if let Some((from, to)) = self.from.as_ref().zip(self.to.as_ref()) {
            write!(f, " in {}, from {from} to {to}", seconds(self.seconds))?;
        }
        writeln!(f, ". Dollars are at {} a GB.", price(self.price_per_gb))?;
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{note}"))?;
        let (first, rest) = self.accounts.split_at(self.accounts.len().min(IN_FULL));
        for (rank, finding) in (1..).zip(first) {
            write!(f, "\n{rank}. {finding}")?;
        }
        if rest.is_empty() {
            return Ok(());
        }
        let rows = rest.iter().take(LISTED).map(|it| {
            let share = |range| share(range, it.all.requests);
            [
                it.all.requests.to_string(),
                share(it.saved.default),
                share(it.saved.quiet),
                it.user.clone(),
                verdict(it.verdict).into(),
            ]
        });
        writeln!(
            f,
            "\nThe other {} accounts. --user shows one in full, and --json all:",
            rest.len()
        )?;
        table(
            f,
            ["REQUESTS", "DEFAULT", "QUIET", "USER", "VERDICT"],
            3,
            rows,
        )
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &*self.workloads.join(", ") {
            "" => writeln!(f, "{}", printable(&self.user))?,
            workloads => writeln!(f, "{} ({workloads})", printable(&self.user))?,
        }
        match self.all.per_day {
            Some(day) => writeln!(
                f,
                "   A day: {:.0} requests, {}, {}",
                day.requests,
                size(day.bytes),
                cents(day.dollars)
            )?,
            None => writeln!(
                f,
                "   In the log: {} requests, {}",
                self.all.requests,
                size(self.all.bytes as f64)
            )?,
        }
        for (kind, amount) in self.split.iter().filter(|(_, it)| it.requests > 0) {
            let bar = "█".repeat((BAR * amount.requests).div_ceil(self.all.requests) as usize);
            let share = percent(amount.requests as f64 / self.all.requests as f64);
            writeln!(
                f,
                "     {:14} {bar:width$} {share:>4} {}",
                label(*kind),
                columns(amount),
                width = BAR as usize
            )?;
        }
        for (name, range) in [
            ("Default flags save", self.saved.default),
            ("--preset quiet saves", self.saved.quiet),
        ] {
            writeln!(
                f,
                "   {name} {}{}",
                share(range, self.all.requests),
                daily(range)
            )?;
        }
        if !self.top_objects.is_empty() {
            let rows = self.top_objects.iter().map(|it| {
                [
                    it.requests.to_string(),
                    it.saved.to_string(),
                    it.verb.into(),
                    it.path.clone(),
                    it.audit_id.clone(),
                ]
            });
            let mut text = String::new();
            table(
                &mut text,
                ["IN THE LOG", "SAVED", "VERB", "PATH", "AUDIT ID"],
                2,
                rows,
            )?;
            text.lines()
                .try_for_each(|line| writeln!(f, "     {line}"))?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "   {}", printable(note)))?;
        match &self.command {
            Some(command) => writeln!(
                f,
                "   It is {}. Next:\n     {command}",
                verdict(self.verdict)
            ),
            None => writeln!(f, "   It is {}.", verdict(self.verdict)),
        }
    }
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Worth => "worth a sidecar",
        Verdict::Perhaps => "perhaps worth a sidecar, which observe mode can tell",
        Verdict::NotWorth => "not worth a sidecar",
    }
}

fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::NoOpWrites => "no-op writes",
        Kind::UnclearWrites => "unclear writes",
        Kind::RealWrites => "real writes",
        Kind::Reads => "reads",
        Kind::Lists => "lists",
        Kind::Watches => "watches",
        Kind::Discovery => "discovery",
        Kind::Leases => "leases",
        Kind::Other => "other",
    }
}

fn columns(amount: &Amount) -> String {
    match amount.per_day {
        Some(day) => format!(
            "{:9.0} {:>10} {:>8}",
            day.requests,
            size(day.bytes),
            cents(day.dollars)
        ),
        None => format!("{:9} {:>10}", amount.requests, size(amount.bytes as f64)),
    }
}

/// A day of one account often costs less than a cent.
fn cents(dollars: f64) -> String {
    let digits = if dollars > 0.0 && dollars < 1.0 { 3 } else { 2 };
    format!("${dollars:.digits$}")
}

fn share(range: Range, all: u64) -> String {
    between([range.low, range.high].map(|it| percent(it as f64 / all as f64)))
}

fn daily(range: Range) -> String {
    let Some((low, high)) = range
        .low_per_day
        .zip(range.high_per_day)
        .filter(|_| range.high > 0)
    else {
        return String::new();
    };
    let both = |show: fn(Daily) -> String| between([low, high].map(show));
    let requests = both(|it| format!("{:.0}", it.requests));
    format!(
        ": {requests} requests, {} and {} a day",
        both(|it| size(it.bytes)),
        both(|it| cents(it.dollars))
    )
}

fn between([low, high]: [String; 2]) -> String {
    if low == high {
        low
    } else {
        format!("{low} to {high}")
    }
}
