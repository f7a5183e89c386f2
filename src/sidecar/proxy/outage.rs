//! What a caller gets when its request can't be taken to the apiserver and back.
//!
//! It gets what it would get directly: a broken request, and then refused connections. Clients sit
//! those out, whereas a 5xx makes client-go list everything again and kopf exit.

use std::{pin::pin, sync::Arc, time::Duration};

use http::{Method, Response, StatusCode, request::Parts};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tower::BoxError;

use super::{body::Body, local};
use crate::{
    api::{media, route::Route},
    listener::{AcceptGate, Hangup, Severed},
    sidecar::{
        driver::Driver,
        telemetry::{Telemetry, UpstreamError},
    },
    upstream::{BodyError, SendError, Upstream},
};

/// Every user may read it, and it needs no etcd.
const PROBE: &str = "/version";
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause between probes is this fraction of the outage so far, which is all that it adds to
/// one: a leader has only seconds to renew its lease.
const PAUSE_DIVISOR: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Apiserver {
    Reachable,
    /// A request could not be sent, which may be that request's fault alone.
    InDoubt,
    Unreachable,
}

#[derive(Clone)]
pub struct Outage {
    upstream: Arc<Upstream>,
    engine: Arc<Driver>,
    apiserver: watch::Sender<Apiserver>,
    door: AcceptGate,
}

impl Outage {
    pub fn new(upstream: Arc<Upstream>, engine: Arc<Driver>) -> Self {
        Self {
            upstream,
            engine,
            apiserver: watch::Sender::new(Apiserver::Reachable),
            door: AcceptGate::default(),
        }
    }

    pub(super) fn door(&self) -> AcceptGate {
        self.door.clone()
    }

    pub(super) fn reply(&self, request: &Parts, error: SendError) -> Response<Body> {
        let hangup = match error {
            // Probing would run a failing plugin, or its login prompt, in a loop.
            SendError::NoCredentials(_) => None,
            SendError::NotSent(_) => Some(Hangup::Redial),
            // client-go reads again after a lost connection, but not after another stream error.
            SendError::Unknown(_) if request.method == Method::GET => Some(Hangup::Retry),
            SendError::Unknown(_) => Some(Hangup::Abort),
        };
        let mut reply = local::failure(StatusCode::SERVICE_UNAVAILABLE, error);
        if let Some(hangup) = hangup {
            reply.extensions_mut().insert(hangup);
        }
        reply
    }

    /// Returns once a probe has shown whether the apiserver can be reached. If it can't, the door
    /// is shut by then, and opens when it can.
    pub(super) async fn investigate(&self, telemetry: &Arc<Telemetry>) {
        let is_first = self.apiserver.send_if_modified(|apiserver| {
            let is_first = *apiserver == Apiserver::Reachable;
            if is_first {
                *apiserver = Apiserver::InDoubt;
            }
            is_first
        });
        if is_first {
            tokio::spawn(self.clone().sit_out(telemetry.clone()));
        }
        let mut apiserver = self.apiserver.subscribe();
        let _ = apiserver.wait_for(|it| *it != Apiserver::InDoubt).await;
    }

    async fn sit_out(self, telemetry: Arc<Telemetry>) {
        if self.ends_before_next_renewal(&telemetry).await {
            self.apiserver.send_replace(Apiserver::Reachable);
            return;
        }
        let began = Instant::now();
        loop {
            let is_outage = *self.apiserver.borrow() == Apiserver::Unreachable;
            let mut probe = pin!(self.probe(&telemetry));
            let failure = match timeout(LONGEST_PAUSE, &mut probe).await {
                // It may hang on a dead backend while another is up, so callers try for themselves.
                Err(_) if is_outage => {
                    self.door.open();
                    probe.await
                }
                Err(_) => probe.await.inspect(|_| self.door.shut()),
                Ok(failure) => failure.inspect(|_| self.door.shut()),
            };
            let Some(error) = failure else { break };
            if self.apiserver.send_replace(Apiserver::Unreachable) == Apiserver::InDoubt {
                tracing::info!(%error, "refusing connections until the apiserver can be reached");
            }
            // No request gets in to fail, so the probes keep the log and the alert going.
            telemetry.upstream_failed(UpstreamError::NotSent, &error);
            sleep((began.elapsed() / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
        self.door.open();
        if self.apiserver.send_replace(Apiserver::Reachable) == Apiserver::Unreachable {
            let seconds = began.elapsed().as_secs();
            tracing::info!(seconds, "taking connections again");
        }
    }

    /// Keeps taking connections until the holder of a stretched Lease has tried to renew it.
    /// Returns whether the apiserver could be reached by then.
    ///
    /// Only a renewal that fails tells a leader that will give up from one that is frozen. Without
    /// it, the hand-back may not clear the holder, and the standby waits a whole duration more.
    async fn ends_before_next_renewal(&self, telemetry: &Telemetry) -> bool {
        while self
            .engine
            .enter(|engine, _| engine.expects_lease_renewal())
        {
            if self.probe(telemetry).await.is_none() {
                return true;
            }
            sleep(SHORTEST_PAUSE).await;
        }
        false
    }

    /// Why the apiserver provably can't be reached. In any doubt, callers may try for themselves.
    async fn probe(&self, telemetry: &Telemetry) -> Option<SendError> {
        match timeout(PROBE_TIMEOUT, self.upstream.get(PROBE, media::JSON, None)).await {
            Ok(Err(error @ SendError::NotSent(_))) => Some(error),
            Ok(Err(SendError::NoCredentials(_))) => None,
            _ => {
                telemetry.own_request(&Route::parse(&Method::GET, PROBE, ""), PROBE);
                None
            }
        }
    }
}

/// Whether `reply` is to a request that found no way to the apiserver.
pub(super) fn is_suspected(reply: &Response<Body>) -> bool {
    reply.extensions().get() == Some(&Hangup::Redial)
}

/// Passes on a lost connection as one. client-go resumes a watch after that, but lists again after
/// a stream's reset.
pub(super) fn break_off(error: BodyError) -> BoxError {
    match &error {
        BodyError::Http2(cause) if cause.is_reset() => error.into(),
        // That connection carried this reply alone, and the caller's may carry many.
        BodyError::Http1(_) | BodyError::Stalled => error.into(),
        _ => Severed(error.into()).into(),
    }
}
