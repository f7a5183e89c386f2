//! The Prometheus metrics. Most are made from the tally at each scrape.

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, Result, TextEncoder, core::Collector,
};

use crate::{
    api::route::Verb,
    engine::{Engine, Reason, Usage, WatchEnding, WatchState},
    report::{Counts, Settings, Tally, Volume},
};

/// From a local answer's microseconds to the apiserver's timeout.
const SECONDS: [f64; 20] = [
    0.00001, 0.000025, 0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
    0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0,
];

const WATCH_STATES: [(WatchState, &str); 4] = [
    (WatchState::Starting, "starting"),
    (WatchState::Running, "running"),
    (WatchState::Down, "down"),
    (WatchState::Forbidden, "forbidden"),
];

/// The labels of `WatchEnding` and `UpstreamError`, in the order of their variants.
const WATCH_ENDINGS: [&str; 3] = ["planned", "early", "broken"];
const UPSTREAM_ERRORS: [&str; 3] = ["not_sent", "outcome_unknown", "server_error"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamError {
    NotSent,
    OutcomeUnknown,
    /// A reply with a 5xx code.
    ServerError,
}

pub struct Metrics {
    registry: Registry,
    pub local_latency: Histogram,
    pub forwarded_latency: Histogram,
    pub lease_checks: IntCounter,
    watch_restarts: IntCounterVec,
    upstream_errors: IntCounterVec,
}

impl Metrics {
    pub fn new(settings: &Settings) -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        let build = Opts::new("kube_hush_build_info", "The version and the settings.")
            .const_label("version", env!("CARGO_PKG_VERSION"))
            .const_label("mode", settings.mode())
            .const_label("audit_profile", settings.audit.profile.label());
        add(&registry, IntGauge::with_opts(build))?.set(1);
        let limit = IntGauge::new("kube_hush_ledger_limit_bytes", "The value of --max-memory.");
        add(&registry, limit)?.set(settings.max_memory as i64);

        let latency = HistogramOpts::new(
            "kube_hush_request_duration_seconds",
            "Time from a request's last byte until its reply can be sent.",
        );
        let latency = HistogramVec::new(latency.buckets(SECONDS.into()), &["outcome"]);
        let latency = add(&registry, latency)?;
        let metrics = Self {
            local_latency: latency.with_label_values(&["local"]),
            forwarded_latency: latency.with_label_values(&["forwarded"]),
            lease_checks: counters(
                &registry,
                "kube_hush_lease_health_checks_total",
                "Health checks that were sent in place of a Lease's renewal.",
                &[],
            )?
            .with_label_values::<&str>(&[]),
            watch_restarts: counters(
                &registry,
                "kube_hush_watch_restarts_total",
                "Ends of the streams of the proxy's own watches.",
                &["cause"],
            )?,
            upstream_errors: counters(
                &registry,
                "kube_hush_upstream_errors_total",
                "Forwards that failed, or got a 5xx reply.",
                &["kind"],
            )?,
            registry,
        };
        // A series that appears with its first event hides that event from `increase`.
        for label in WATCH_ENDINGS {
            metrics.watch_restarts.with_label_values(&[label]);
        }
        for label in UPSTREAM_ERRORS {
            metrics.upstream_errors.with_label_values(&[label]);
        }
        Ok(metrics)
    }

    pub fn watch_restarts(&self, ending: WatchEnding) -> IntCounter {
        self.watch_restarts
            .with_label_values(&[WATCH_ENDINGS[ending as usize]])
    }

    pub fn upstream_errors(&self, kind: UpstreamError) -> IntCounter {
        self.upstream_errors
            .with_label_values(&[UPSTREAM_ERRORS[kind as usize]])
    }

    pub fn render(&self, tally: &Tally, engine: &Engine) -> Result<String> {
        let scrape = Registry::new();
        add_volumes(&scrape, tally)?;
        add_classes(&scrape, tally)?;
        add_reasons(&scrape, tally)?;
        add_resources(&scrape, tally)?;
        add_watches(&scrape, engine)?;
        add_ledger(&scrape, engine.usage())?;
        let mut families = scrape.gather();
        families.extend(self.registry.gather());
        TextEncoder::new().encode_to_string(&families)
    }
}

type Pick = fn(&Counts) -> Volume;

/// What can become of a request: its name in the metrics, its description, and its count.
const OUTCOMES: [(&str, &str, Pick); 4] = [
    ("saved", "answered locally", |counts| counts.saved),
    (
        "saveable",
        "that --mode enforce would have answered locally",
        |counts| counts.saveable,
    ),
    ("forwarded", "sent on to the apiserver", |counts| {
        counts.forwarded
    }),
    ("own", "that the proxy made for itself", |counts| counts.own),
];

fn add_classes(scrape: &Registry, tally: &Tally) -> Result<()> {
    let family = |name, help| counters(scrape, name, help, &["class", "outcome"]);
    let requests = family(
        "kube_hush_class_requests_total",
        "Requests by class, and what became of them.",
    )?;
    let bytes = family(
        "kube_hush_class_audit_bytes_total",
        "Estimated audit log of those requests.",
    )?;
    for (class, counts) in tally.classes() {
        for (outcome, _, pick) in OUTCOMES {
            let (labels, volume) = ([class.label(), outcome], pick(counts));
            requests.with_label_values(&labels).inc_by(volume.requests);
            bytes.with_label_values(&labels).inc_by(volume.audit_bytes);
        }
    }
    Ok(())
}

