//! Where the other parts say what happened.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use http::StatusCode;
use parking_lot::Mutex;

use super::{
    Estimator, Report, UpstreamError, WatchEnding, WatchState, metrics::Metrics, report::Targets,
    tally::Tally,
};
use crate::{
    api::{resource::Resource, route::Route},
    ledger::{Caller, Change, Incoming, Ledger, Reason},
    throttle::Throttle,
};

pub struct Settings {
    pub audit: Estimator,
    pub observe_only: bool,
    pub cache_reads: bool,
    pub max_memory: usize,
    /// That of the proxy's own requests.
    pub user_agent: &'static str,
}

impl Settings {
    pub(super) fn mode(&self) -> &'static str {
        if self.observe_only {
            "observe"
        } else {
            "enforce"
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
    settings: Settings,
    started: Instant,
    ledger: Arc<Mutex<Ledger>>,
    metrics: Metrics,
    tally: Mutex<Tally>,
    targets: Mutex<Targets>,
    failures: Throttle,
}

impl Telemetry {
    pub fn new(ledger: Arc<Mutex<Ledger>>, settings: Settings) -> prometheus::Result<Self> {
        Ok(Self {
            metrics: Metrics::new(&settings)?,
            targets: Mutex::new(Targets::new(settings.cache_reads, fastrand::u64(..))),
            tally: Mutex::new(Tally::new()),
            failures: Throttle::default(),
            started: Instant::now(),
            settings,
            ledger,
        })
    }

    pub fn saved(&self, exchange: &Exchange<'_>) {
        let Incoming { route, caller, .. } = exchange.request;
        let bytes = self.settings.audit.exchange(exchange);
        let mut tally = self.tally.lock();
        let counts = tally.row(route.resource, caller).counts(route.verb);
        counts.saved.add_request(bytes);
        self.metrics
            .local_latency
            .observe(exchange.elapsed.as_secs_f64());
    }

    /// For a request that reached the apiserver, or may have.
    pub fn forwarded(&self, exchange: &Exchange<'_>, reason: Reason, change: Option<Change>) {
        let Incoming { route, caller, .. } = exchange.request;
        let bytes = self.settings.audit.exchange(exchange);
        self.tally
            .lock()
            .row(route.resource, caller)
            .counts(route.verb)
            .add_forward(reason, bytes);
        self.metrics
            .forwarded_latency
            .observe(exchange.elapsed.as_secs_f64());
        if exchange
            .reply
            .is_some_and(|(code, _)| code.is_server_error())
        {
            self.count_error(UpstreamError::ServerError);
        }
        self.targets
            .lock()
            .record(&exchange.request, reason, change, bytes);
    }

    pub fn upstream_failed(&self, kind: UpstreamError, error: &dyn Error) {
        self.count_error(kind);
        match self.failures.admit() {
            Some(suppressed) => {
                tracing::warn!(%error, suppressed, "forwards to the apiserver are failing")
            }
            None => tracing::debug!(%error, "a forward failed"),
        }
    }

    pub fn own_request(&self, route: &Route<'_>, path: &str) {
        let Settings {
            audit, user_agent, ..
        } = &self.settings;
        let bytes = audit.own_request(route, path, user_agent);
        let mut tally = self.tally.lock();
        let counts = tally.row(route.resource, Caller::Own).counts(route.verb);
        counts.own.add_request(bytes);
    }

    /// For the body of a reply to a request that [`Self::own_request`] has counted.
    pub fn own_reply(&self, route: &Route<'_>, path: &str, body: &[u8]) {
        let mut tally = self.tally.lock();
        let counts = tally.row(route.resource, Caller::Own).counts(route.verb);
        counts.own.audit_bytes += self.settings.audit.own_reply(route, path, body);
    }

    pub fn count_watches(&self, count: impl Fn(WatchState) -> usize) {
        for state in WatchState::ALL {
            let gauge = self.metrics.watches.with_label_values(&[state.label()]);
            gauge.set(count(*state) as i64);
        }
    }

    pub fn watch_ended(&self, ending: WatchEnding) {
        self.metrics
            .watch_restarts
            .with_label_values(&[ending.label()])
            .inc();
    }

    pub fn coalesced(&self, resource: Resource<'_>, events: u64) {
        self.tally.lock().row(resource, Caller::Own).coalesced += events;
    }

    /// Moves what the ledger has counted into the metrics.
    pub fn collect(&self) {
        let mismatches = self.ledger.lock().take_mismatches();
        for key in mismatches {
            let mut tally = self.tally.lock();
            let row = tally.row(key.resource(), Caller::Own);
            row.mismatches += 1;
            tracing::warn!(resource = ?row.resource().to_string(), "a local answer would have differed from the apiserver's");
        }
    }

    /// A client that does not find the proxy goes straight to the apiserver, and says nothing.
    pub async fn warn_if_bypassed(self: Arc<Self>, patience: Duration) {
        tokio::time::sleep(patience).await;
        if self.is_unused() {
            let waited = humantime::format_duration(patience);
            tracing::warn!(%waited, "no request has arrived: the operator may be bypassing the proxy. Check its KUBECONFIG, or its KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
        }
    }

    pub fn report(&self) -> Report {
        self.collect();
        let causes = self.targets.lock().causes();
        Report::new(
            &self.settings,
            self.started.elapsed(),
            &self.tally.lock(),
            causes,
        )
    }

    pub(super) fn render(&self) -> prometheus::Result<String> {
        self.collect();
        let usage = self.ledger.lock().usage();
        self.metrics.render(&self.tally.lock(), usage)
    }

    fn is_unused(&self) -> bool {
        let timed = [&self.metrics.local_latency, &self.metrics.forwarded_latency];
        let unsent = self
            .metrics
            .upstream_errors
            .with_label_values(&[UpstreamError::NotSent.label()]);
        timed.iter().all(|latency| latency.get_sample_count() == 0) && unsent.get() == 0
    }

    fn count_error(&self, kind: UpstreamError) {
        self.metrics
            .upstream_errors
            .with_label_values(&[kind.label()])
            .inc();
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;
    use crate::{api::Unreadable, ledger, telemetry::AuditProfile};

    fn telemetry() -> Telemetry {
        let ledger = Ledger::new(ledger::Settings {
            max_age: Duration::from_secs(60),
            max_bytes: 1 << 20,
            observe_only: false,
            seed: 1,
        });
        let settings = Settings {
            audit: Estimator::new(AuditProfile::Eks, None),
            observe_only: false,
            cache_reads: false,
            max_memory: 1 << 20,
            user_agent: "kube-hush",
        };
        Telemetry::new(Arc::new(Mutex::new(ledger)), settings).unwrap()
    }

    #[test]
    fn any_request_of_a_client_shows_that_the_proxy_is_not_bypassed() {
        let (method, path) = (&Method::GET, "/api");
        let (route, headers) = (&Route::parse(method, path, ""), &Default::default());
        let exchange = Exchange {
            request: Incoming {
                method,
                path,
                route,
                headers,
                body: None,
                caller: Caller::Own,
            },
            reply: None,
            elapsed: Duration::ZERO,
        };
        let [idle, saving, forwarding, cut_off] = [(); 4].map(|()| telemetry());
        idle.own_request(route, path);
        saving.saved(&exchange);
        forwarding.forwarded(&exchange, Reason::NonResource, None);
        cut_off.upstream_failed(UpstreamError::NotSent, &Unreadable);
        let unused = [idle, saving, forwarding, cut_off].map(|telemetry| telemetry.is_unused());
        assert_eq!(unused, [true, false, false, false]);
    }
}
