//! The counters.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use super::labels::ResourceLabels;
use crate::{
    api::{resource::Resource, route::Verb},
    ledger::{Caller, Change, Incoming, Ledger, Reason},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchState {
    Starting,
    Running,
    Down,
    Forbidden,
}

impl WatchState {
    pub const ALL: [Self; 4] = [Self::Starting, Self::Running, Self::Down, Self::Forbidden];

    fn label(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Down => "down",
            Self::Forbidden => "forbidden",
        }
    }
}

/// A request and what came of it.
pub struct Exchange<'a> {
    pub request: Incoming<'a>,
    /// The code and the body's length (0 if streamed). `None` when no reply came.
    pub reply: Option<(StatusCode, usize)>,
    /// Until the reply's headers.
    pub elapsed: Duration,
}

pub struct Telemetry {
    registry: Registry,
    ledger: Arc<Mutex<Ledger>>,
    labels: Mutex<ResourceLabels>,
    saved: IntCounterVec,
    saveable: IntCounterVec,
    forwarded: IntCounterVec,
    own: IntCounterVec,
    mismatches: IntCounterVec,
    watches: IntGaugeVec,
}

impl Telemetry {
    pub fn new(ledger: Arc<Mutex<Ledger>>) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry
                .register(Box::new(counter.clone()))
                .map(|()| counter)
        };
        let by_request = ["verb", "group", "resource"];
        let watches = IntGaugeVec::new(
            Opts::new("kube_hush_watches", "The proxy's own watches."),
            &["state"],
        )?;
        registry.register(Box::new(watches.clone()))?;
        let telemetry = Self {
            saved: counter(
                "kube_hush_saved_requests_total",
                "Requests answered locally.",
                &by_request,
            )?,
            saveable: counter(
                "kube_hush_saveable_requests_total",
                "Requests that --mode enforce would have answered locally.",
                &by_request,
            )?,
            forwarded: counter(
                "kube_hush_forwarded_requests_total",
                "Requests sent on to the apiserver.",
                &["verb", "group", "resource", "reason"],
            )?,
            own: counter(
                "kube_hush_own_requests_total",
                "Requests that the proxy made for itself.",
                &by_request,
            )?,
            mismatches: counter(
                "kube_hush_mismatches_total",
                "Answers in --mode observe that differed from the apiserver's.",
                &["group", "resource"],
            )?,
            watches,
            labels: Mutex::default(),
            registry,
            ledger,
        };
        telemetry.count_watches(|_| 0);
        Ok(telemetry)
    }

    pub fn saved(&self, exchange: &Exchange<'_>) {
        self.saved
            .with_label_values(&self.request_labels(exchange))
            .inc();
    }

    /// For a request that reached the apiserver, or may have.
    pub fn forwarded(&self, exchange: &Exchange<'_>, reason: Reason, _change: Option<Change>) {
        let labels @ [verb, group, resource] = self.request_labels(exchange);
        self.forwarded
            .with_label_values(&[verb, group, resource, reason.label()])
            .inc();
        if reason == Reason::Observed {
            self.saveable.with_label_values(&labels).inc();
        }
    }

    pub fn upstream_failed(&self, error: &dyn std::error::Error) {
        tracing::debug!(%error, "a forward failed");
    }

    pub fn own_request(&self, verb: Verb, resource: Resource<'_>) {
        let resource = self.labels.lock().bounded(resource, Caller::Own);
        self.own
            .with_label_values(&[verb.as_str(), resource.group, resource.plural])
            .inc();
    }

    pub fn count_watches(&self, count: impl Fn(WatchState) -> usize) {
        for state in WatchState::ALL {
            self.watches
                .with_label_values(&[state.label()])
                .set(count(state) as i64);
        }
    }

    /// Moves what the ledger has counted into the metrics.
    pub fn collect(&self) {
        for key in self.ledger.lock().take_mismatches() {
            let resource = self.labels.lock().bounded(key.resource(), Caller::Own);
            tracing::warn!(resource = ?resource.to_string(), "a local answer would have differed from the apiserver's");
            self.mismatches
                .with_label_values(&[resource.group, resource.plural])
                .inc();
        }
    }

    pub fn summary(&self) -> String {
        let [saved, forwarded, own] = [&self.saved, &self.forwarded, &self.own].map(|counter| {
            let families = prometheus::core::Collector::collect(counter);
            families
                .iter()
                .flat_map(|family| family.get_metric())
                .map(|metric| metric.get_counter().get_value())
                .sum::<f64>()
                + 0.0
        });
        format!("saved {saved} requests, forwarded {forwarded}, and made {own} of its own")
    }

    pub fn render(&self) -> prometheus::Result<String> {
        self.collect();
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    fn request_labels<'a>(&self, exchange: &Exchange<'a>) -> [&'a str; 3] {
        let resource = self
            .labels
            .lock()
            .bounded(exchange.request.route.resource, exchange.request.caller);
        [
            exchange.request.route.verb.as_str(),
            resource.group,
            resource.plural,
        ]
    }
}
