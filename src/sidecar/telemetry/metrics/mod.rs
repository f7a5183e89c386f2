//! The Prometheus metrics, which `docs/metrics.md` lists.
//!
//! Start at [`Metrics`]. It holds the few metrics that are updated as things happen. All others are
//! made at each scrape, in [`scrape`], from the tally and the engine.
//!
//! Every metric has a series from the first scrape on. A series that appeared with its first event
//! would hide that event from PromQL's `increase`.

mod register;
mod scrape;

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    Result, TextEncoder,
};
use register::{register, register_counter, register_counters, register_gauge};

use crate::{
    engine::{Engine, WatchEnding},
    report::{Settings, Tally},
};

/// In seconds, from a local answer's microseconds to the apiserver's timeout.
const LATENCY_BUCKETS: [f64; 20] = [
    0.00001, 0.000025, 0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
    0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0,
];

/// How a forward has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamError {
    /// The request did not reach the apiserver.
    NotSent,
    /// The request was cut off before its reply, so the apiserver may have carried it out.
    OutcomeUnknown,
    /// The reply has a 5xx code.
    ServerError,
}

/// The metrics that last from scrape to scrape.
pub struct Metrics {
    registry: Registry,
    /// The time that local answers take.
    pub local_latency: Histogram,
    /// The time that forwards take, until the reply can be sent.
    pub forwarded_latency: Histogram,
    /// The health checks that were sent in place of a Lease's renewal.
    pub lease_checks: IntCounter,
    watch_restarts: IntCounterVec,
    upstream_errors: IntCounterVec,
}

impl Metrics {
    /// Registers the metrics, with each of their series at zero.
    pub fn new(settings: &Settings) -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        register_settings(&registry, settings)?;

        let latency = HistogramOpts::new(
            "kube_hush_request_duration_seconds",
            "Time from a request's last byte until its reply can be sent.",
        )
        .buckets(LATENCY_BUCKETS.into());
        let latency = register(&registry, HistogramVec::new(latency, &["outcome"])?)?;
        let metrics = Self {
            local_latency: latency.with_label_values(&["local"]),
            forwarded_latency: latency.with_label_values(&["forwarded"]),
            lease_checks: register_counter(
                &registry,
                "kube_hush_lease_health_checks_total",
                "Health checks that were sent in place of a Lease's renewal.",
            )?,
            watch_restarts: register_counters(
                &registry,
                "kube_hush_watch_restarts_total",
                "Ends of the streams of the proxy's own watches.",
                &["cause"],
            )?,
            upstream_errors: register_counters(
                &registry,
                "kube_hush_upstream_errors_total",
                "Forwards that failed, or got a 5xx reply.",
                &["kind"],
            )?,
            registry,
        };
        // Asking for a series creates it.
        for ending in [
            WatchEnding::Planned,
            WatchEnding::Early,
            WatchEnding::Broken,
        ] {
            metrics.watch_restarts(ending);
        }
        for kind in [
            UpstreamError::NotSent,
            UpstreamError::OutcomeUnknown,
            UpstreamError::ServerError,
        ] {
            metrics.upstream_errors(kind);
        }
        Ok(metrics)
    }

    /// The counter of the proxy's own watches that have ended in this way.
    pub fn watch_restarts(&self, ending: WatchEnding) -> IntCounter {
        let cause = match ending {
            WatchEnding::Planned => "planned",
            WatchEnding::Early => "early",
            WatchEnding::Broken => "broken",
        };
        self.watch_restarts.with_label_values(&[cause])
    }

    /// The counter of the forwards that have failed in this way.
    pub fn upstream_errors(&self, kind: UpstreamError) -> IntCounter {
        let kind = match kind {
            UpstreamError::NotSent => "not_sent",
            UpstreamError::OutcomeUnknown => "outcome_unknown",
            UpstreamError::ServerError => "server_error",
        };
        self.upstream_errors.with_label_values(&[kind])
    }

    /// These metrics and those of [`scrape`], in Prometheus's text format.
    pub fn render(&self, tally: &Tally, engine: &Engine) -> Result<String> {
        let mut families = scrape::registry(tally, engine)?.gather();
        families.extend(self.registry.gather());
        TextEncoder::new().encode_to_string(&families)
    }
}

/// Registers the gauges that show the version and the flags, and so never change.
fn register_settings(registry: &Registry, settings: &Settings) -> Result<()> {
    let build_info = Opts::new("kube_hush_build_info", "The version and the settings.")
        .const_label("version", env!("CARGO_PKG_VERSION"))
        .const_label("mode", settings.mode())
        .const_label("audit_profile", settings.audit.profile.label());
    register(registry, IntGauge::with_opts(build_info)?)?.set(1);
    register_gauge(
        registry,
        "kube_hush_ledger_limit_bytes",
        "The value of --max-memory.",
    )?
    .set(settings.max_memory as i64);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::engine::Reason;

    #[test]
    fn the_manual_lists_each_reason_with_what_to_do() {
        let manual = include_str!("../../../../docs/metrics.md");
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
