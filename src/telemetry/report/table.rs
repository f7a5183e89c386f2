//! The report as text for a terminal.

use std::{
    fmt::{self, Display, Formatter},
    time::Duration,
};

use bytesize::ByteSize;

use super::{PricedReport, Report};
use crate::engine::savings::CauseLine;

/// A shorter run is mostly start-up.
const SETTLED_SECONDS: f64 = 3600.0;

impl Display for PricedReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = &self.report;
        let uptime = humantime::format_duration(Duration::from_secs(report.uptime_seconds as u64));
        let (saved, net) = match &*report.mode {
            "observe" => ("would have saved", "Net with --mode enforce"),
            _ => ("saved", "Net"),
        };
        writeln!(
            f,
            "kube-hush {saved} {} requests, forwarded {}, and made {} of its own in {uptime}",
            report.saved.requests, report.forwarded.requests, report.own.requests,
        )?;
        if report.resources.is_empty() {
            return writeln!(
                f,
                "No request has been served: is the client bypassing the proxy?"
            );
        }
        writeln!(
            f,
            "{net}: {:.0} requests and {} of audit log a day, {} a month at {} a GB ({} profile)",
            report.net_requests_per_day,
            size(report.net_audit_bytes_per_day),
            dollars(self.net_dollars_per_month),
            price(self.price_per_gb),
            printable(&report.audit_profile),
        )?;
        notes(report, f)?;
        classes(report, f)?;
        resources(report, f)?;
        causes(report, f)
    }
}

fn notes(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if report.uptime_seconds < SETTLED_SECONDS {
        writeln!(
            f,
            "These rates come from less than an hour, so start-up weighs on them."
        )?;
    }
    if report.mismatches > 0 {
        writeln!(
            f,
            "Warning: {} local answers would have differed from the apiserver's.",
            report.mismatches
        )?;
    }
    if report.coalesced_events > 0 {
        writeln!(
            f,
            "--coalesce absorbed {} watch events.",
            report.coalesced_events
        )?;
    }
    Ok(())
}

fn classes(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if report.classes.is_empty() {
        return Ok(());
    }
    let rows = report.classes.iter().filter_map(|line| {
        let counts = [line.saved, line.forwarded, line.own].map(|amount| amount.requests);
        let [saved, forwarded, own] = counts.map(|count| count.to_string());
        let bytes = size(line.saved.audit_bytes as f64);
        (counts != [0; 3]).then(|| [saved, forwarded, own, bytes, line.class.clone()])
    });
    writeln!(f)?;
    table(
        f,
        ["SAVED", "FORWARDED", "OWN", "LOG SAVED", "CLASS"],
        4,
        rows,
    )
}

fn resources(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    // An informer lists and watches once, and dozens of such lines would bury the rest.
    let is_rare = |count| count * 100 < report.saved.requests + report.forwarded.requests;
    let (informers, lines): (Vec<_>, Vec<_>) = report.resources.iter().partition(|line| {
        matches!(&*line.verb, "list" | "watch") && is_rare(line.saved + line.forwarded)
    });
    let rows = lines.into_iter().map(|line| {
        [
            line.saved.to_string(),
            line.forwarded.to_string(),
            size(line.saved_audit_bytes as f64),
            line.verb.clone(),
            match &*line.resource {
                "" => "(no resource)".into(),
                resource => resource.into(),
            },
            line.top_reason.clone().unwrap_or_default(),
        ]
    });
    writeln!(f)?;
    let head = [
        "SAVED",
        "FORWARDED",
        "LOG SAVED",
        "VERB",
        "RESOURCE",
        "TOP REASON",
    ];
    table(f, head, 3, rows)?;
    match informers
        .iter()
        .map(|line| line.saved + line.forwarded)
        .sum()
    {
        0u64 => Ok(()),
        count => writeln!(f, "Not shown: {count} occasional lists and watches."),
    }
}

fn causes(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if report.causes.still_forwarded.is_empty() {
        return Ok(());
    }
    let sample = if report.causes.sampled {
        ", from a sample of the objects"
    } else {
        ""
    };
    writeln!(f, "\nStill forwarded{sample}:")?;
    let rows = report.causes.still_forwarded.iter().map(|line| {
        [
            line.requests.to_string(),
            line.verb.clone(),
            line.resource.clone(),
            objects(line),
            line.explanation.clone(),
        ]
    });
    table(
        f,
        ["REQUESTS", "VERB", "RESOURCE", "OBJECT", "CAUSE"],
        1,
        rows,
    )
}

fn objects(line: &CauseLine) -> String {
    // A create names its object only in its body.
    let name = if line.name.is_empty() {
        "*"
    } else {
        &line.name
    };
    let object = match &*line.namespace {
        "" => name.to_owned(),
        namespace => format!("{namespace}/{name}"),
    };
    match line.objects {
        ..=1 => object,
        count => format!("{object} and {} more", count - 1),
    }
}

/// The first `numbers` columns are aligned to the right.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    head: [&str; N],
    numbers: usize,
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = std::iter::once(head.map(String::from))
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0).min(u16::MAX.into())
    });
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(column, (cell, width))| {
                if column < numbers {
                    format!("{cell:>width$}")
                } else {
                    format!("{cell:width$}")
                }
            });
        writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// Names are users' text, and must not move the cursor or turn a line around.
fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' '..='~' => printable.push(character),
            _ => printable.extend(character.escape_debug()),
        }
    }
    printable
}

fn size(bytes: f64) -> String {
    let sign = if bytes < 0.0 { "-" } else { "" };
    format!("{sign}{}", ByteSize(bytes.abs() as u64).display().iec())
}

/// With cents, and with finer digits where it has them.
fn price(amount: f64) -> String {
    std::cmp::max_by_key(format!("${amount}"), dollars(amount), String::len)
}

fn dollars(amount: f64) -> String {
    let sign = if amount <= -0.005 { "-" } else { "" };
    format!("{sign}${:.2}", amount.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_direction_characters_are_spelled_out() {
        assert_eq!(
            printable("a\n\u{1b}[2J\u{9b}\u{202e}é\"b\""),
            r#"a\n\u{1b}[2J\u{9b}\u{202e}é"b""#
        );
    }

    #[test]
    fn a_price_is_not_rounded() {
        assert_eq!([0.5, 0.0125].map(price), ["$0.50", "$0.0125"]);
    }

    #[test]
    fn a_net_loss_keeps_its_sign() {
        assert_eq!(size(-2048.0), "-2.0 KiB");
        assert_eq!([dollars(-1.5), dollars(-0.001)], ["-$1.50", "$0.00"]);
    }
}
