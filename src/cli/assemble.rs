//! Makes the proxy's parts from its flags, and starts their background tasks.

use std::{net::SocketAddr, path::Path, sync::Arc, time::Instant};

use anyhow::Context;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::flags::{Mode, ProxyFlags};
use crate::{
    api::resource::ResourcePattern,
    engine::Engine,
    pki::HandedOut,
    report::{self, AuditEstimator, Remedies},
    sidecar::{
        driver::{self, Driver},
        proxy::{Markers, Outage, ParkedStreams, Proxy},
        telemetry::Telemetry,
    },
    upstream::{Cluster, USER_AGENT, Upstream},
};

/// Builds the request handler, with its engine, driver and telemetry.
///
/// `token` is the local token. `handed_out` has the service-account tokens that were published, if
/// the proxy mirrors them.
pub fn assemble(
    flags: &ProxyFlags,
    cluster: &Cluster,
    token: String,
    handed_out: Option<Arc<HandedOut>>,
    upstream: Arc<Upstream>,
    state_dir: &Path,
    listen: SocketAddr,
) -> anyhow::Result<Arc<Proxy>> {
    let (settings, policy) = flags.for_engine(fastrand::u64(..));
    let report_settings = report::Settings {
        audit: AuditEstimator::new(flags.audit_profile, cluster.bearer_token().as_deref()),
        observe_only: flags.mode == Mode::Observe,
        remedies: Remedies::new(settings, &policy),
        max_memory: flags.max_memory,
        user_agent: USER_AGENT,
    };
    let mut engine = Engine::new(settings, policy, Instant::now());
    let markers_dir = state_dir.join("reordered-watches");
    let markers = Markers::new(markers_dir.clone());
    let marked = markers.read();
    for key in marked.with_context(|| format!("cannot read {}", markers_dir.display()))? {
        engine.floods().lose_watch(key);
    }
    let engine = Arc::new(Mutex::new(engine));
    let telemetry = Arc::new(Telemetry::new(engine.clone(), report_settings, listen)?);
    let client = driver::Client {
        upstream: upstream.clone(),
        telemetry: telemetry.clone(),
    };

    tokio::spawn(telemetry.clone().warn_if_bypassed(flags.bypass_warning));
    tokio::spawn(telemetry.clone().warn_of_floods());
    tokio::spawn(driver::warn_of_unserved(
        client.clone(),
        resources_in_flags(flags),
    ));
    let driver = Driver::start(engine, client);

    let shutdown = CancellationToken::new();
    Ok(Arc::new(Proxy {
        token,
        handed_out,
        verify_interval: flags.verify_interval,
        markers: Arc::new(markers),
        streams: ParkedStreams::new(driver.clone(), shutdown.clone()),
        outage: Outage::new(upstream.clone(), driver.clone()),
        engine: driver,
        upstream,
        telemetry,
        shutdown,
    }))
}

/// Each resource that the user named, after the flag that names it.
fn resources_in_flags(flags: &ProxyFlags) -> Vec<(&'static str, ResourcePattern)> {
    let mut resources = Vec::new();
    for pattern in &flags.exclude {
        resources.push(("--exclude", pattern.clone()));
    }
    for (pattern, _window) in &flags.coalesce {
        resources.push(("--coalesce", pattern.clone()));
    }
    resources
}
