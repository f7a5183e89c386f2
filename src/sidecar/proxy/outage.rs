//! Refuses the operator's connections while the apiserver can't be reached.
//!
//! That is what the operator would meet without the proxy, and clients wait it out. An outage
//! begins with a request that could not be sent, is confirmed by a probe, and ends with the first
//! probe that does not fail in the same way.

use std::{pin::pin, sync::Arc, time::Duration};

use http::Method;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{
    api::{media, route::Route},
    listener::AcceptGate,
    sidecar::{
        driver::Driver,
        telemetry::{Telemetry, UpstreamError},
    },
    upstream::{SendError, Upstream},
};

/// Every user may read this path, and it needs no etcd.
const PROBE_PATH: &str = "/version";
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause between probes is the outage's length so far, divided by this. The proxy lengthens an
/// outage by one pause at most, which matters because a leader has only seconds to renew its Lease.
const PAUSE_DIVISOR: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What is known of the apiserver.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reachability {
    Reachable,
    /// A request could not be sent, which may be that request's fault alone.
    InDoubt,
    /// A probe could not be sent either.
    Unreachable,
}

/// The result of one probe.
enum Probe {
    /// The probe provably did not reach the apiserver.
    Failed(SendError),
    /// Any other result. In doubt, callers may try for themselves.
    MayBeReachable,
}

/// Detects outages of the apiserver, and closes the listener's [`AcceptGate`] during them.
#[derive(Clone)]
pub struct Outage {
    upstream: Arc<Upstream>,
    driver: Arc<Driver>,
    state: watch::Sender<Reachability>,
    gate: AcceptGate,
}

impl Outage {
    /// Starts by taking the apiserver to be reachable.
    pub fn new(upstream: Arc<Upstream>, driver: Arc<Driver>) -> Self {
        Self {
            upstream,
            driver,
            state: watch::Sender::new(Reachability::Reachable),
            gate: AcceptGate::default(),
        }
    }

    /// The gate for the proxy's listener.
    pub(super) fn accept_gate(&self) -> AcceptGate {
        self.gate.clone()
    }

    /// Returns once a probe has shown whether the apiserver can be reached. If it can't, the gate
    /// is closed by then, and opens again when the outage is over.
    pub(super) async fn investigate(&self, telemetry: &Arc<Telemetry>) {
        // Many requests fail together, and only the first starts the probes.
        let is_first = self.state.send_if_modified(|state| {
            if *state != Reachability::Reachable {
                return false;
            }
            *state = Reachability::InDoubt;
            true
        });
        if is_first {
            tokio::spawn(self.clone().probe_until_reachable(telemetry.clone()));
        }
        let mut changes = self.state.subscribe();
        let _ = changes
            .wait_for(|state| *state != Reachability::InDoubt)
            .await;
    }

    async fn probe_until_reachable(self, telemetry: Arc<Telemetry>) {
        if self.recovers_before_lease_renewal(&telemetry).await {
            self.state.send_replace(Reachability::Reachable);
            return;
        }
        let began = Instant::now();
        while let Probe::Failed(error) = self.probe_and_set_gate(&telemetry).await {
            let previous = self.state.send_replace(Reachability::Unreachable);
            if previous == Reachability::InDoubt {
                tracing::info!(%error, "refusing connections until the apiserver can be reached");
            }
            // No request gets in to fail, so the probes keep the log and the alert going.
            telemetry.upstream_failed(UpstreamError::NotSent, &error);
            sleep(pause_between_probes(began.elapsed())).await;
        }
        self.gate.open();
        let previous = self.state.send_replace(Reachability::Reachable);
        if previous == Reachability::Unreachable {
            let seconds = began.elapsed().as_secs();
            tracing::info!(seconds, "taking connections again");
        }
    }

    /// Probes with the gate open until the holder of a stretched Lease has tried to renew it.
    /// Returns whether the apiserver could be reached by then.
    ///
    /// Only a renewal that fails tells a leader that will give up from one that is frozen. Without
    /// it, the hand-back may not clear the holder, and the standby waits a whole duration more.
    async fn recovers_before_lease_renewal(&self, telemetry: &Telemetry) -> bool {
        while self
            .driver
            .enter(|engine, _| engine.expects_lease_renewal())
        {
            match self.probe(telemetry).await {
                Probe::MayBeReachable => return true,
                Probe::Failed(_) => {}
            }
            sleep(SHORTEST_PAUSE).await;
        }
        false
    }

    /// Probes once. A failure closes the gate, but a slow probe during an outage opens it.
    async fn probe_and_set_gate(&self, telemetry: &Telemetry) -> Probe {
        let is_outage = *self.state.borrow() == Reachability::Unreachable;
        let mut probe = pin!(self.probe(telemetry));
        let result = match timeout(LONGEST_PAUSE, &mut probe).await {
            Ok(result) => result,
            Err(_) if is_outage => {
                // The probe may hang on a dead backend while another is up, so callers get to try
                // for themselves.
                self.gate.open();
                return probe.await;
            }
            Err(_) => probe.await,
        };
        if let Probe::Failed(_) = result {
            self.gate.close();
        }
        result
    }

    async fn probe(&self, telemetry: &Telemetry) -> Probe {
        let request = self.upstream.get(PROBE_PATH, media::JSON, None);
        match timeout(PROBE_TIMEOUT, request).await {
            Ok(Err(error @ SendError::NotSent(_))) => Probe::Failed(error),
            Ok(Err(SendError::NoCredentials(_))) => Probe::MayBeReachable,
            _ => {
                // The apiserver may have got the probe, so it counts as an own request.
                telemetry.own_request(&Route::parse(&Method::GET, PROBE_PATH, ""), PROBE_PATH);
                Probe::MayBeReachable
            }
        }
    }
}

fn pause_between_probes(outage_so_far: Duration) -> Duration {
    (outage_so_far / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_lengthen_an_outage_by_a_twentieth_and_never_by_over_a_second() {
        for (outage_ms, pause_ms) in [(0, 50), (4_000, 200), (20_000, 1000), (3_600_000, 1000)] {
            let pause = pause_between_probes(Duration::from_millis(outage_ms));
            assert_eq!(pause, Duration::from_millis(pause_ms));
        }
    }
}
