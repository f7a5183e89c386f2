//! Where the other parts say what happened.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{UpstreamError, metrics::Metrics};
use crate::{
    api::{resource::Resource, route::Route},
    engine::{Caller, Change, Engine, Incoming, Reason, WatchEnding},
    report::{Exchange, Measured, Recent, Report, Settings, Tally, Targets, Totals},
    throttle::Throttle,
};

pub struct Telemetry {
    settings: Settings,
    started: Instant,
    engine: Arc<Mutex<Engine>>,
    metrics: Metrics,
    tally: Mutex<Tally>,
    targets: Mutex<Targets>,
    recent: Mutex<Recent<Totals>>,
    /// The user that RBAC has last refused a watch to.
    account: Mutex<Option<String>>,
    failures: Throttle,
}

impl Telemetry {
    pub fn new(engine: Arc<Mutex<Engine>>, settings: Settings) -> prometheus::Result<Self> {
        Ok(Self {
            metrics: Metrics::new(&settings)?,
            targets: Mutex::new(Targets::new(settings.remedies, Instant::now())),
            recent: Mutex::new(Recent::new()),
            account: Mutex::default(),
            tally: Mutex::new(Tally::new()),
            failures: Throttle::default(),
            started: Instant::now(),
            settings,
            engine,
        })
    }

    pub fn saved(&self, exchange: &Exchange<'_>) {
        let Incoming {
            route,
            path,
            caller,
            ..
        } = exchange.request;
        let bytes = self.settings.audit.exchange(exchange);
        self.tally.lock().count(route, path, caller, |counts| {
            counts.saved.add_request(bytes)
        });
        self.metrics
            .local_latency
            .observe(exchange.elapsed.as_secs_f64());
    }

    /// For a request that reached the apiserver, or may have.
    pub fn forwarded(&self, exchange: &Exchange<'_>, reason: Reason, change: Option<Change>) {
        let Incoming {
            route,
            path,
            caller,
            ..
        } = exchange.request;
        let bytes = self.settings.audit.exchange(exchange);
        let is_avoidable =
            self.targets
                .lock()
                .record(exchange, (reason, change), bytes, Instant::now());
        self.tally.lock().count(route, path, caller, |counts| {
            counts.add_forward(reason, bytes);
            if is_avoidable {
                counts.avoidable.add_request(bytes);
            }
        });
        self.metrics
            .forwarded_latency
            .observe(exchange.elapsed.as_secs_f64());
        if exchange
            .reply
            .is_some_and(|reply| reply.code.is_server_error())
        {
            self.metrics
                .upstream_errors(UpstreamError::ServerError)
                .inc();
        }
    }

    pub fn upstream_failed(&self, kind: UpstreamError, error: &dyn Error) {
        self.metrics.upstream_errors(kind).inc();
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
        self.tally.lock().count(route, path, Caller::Own, |counts| {
            counts.own.add_request(bytes)
        });
    }

    /// For the body of a reply to a request that [`Self::own_request`] has counted.
    pub fn own_reply(&self, route: &Route<'_>, path: &str, length: usize) {
        let bytes = self.settings.audit.own_reply(route, path, length);
        self.tally.lock().count(route, path, Caller::Own, |counts| {
            counts.own.audit_bytes += bytes
        });
    }

    pub fn lease_checked(&self) {
        self.metrics.lease_checks.inc();
    }

    pub fn watch_ended(&self, ending: WatchEnding) {
        self.metrics.watch_restarts(ending).inc();
    }

    pub fn coalesced(&self, resource: Resource<'_>, events: u64) {
        self.tally.lock().row(resource, Caller::Own).coalesced += events;
    }

    pub fn mismatched(&self, resource: Resource<'_>) {
        self.tally.lock().row(resource, Caller::Own).mismatches += 1;
    }

    /// A client that does not find the proxy goes straight to the apiserver, and says nothing.
    pub async fn warn_if_bypassed(self: Arc<Self>, patience: Duration) {
        tokio::time::sleep(patience).await;
        if self.is_unused() {
            let waited = humantime::format_duration(patience);
            tracing::warn!(%waited, "no request has arrived: the operator may be bypassing the proxy. Check its KUBECONFIG, or its KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
        }
    }

    pub fn refused_as(&self, user: String) {
        *self.account.lock() = Some(user);
    }

    pub fn tick(&self) {
        let totals = || Totals::of(&self.settings, &self.tally.lock());
        self.recent.lock().tick(self.started.elapsed(), totals);
    }

    pub fn report(&self) -> Report {
        let refused = self.engine.lock().missing_rights();
        let causes = self.targets.lock().causes(refused);
        let earlier = *self.recent.lock().start();
        let measured = Measured {
            settings: &self.settings,
            uptime: self.started.elapsed(),
            tally: &self.tally.lock(),
            earlier,
        };
        measured.report(causes, self.account.lock().clone())
    }

    pub(super) fn render(&self) -> prometheus::Result<String> {
        self.metrics.render(&self.tally.lock(), &self.engine.lock())
    }

    fn is_unused(&self) -> bool {
        let timed = [&self.metrics.local_latency, &self.metrics.forwarded_latency];
        let unsent = self.metrics.upstream_errors(UpstreamError::NotSent);
        timed.iter().all(|latency| latency.get_sample_count() == 0) && unsent.get() == 0
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;
    use crate::{
        api::Unreadable,
        engine::{self},
        report::{AuditProfile, Estimator, Remedies},
    };

    fn telemetry() -> Telemetry {
        let (settings, policy) = (engine::Settings::for_tests(), Default::default());
        let remedies = Remedies::new(settings, &policy);
        let engine = Engine::new(settings, policy, Instant::now());
        let settings = Settings {
            audit: Estimator::new(AuditProfile::Eks, None),
            observe_only: false,
            remedies,
            max_memory: 1 << 20,
            user_agent: "kube-hush",
        };
        Telemetry::new(Arc::new(Mutex::new(engine)), settings).unwrap()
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