fn add_volumes(scrape: &Registry, tally: &Tally) -> Result<()> {
    for (name, what, pick) in OUTCOMES {
        let family = |unit: &str, help: String| {
            let name = format!("kube_hush_{name}_{unit}_total");
            counters(scrape, &name, &help, &["verb", "group", "resource"])
        };
        let bytes = family(
            "audit_bytes",
            format!("Estimated audit log of the requests {what}."),
        )?;
        // Forwards are counted by their reason.
        let requests = (name != "forwarded")
            .then(|| family("requests", format!("Requests {what}.")))
            .transpose()?;
        for (labels @ [.., plural], verb, counts) in labelled(tally) {
            let volume = pick(counts);
            // A write is forwarded before it is saved, so its savings are seen to start from zero.
            let is_expected = plural.is_empty() || name == "saved" && verb.is_write();
            if volume.requests > 0 || is_expected {
                bytes.with_label_values(&labels).inc_by(volume.audit_bytes);
                if let Some(requests) = &requests {
                    requests.with_label_values(&labels).inc_by(volume.requests);
                }
            }
        }
    }
    Ok(())
}

fn add_reasons(scrape: &Registry, tally: &Tally) -> Result<()> {
    let forwarded = counters(
        scrape,
        "kube_hush_forwarded_requests_total",
        "Requests sent on to the apiserver.",
        &["verb", "group", "resource", "reason"],
    )?;
    forwarded.with_label_values(&[Verb::Get.as_str(), "", "", Reason::NonResource.label()]);
    for ([verb, group, plural], _, counts) in labelled(tally) {
        for (reason, count) in counts.reasons() {
            let labels = [verb, group, plural, reason.label()];
            forwarded.with_label_values(&labels).inc_by(count);
        }
    }
    Ok(())
}

fn add_resources(scrape: &Registry, tally: &Tally) -> Result<()> {
    let mismatches = counters(
        scrape,
        "kube_hush_mismatches_total",
        "Answers in --mode observe that differed from the apiserver's.",
        &["group", "resource"],
    )?;
    let coalesced = counters(
        scrape,
        "kube_hush_coalesced_events_total",
        "Relayed MODIFIED events that a later one replaced.",
        &["group", "resource"],
    )?;
    for row in tally.rows() {
        let labels = [row.resource().group, row.resource().plural];
        mismatches.with_label_values(&labels).inc_by(row.mismatches);
        coalesced.with_label_values(&labels).inc_by(row.coalesced);
    }
    Ok(())
}

fn add_watches(scrape: &Registry, engine: &Engine) -> Result<()> {
    let watches = Opts::new("kube_hush_watches", "The proxy's own watches.");
    let watches = add(scrape, IntGaugeVec::new(watches, &["state"]))?;
    for (state, label) in WATCH_STATES {
        watches
            .with_label_values(&[label])
            .set(engine.watches(state) as i64);
    }
    Ok(())
}

fn add_ledger(scrape: &Registry, usage: Usage) -> Result<()> {
    let objects = IntGauge::new(
        "kube_hush_ledger_objects",
        "Objects that the ledger tracks.",
    );
    add(scrape, objects)?.set(usage.objects as i64);
    let bytes = IntGauge::new("kube_hush_ledger_bytes", "Memory that the ledger holds.");
    add(scrape, bytes)?.set(usage.bytes as i64);
    let evictions = IntCounter::new(
        "kube_hush_ledger_evictions_total",
        "Objects dropped to stay within --max-memory.",
    );
    add(scrape, evictions)?.inc_by(usage.evictions);
    let forgotten = IntCounter::new(
        "kube_hush_ledger_forgotten_requests_total",
        "Records of single requests dropped to stay within --max-memory.",
    );
    add(scrape, forgotten)?.inc_by(usage.forgotten_requests);
    Ok(())
}

fn labelled(tally: &Tally) -> impl Iterator<Item = ([&str; 3], Verb, &Counts)> {
    tally.rows().iter().flat_map(|row| {
        let resource = row.resource();
        row.verbs.iter().map(move |(verb, counts)| {
            (
                [verb.as_str(), resource.group, resource.plural],
                *verb,
                counts,
            )
        })
    })
}

fn counters(registry: &Registry, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
    add(registry, IntCounterVec::new(Opts::new(name, help), labels))
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: Result<C>) -> Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_each_reason_with_what_to_do() {
        let manual = include_str!("../../../docs/metrics.md");
        let mut sections = manual.split("\n## ");
        let section = sections.find(|section| section.starts_with("Reasons"));
        let rows = section
            .unwrap()
            .lines()
            .filter(|line| line.starts_with("| `"));
        let label = |row: &'static str| {
            let cells: Vec<_> = row.trim_matches('|').split('|').map(str::trim).collect();
            assert!(cells.len() == 3 && !cells.contains(&""), "{row}");
            cells[0].trim_matches('`')
        };
        let mut listed: Vec<_> = rows.skip(1).map(label).collect();
        let mut reasons: Vec<_> = Reason::ALL.iter().map(|reason| reason.label()).collect();
        listed.sort_unstable();
        reasons.sort_unstable();
        assert_eq!(listed, reasons);
    }
}
