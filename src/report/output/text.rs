//! The report as text for a terminal. `docs/report.md` has an example.

use std::fmt::{self, Display, Formatter};

use crate::{
    engine::CalmCounts,
    report::{
        causes::CauseLine,
        summary::{
            ClassLine, Comparison, MIN_SECONDS_FOR_RATES, Payoff, PricedReport, Report,
            ResourceLine,
        },
        worth::dollars_a_month,
    },
    terminal::{dollars, percent, price, printable, seconds, size, table},
};

/// The rates of a proxy that has run for less than this are mostly those of its start.
const START_UP_SECONDS: f64 = 3600.0;

impl Display for PricedReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.verdict != Payoff::Unused {
            self.write_floods(f)?;
            self.write_comparison(f)?;
        }
        self.write_figures(f)
    }
}

impl PricedReport {
    /// Writes the floods, with which a report begins.
    pub fn write_floods(&self, f: &mut Formatter<'_>) -> fmt::Result {
        super::floods::write(f, &self.report.floods)
    }

    /// Writes all but the floods and the verdict of observe mode.
    pub fn write_figures(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = &self.report;
        if self.verdict == Payoff::Unused {
            writeln!(
                f,
                "No request has been served: is the client bypassing the proxy?"
            )?;
            return write_totals(f, report);
        }
        if self.verdict != Payoff::TooEarly {
            write_headline(f, self)?;
        }
        write_totals(f, report)?;
        write_notes(f, report)?;
        write_what_is_left(f, self)?;
        write_classes(f, report)?;
        write_resources(f, report)?;
        write_causes(f, report)
    }

    /// The verdict in a few words, for a table of many sidecars.
    pub fn summary(&self) -> &'static str {
        if self.comparison == Some(Comparison::SomeWrong) {
            return "wrong answers (observe mode)";
        }
        if let Some(flood) = self.report.floods.first() {
            return flood.kind.title();
        }
        let is_observing = self.report.is_observing();
        match self.verdict {
            Payoff::Unused => "gets no requests",
            Payoff::TooEarly if is_observing => "too early to say (observe mode)",
            Payoff::TooEarly => "too early to say",
            Payoff::Pays if is_observing => "would pay (observe mode)",
            Payoff::Pays => "pays",
            Payoff::DoesNotPay if is_observing => "would not pay (observe mode)",
            Payoff::DoesNotPay => "not paying for itself",
        }
    }
}

/// The phrases that depend on `--mode`, since a proxy in observe mode saves nothing yet.
struct ModePhrases {
    saves: &'static str,
    saved: &'static str,
    is_not_paying: &'static str,
    net: &'static str,
}

impl ModePhrases {
    fn of(report: &Report) -> Self {
        if report.is_observing() {
            Self {
                saves: "would save",
                saved: "would have saved",
                is_not_paying: "would not pay",
                net: "Net with --mode enforce",
            }
        } else {
            Self {
                saves: "saves",
                saved: "saved",
                is_not_paying: "is not paying",
                net: "Net",
            }
        }
    }
}

/// Writes the share that is saved, and what it is worth.
fn write_headline(f: &mut Formatter<'_>, priced: &PricedReport) -> fmt::Result {
    let report = &priced.report;
    let phrases = ModePhrases::of(report);
    writeln!(
        f,
        "kube-hush {} {} of all requests and {} of their audit log, at the rate of the last {}",
        phrases.saves,
        percent(priced.saved_share.requests),
        percent(priced.saved_share.audit_bytes),
        seconds(report.recent_seconds),
    )?;
    // With a flood, the share of local answers is not what the sidecar is there for.
    if priced.verdict == Payoff::DoesNotPay && report.floods.is_empty() {
        writeln!(
            f,
            "The sidecar {} for itself. Try the remedies below, or take it out.",
            phrases.is_not_paying,
        )?;
    }
    writeln!(
        f,
        "{}: {:.0} requests and {} of audit log a day, {} a month at {} a GB",
        phrases.net,
        report.net_requests_per_day,
        size(report.net_audit_bytes_per_day),
        dollars(priced.net_dollars_per_month),
        price(priced.price_per_gb),
    )?;
    writeln!(
        f,
        "Bytes and dollars assume the audit policy of --audit-profile {}.",
        printable(&report.audit_profile),
    )
}

