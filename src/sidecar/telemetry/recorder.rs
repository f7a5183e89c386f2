//! Where the proxy and the driver say what has happened.

use std::{
    error::Error,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::metrics::{Metrics, UpstreamError};
use crate::{
    api::{resource::Resource, route::Route},
    engine::{Caller, Change, Engine, Incoming, Reason, WatchEnding},
    report::{
        CauseTracker, ClassTotals, CopiedAddress, Counts, Exchange, RecentWindow, Report, Settings,
        Snapshot, Tally, floods,
    },
    throttle::Throttle,
};

/// How often to look for a flood to log.
const FLOOD_CHECK: Duration = Duration::from_secs(5);

/// Counts what a proxy does, and makes its metrics and its report from the counts.
pub struct Telemetry {
    settings: Settings,
    started: Instant,
    /// It is only read, for its watches, its memory, the floods and the rights that it lacks.
    engine: Arc<Mutex<Engine>>,
    metrics: Metrics,
    tally: Mutex<Tally>,
    causes: Mutex<CauseTracker>,
    recent_window: Mutex<RecentWindow<ClassTotals>>,
    /// The user that RBAC has last refused one of the proxy's own watches to.
    account: Mutex<Option<String>>,
    copied_address: CopiedAddress,
    address_copied_to: Mutex<Option<String>>,
    copied_address_log: Throttle,
    upstream_failure_log: Throttle,
    flood_log: Throttle,
}

impl Telemetry {
    /// Starts counting. The proxy's uptime is measured from this call.
    pub fn new(
        engine: Arc<Mutex<Engine>>,
        settings: Settings,
        listen: SocketAddr,
    ) -> prometheus::Result<Self> {
        let started = Instant::now();
        Ok(Self {
            metrics: Metrics::new(&settings)?,
            tally: Mutex::new(Tally::new()),
            causes: Mutex::new(CauseTracker::new(settings.remedies, started)),
            recent_window: Mutex::new(RecentWindow::new()),
            account: Mutex::default(),
            copied_address: CopiedAddress::new(listen),
            address_copied_to: Mutex::default(),
            copied_address_log: Throttle::default(),
            upstream_failure_log: Throttle::default(),
            flood_log: Throttle::default(),
            started,
            settings,
            engine,
        })
    }

    /// Counts a request that was answered locally.
    pub fn saved(&self, exchange: &Exchange<'_>) {
        let audit_bytes = self.settings.audit.exchange_bytes(exchange);
        self.count(&exchange.request, |counts| {
            counts.saved.add_request(audit_bytes)
        });
        self.metrics
            .local_latency
            .observe(exchange.elapsed.as_secs_f64());
    }

    /// Counts a request that reached the apiserver, or may have.
    ///
    /// `reason` and `change` are what the engine has said of the forward.
    pub fn forwarded(&self, exchange: &Exchange<'_>, reason: Reason, change: Option<Change>) {
        let audit_bytes = self.settings.audit.exchange_bytes(exchange);
        let now = Instant::now();
        let is_avoidable = self
            .causes
            .lock()
            .record(exchange, reason, change, audit_bytes, now);
        self.count(&exchange.request, |counts| {
            counts.add_forward(reason, audit_bytes);
            if is_avoidable {
                counts.avoidable.add_request(audit_bytes);
            }
        });
        self.metrics
            .forwarded_latency
            .observe(exchange.elapsed.as_secs_f64());
        if let Some(reply) = exchange.reply
            && reply.code.is_server_error()
        {
            self.metrics
                .upstream_errors(UpstreamError::ServerError)
                .inc();
        }
        if let Some(workload) = self.copied_address.find(exchange) {
            if self.copied_address_log.admit().is_some() {
                tracing::warn!(
                    ?workload,
                    "the operator has copied the proxy's loopback address into a pod template, whose pods cannot reach it. Set kube-hush/wiring to kubeconfig"
                );
            }
            *self.address_copied_to.lock() = Some(workload);
        }
    }

    /// Counts a forward that got no reply, and warns of it at most once a minute.
    pub fn upstream_failed(&self, kind: UpstreamError, error: &dyn Error) {
        self.metrics.upstream_errors(kind).inc();
        match self.upstream_failure_log.admit() {
            Some(suppressed) => {
                tracing::warn!(%error, suppressed, "forwards to the apiserver are failing")
            }
            None => tracing::debug!(%error, "a forward failed"),
        }
    }

    /// Counts one of the proxy's own requests.
    pub fn own_request(&self, route: &Route<'_>, path: &str) {
        let user_agent = self.settings.user_agent;
        let audit_bytes = self
            .settings
            .audit
            .own_request_bytes(route, path, user_agent);
        self.tally
            .lock()
            .count(route, path, Caller::Operator, |counts| {
                counts.own.add_request(audit_bytes)
            });
    }

    /// Counts `length` bytes of the reply to a request that [`Self::own_request`] has counted.
    pub fn own_reply(&self, route: &Route<'_>, path: &str, length: usize) {
        let audit_bytes = self.settings.audit.own_reply_bytes(route, path, length);
        self.tally
            .lock()
            .count(route, path, Caller::Operator, |counts| {
                counts.own.audit_bytes += audit_bytes
            });
    }

    /// Counts a health check that was sent in place of a Lease's renewal.
    pub fn lease_checked(&self) {
        self.metrics.lease_checks.inc();
    }

    /// Counts the end of the upstream request of one of the proxy's own watches.
    pub fn watch_ended(&self, ending: WatchEnding) {
        self.metrics.watch_restarts(ending).inc();
    }

    /// Counts watch events that were held, and replaced by later ones.
    pub fn coalesced(&self, resource: Resource<'_>, events: u64) {
        self.tally
            .lock()
            .row_mut(resource, Caller::Operator)
            .coalesced_events += events;
    }

    /// Counts a local answer that would have differed from the apiserver's, in observe mode.
    pub fn mismatched(&self, resource: Resource<'_>) {
        self.tally
            .lock()
            .row_mut(resource, Caller::Operator)
            .mismatches += 1;
    }

    /// Notes the user that a 403 has named, so that `report --rbac` can bind roles to that user.
    pub fn refused_as(&self, user: String) {
        *self.account.lock() = Some(user);
    }

    /// Waits for `delay`, and logs a warning if no request has arrived by then.
    ///
    /// A client that does not find the proxy goes straight to the apiserver, and says nothing.
    pub async fn warn_if_bypassed(self: Arc<Self>, delay: Duration) {
        tokio::time::sleep(delay).await;
        if self.is_unused() {
            let waited = humantime::format_duration(delay);
            tracing::warn!(%waited, "no request has arrived: the operator may be bypassing the proxy. Check its KUBECONFIG, or its KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
        }
    }

    /// Logs the busiest flood, at most once a minute, for as long as the runtime lives.
    pub async fn warn_of_floods(self: Arc<Self>) {
        loop {
            tokio::time::sleep(FLOOD_CHECK).await;
            let found = floods::lines(self.engine.lock().find_floods());
            if let Some(flood) = found.first()
                && self.flood_log.admit().is_some()
            {
                tracing::warn!(
                    kind = flood.kind.label(),
                    resource = ?flood.resource,
                    namespace = ?flood.namespace,
                    name = ?flood.name,
                    objects = flood.objects,
                    per_second = flood.per_second.round(),
                    code = flood.code,
                    "the operator is flooding the apiserver; `kube-hush report` has the cause and a remedy"
                );
            }
        }
    }

    /// Moves the window for the report's recent rates on. The driver calls it on each of its ticks.
    pub fn tick(&self) {
        let read_totals = || ClassTotals::of(&self.settings, &self.tally.lock());
        self.recent_window
            .lock()
            .tick(self.started.elapsed(), read_totals);
    }

    /// The proxy's report as of now.
    pub fn report(&self) -> Report {
        let refused_own_watches = self.engine.lock().missing_rights();
        let causes = self
            .causes
            .lock()
            .causes(refused_own_watches, Instant::now());
        let floods = self.engine.lock().find_floods();
        let calmed = self.engine.lock().calm_counts();
        let compared = self.engine.lock().compared_answers();
        let window_start = *self.recent_window.lock().start();
        let account = self.account.lock().clone();
        let snapshot = Snapshot {
            address_copied_to: self.address_copied_to.lock().clone(),
            settings: &self.settings,
            uptime: self.started.elapsed(),
            tally: &self.tally.lock(),
            window_start,
            causes,
            floods,
            calmed,
            compared,
            account,
        };
        snapshot.into_report()
    }

    /// All metrics, in Prometheus's text format.
    pub(super) fn render_metrics(&self) -> prometheus::Result<String> {
        self.metrics.render(&self.tally.lock(), &self.engine.lock())
    }

    fn count(&self, request: &Incoming<'_>, update: impl Fn(&mut Counts)) {
        self.tally
            .lock()
            .count(request.route, request.path, request.caller, update);
    }

    /// Whether no client has sent a request yet.
    fn is_unused(&self) -> bool {
        let metrics = &self.metrics;
        metrics.local_latency.get_sample_count() == 0
            && metrics.forwarded_latency.get_sample_count() == 0
            // A request that could not be sent on is in neither histogram.
            && metrics.upstream_errors(UpstreamError::NotSent).get() == 0
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;
    use crate::{
        api::Unreadable,
        engine,
        report::{AuditEstimator, AuditProfile, Remedies},
    };

    fn telemetry() -> Telemetry {
        let settings = engine::Settings::for_tests();
        let policy = Default::default();
        let remedies = Remedies::new(settings, &policy);
        let engine = Engine::new(settings, policy, Instant::now());
        let settings = Settings {
            audit: AuditEstimator::new(AuditProfile::Eks, None),
            observe_only: false,
            remedies,
            max_memory: 1 << 20,
            user_agent: "kube-hush",
        };
        Telemetry::new(
            Arc::new(Mutex::new(engine)),
            settings,
            ([127, 0, 0, 1], 6444).into(),
        )
        .unwrap()
    }

    #[test]
    fn any_request_of_a_client_shows_that_the_proxy_is_not_bypassed() {
        let method = &Method::GET;
        let path = "/api";
        let route = &Route::parse(method, path, "");
        let headers = &Default::default();
        let exchange = Exchange {
            request: Incoming {
                method,
                path,
                route,
                headers,
                body: None,
                caller: Caller::Operator,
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
