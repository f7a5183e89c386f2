//! The report as text for a terminal.

use std::fmt::{
    Display, Formatter, {self},
};

use super::{
    ClassLine, PricedReport, Report, ResourceLine,
    verdict::{Verdict, monthly},
};
use crate::{
    report::CauseLine,
    terminal::{dollars, percent, price, printable, seconds, size, table},
};

/// A shorter run is mostly start-up.
const SETTLED_SECONDS: f64 = 3600.0;

impl Display for PricedReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        verdict(self, f)?;
        counts(&self.report, f)?;
        if self.verdict == Verdict::Unused {
            return Ok(());
        }
        notes(&self.report, f)?;
        remains(self, f)?;
        classes(&self.report, f)?;
        resources(&self.report, f)?;
        causes(&self.report, f)
    }
}

fn verdict(priced: &PricedReport, f: &mut Formatter<'_>) -> fmt::Result {
    let (report, share) = (&priced.report, priced.saved_share);
    if priced.verdict == Verdict::Unused {
        return writeln!(
            f,
            "No request has been served: is the client bypassing the proxy?"
        );
    }
    let (saves, net, fails) = match report.is_observing() {
        true => ("would save", "Net with --mode enforce", "would not pay"),
        false => ("saves", "Net", "is not paying"),
    };
    writeln!(
        f,
        "kube-hush {saves} {} of all requests and {} of their audit log, at the rate of the last {}",
        percent(share.requests),
        percent(share.audit_bytes),
        seconds(report.recent_seconds),
    )?;
    if priced.verdict == Verdict::DoesNotPay {
        writeln!(
            f,
            "The sidecar {fails} for itself. Try the remedies below, or take it out."
        )?;
    }
    writeln!(
        f,
        "{net}: {:.0} requests and {} of audit log a day, {} a month at {} a GB ({} profile)",
        report.net_requests_per_day,
        size(report.net_audit_bytes_per_day),
        dollars(priced.net_dollars_per_month),
        price(priced.price_per_gb),
        printable(&report.audit_profile),
    )
}

fn counts(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(
        f,
        "kube-hush {} {} requests, forwarded {}, and made {} of its own in {}",
        if report.is_observing() {
            "would have saved"
        } else {
            "saved"
        },
        report.saved.requests,
        report.forwarded.requests,
        report.own.requests,
        seconds(report.uptime_seconds),
    )
}

fn notes(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let (mismatches, coalesced) = (report.mismatches, report.coalesced_events);
    let notes = [
        (report.uptime_seconds < SETTLED_SECONDS).then(|| {
            "It has run for less than an hour, so start-up may weigh on the rates.".into()
        }),
        (report.audit_profile == "gke")
            .then(|| "GKE logs writes for free, and reads only if Data Access logs are on.".into()),
        (mismatches > 0).then(|| {
            format!("Warning: {mismatches} local answers would have differed from the apiserver's.")
        }),
        (coalesced > 0).then(|| format!("--coalesce absorbed {coalesced} watch events.")),
        report
            .lacks_rights()
            .then(|| "It lacks some rights to watch. --rbac prints them, ready to apply.".into()),
    ];
    let mut notes = notes.into_iter().flatten();
    notes.try_for_each(|note: String| writeln!(f, "{note}"))
}

/// What still reaches the apiserver, the costliest class first.
fn remains(priced: &PricedReport, f: &mut Formatter<'_>) -> fmt::Result {
    let left = |line: &ClassLine| line.recent.forwarded.requests_per_day;
    let lines = priced.report.classes.iter();
    let mut lines: Vec<_> = lines.filter(|line| left(line) > 0.0).collect();
    if lines.is_empty() {
        return Ok(());
    }
    lines.sort_by(|one, other| left(other).total_cmp(&left(one)));
    let rows = lines.into_iter().map(|line| {
        let bytes = line.recent.forwarded.audit_bytes_per_day;
        [
            format!("{:.0}", left(line)),
            size(bytes),
            dollars(monthly(bytes, priced.price_per_gb)),
            line.class.clone(),
            remedy(line, priced),
        ]
    });
    writeln!(f, "\nWhat is left:")?;
    table(
        f,
        ["A DAY", "LOG A DAY", "A MONTH", "CLASS", "REMEDY"],
        3,
        rows,
    )
}

fn remedy(line: &ClassLine, priced: &PricedReport) -> String {
    let avoidable = line.recent.avoidable;
    match (&line.flag, &*line.class) {
        (Some(flag), _) if avoidable.requests_per_day > 0.0 => format!(
            "{flag} would save up to {:.0} a day, {} a month",
            avoidable.requests_per_day,
            dollars(monthly(avoidable.audit_bytes_per_day, priced.price_per_gb)),
        ),
        (Some(flag), _) => format!("{flag} would have saved none of these yet"),
        (None, "watches" | "immutable") => "one for each is needed every --max-age".into(),
        (None, "discovery") => "raise --max-stale".into(),
        (None, "leases") => "raise --stretch-leases, or see the causes below".into(),
        (None, "other") => "leave them out of the audit policy".into(),
        (None, _) => "real changes and first sends, unless a cause is named below".into(),
    }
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
    writeln!(f, "\nSince the start:")?;
    table(
        f,
        ["SAVED", "FORWARDED", "OWN", "LOG SAVED", "CLASS"],
        4,
        rows,
    )
}

fn resources(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    // An informer lists and watches once, and dozens of such lines would bury the rest.
    let all = report
        .saved
        .requests
        .saturating_add(report.forwarded.requests);
    let is_informer = |line: &&ResourceLine| {
        matches!(&*line.verb, "list" | "watch") && line.requests() < all.div_ceil(100)
    };
    let (informers, lines): (Vec<_>, Vec<_>) = report.resources.iter().partition(is_informer);
    let rows = lines.into_iter().map(|line| {
        [
            line.saved.to_string(),
            line.forwarded.to_string(),
            size(line.saved_audit_bytes as f64),
            line.verb.clone(),
            resource(&line.resource),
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
    let hidden = informers.into_iter().map(ResourceLine::requests);
    match hidden.fold(0, u64::saturating_add) {
        0 => Ok(()),
        count => writeln!(f, "Not shown: {count} occasional lists and watches."),
    }
}

fn causes(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if report.causes.still_forwarded.is_empty() {
        return Ok(());
    }
    match report.causes.sampled {
        true => writeln!(f, "\nStill forwarded, from a sample of the objects:")?,
        false => writeln!(f, "\nStill forwarded:")?,
    }
    let rows = report.causes.still_forwarded.iter().map(|line| {
        [
            line.requests.to_string(),
            line.verb.clone(),
            resource(&line.resource),
            objects(line),
            match &*line.remedy {
                "" => line.explanation.clone(),
                remedy => format!("{}; {remedy}", line.explanation),
            },
        ]
    });
    table(
        f,
        ["REQUESTS", "VERB", "RESOURCE", "OBJECT", "CAUSE"],
        1,
        rows,
    )
}

fn resource(name: &str) -> String {
    if name.is_empty() {
        "(no resource)"
    } else {
        name
    }
    .into()
}

fn objects(line: &CauseLine) -> String {
    let object = match (&*line.namespace, &*line.name) {
        (_, "") if !line.path.is_empty() => line.path.clone(),
        ("", "") => "*".into(),
        (namespace, "") => format!("{namespace}/*"),
        ("", name) => name.into(),
        (namespace, name) => format!("{namespace}/{name}"),
    };
    match line.objects {
        ..=1 => object,
        count => format!("{object} and {} more", count - 1),
    }
}