fn write_totals(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    writeln!(
        f,
        "kube-hush {} {} requests, forwarded {}, and made {} of its own in {}",
        ModePhrases::of(report).saved,
        report.saved.requests,
        report.forwarded.requests,
        report.own.requests,
        seconds(report.uptime_seconds),
    )
}

fn write_notes(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    if report.is_too_early() {
        let needed = seconds(MIN_SECONDS_FOR_RATES);
        writeln!(
            f,
            "That is too short for daily rates, or to say whether it pays. Those need {needed}."
        )?;
    } else if report.uptime_seconds < START_UP_SECONDS {
        writeln!(
            f,
            "It has run for less than an hour, so start-up may weigh on the rates."
        )?;
    }
    if report.audit_profile == "gke" {
        writeln!(
            f,
            "GKE logs writes for free, and reads only if Data Access logs are on."
        )?;
    }
    if let Some(workload) = &report.address_copied_to {
        let workload = printable(workload);
        writeln!(
            f,
            "Warning: the operator has copied the proxy's loopback address into {workload}. Set kube-hush/wiring to kubeconfig."
        )?;
    }
    // In observe mode the verdict has said so. This is a sum in which only some proxies observe.
    if report.mismatches > 0 && !report.is_observing() {
        let count = report.mismatches;
        writeln!(
            f,
            "Warning: {count} local answers would have differed from the apiserver's."
        )?;
    }
    if report.coalesced_events > 0 {
        let count = report.coalesced_events;
        writeln!(f, "{count} held watch events were replaced by later ones.")?;
    }
    let CalmCounts {
        held_events,
        delayed_requests,
    } = report.calmed;
    if held_events > 0 || delayed_requests > 0 {
        let has = if report.is_observing() {
            "would have"
        } else {
            "has"
        };
        writeln!(
            f,
            "--calm {has} held {held_events} watch events and delayed {delayed_requests} retries."
        )?;
    }
    if report.lacks_rights() {
        writeln!(
            f,
            "It lacks some rights to watch. --rbac prints them, ready to apply."
        )?;
    }
    Ok(())
}

/// Writes a row for each class that has lately reached the apiserver, the busiest first.
fn write_what_is_left(f: &mut Formatter<'_>, priced: &PricedReport) -> fmt::Result {
    let forwards_a_day = |line: &ClassLine| line.recent.forwarded.requests_per_day;
    let mut lines: Vec<_> = priced.report.classes.iter().collect();
    lines.retain(|line| forwards_a_day(line) > 0.0);
    if lines.is_empty() {
        return Ok(());
    }
    lines.sort_by(|one, other| forwards_a_day(other).total_cmp(&forwards_a_day(one)));
    let rows = lines.into_iter().map(|line| {
        let bytes_a_day = line.recent.forwarded.audit_bytes_per_day;
        [
            format!("{:.0}", forwards_a_day(line)),
            size(bytes_a_day),
            dollars(dollars_a_month(bytes_a_day, priced.price_per_gb)),
            line.class.clone(),
            remedy_cell(line, priced.price_per_gb),
        ]
    });
    writeln!(f, "\nWhat is left:")?;
    let head = ["A DAY", "LOG A DAY", "A MONTH", "CLASS", "REMEDY"];
    table(f, head, 3, rows)
}

fn remedy_cell(line: &ClassLine, price_per_gb: f64) -> String {
    let Some(flag) = &line.flag else {
        return advice_without_flag(&line.class).into();
    };
    let avoidable = line.recent.avoidable;
    if avoidable.requests_per_day > 0.0 {
        format!(
            "{flag} would save up to {:.0} a day, {} a month",
            avoidable.requests_per_day,
            dollars(dollars_a_month(avoidable.audit_bytes_per_day, price_per_gb)),
        )
    } else {
        format!("{flag} would have saved none of these yet")
    }
}

/// The advice for a class that has no flag, or whose flag is on already.
fn advice_without_flag(class: &str) -> &'static str {
    match class {
        "watches" | "immutable" => "one for each is needed every --max-age",
        "discovery" => "raise --max-stale",
        "leases" => "raise --stretch-leases, or see the causes below",
        "other" => "leave them out of the audit policy",
        _ => "real changes and first sends, unless a cause is named below",
    }
}

/// Writes a row for each class that has had a request since the start.
fn write_classes(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let has_requests = |line: &&ClassLine| {
        line.saved.requests > 0 || line.forwarded.requests > 0 || line.own.requests > 0
    };
    let rows = report.classes.iter().filter(has_requests).map(|line| {
        [
            line.saved.requests.to_string(),
            line.forwarded.requests.to_string(),
            line.own.requests.to_string(),
            size(line.saved.audit_bytes as f64),
            line.class.clone(),
        ]
    });
    writeln!(f, "\nSince the start:")?;
    let head = ["SAVED", "FORWARDED", "OWN", "LOG SAVED", "CLASS"];
    table(f, head, 4, rows)
}

/// Writes a row for each verb and resource.
fn write_resources(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let all_requests = report
        .saved
        .requests
        .saturating_add(report.forwarded.requests);
    let one_percent = all_requests.div_ceil(100);
    let mut rows = Vec::new();
    let mut hidden_requests: u64 = 0;
    for line in &report.resources {
        // An informer lists and watches once, and dozens of such lines would bury the rest.
        if matches!(line.verb.as_str(), "list" | "watch") && line.requests() < one_percent {
            hidden_requests = hidden_requests.saturating_add(line.requests());
        } else {
            rows.push(resource_row(line));
        }
    }
    writeln!(f)?;
    let head = [
        "SAVED",
        "FORWARDED",
        "LOG SAVED",
        "VERB",
        "RESOURCE",
        "WHY FORWARDED",
    ];
    table(f, head, 3, rows.into_iter())?;
    if hidden_requests > 0 {
        writeln!(
            f,
            "Not shown: {hidden_requests} occasional lists and watches."
        )?;
    }
    Ok(())
}

fn resource_row(line: &ResourceLine) -> [String; 6] {
    [
        line.saved.to_string(),
        line.forwarded.to_string(),
        size(line.saved_audit_bytes as f64),
        line.verb.clone(),
        resource_cell(&line.resource),
        line.top_reason.clone().unwrap_or_default(),
    ]
}

fn write_causes(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let causes = &report.causes;
    if causes.still_forwarded.is_empty() {
        return Ok(());
    }
    if causes.sampled {
        writeln!(f, "\nStill forwarded, from a sample of the objects:")?;
    } else {
        writeln!(f, "\nStill forwarded:")?;
    }
    let rows = causes.still_forwarded.iter().map(|line| {
        [
            line.requests.to_string(),
            line.verb.clone(),
            resource_cell(&line.resource),
            object_cell(line),
            cause_cell(line),
        ]
    });
    let head = ["REQUESTS", "VERB", "RESOURCE", "OBJECT", "CAUSE"];
    table(f, head, 1, rows)?;
    writeln!(
        f,
        "`kube-hush proxy --help` explains each flag, and `try --set NAME=VALUE` gives it to a sidecar."
    )
}

fn resource_cell(resource: &str) -> String {
    if resource.is_empty() {
        "(no resource)".into()
    } else {
        resource.into()
    }
}

/// Names the line's busiest object, and counts the others.
fn object_cell(line: &CauseLine) -> String {
    let busiest = if line.name.is_empty() {
        // A collection, or a path such as `/apis`.
        line.path.clone()
    } else if line.namespace.is_empty() {
        line.name.clone()
    } else {
        format!("{}/{}", line.namespace, line.name)
    };
    if line.objects > 1 {
        format!("{busiest} and {} more", line.objects - 1)
    } else {
        busiest
    }
}

fn cause_cell(line: &CauseLine) -> String {
    if line.remedy.is_empty() {
        line.explanation.clone()
    } else {
        format!("{}; {}", line.explanation, line.remedy)
    }
}
