//! Making the proxy's parts from its flags.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::flags::{Mode, ProxyFlags};
use crate::{
    engine::Engine,
    pki::HandedOut,
    report,
    report::{Estimator, Remedies},
    sidecar::{
        driver,
        driver::Driver,
        proxy::{Outage, Proxy, Streams},
        telemetry::Telemetry,
    },
    upstream::{Cluster, USER_AGENT, Upstream},
};

pub fn assemble(
    flags: &ProxyFlags,
    cluster: &Cluster,
    token: String,
    handed_out: Option<Arc<HandedOut>>,
    upstream: Arc<Upstream>,
) -> Result<Arc<Proxy>, BoxError> {
    let (settings, policy) = flags.for_engine(fastrand::u64(..));
    let remedies = Remedies::new(settings, &policy);
    let engine = Arc::new(Mutex::new(Engine::new(settings, policy, Instant::now())));
    let settings = report::Settings {
        audit: Estimator::new(flags.audit_profile, cluster.bearer_token().as_deref()),
        observe_only: flags.mode == Mode::Observe,
        remedies,
        max_memory: flags.max_memory,
        user_agent: USER_AGENT,
    };
    let telemetry = Arc::new(Telemetry::new(engine.clone(), settings)?);
    tokio::spawn(telemetry.clone().warn_if_bypassed(flags.bypass_warning));
    let client = driver::Client {
        upstream: upstream.clone(),
        telemetry: telemetry.clone(),
    };
    let excluded = flags
        .exclude
        .iter()
        .map(|pattern| ("--exclude", pattern.clone()));
    let coalesced = flags
        .coalesce
        .iter()
        .map(|(pattern, _)| ("--coalesce", pattern.clone()));
    tokio::spawn(driver::warn_of_unserved(
        client.clone(),
        excluded.chain(coalesced).collect(),
    ));
    let (engine, shutdown) = (Driver::start(engine, client), CancellationToken::new());
    Ok(Arc::new(Proxy {
        token,
        handed_out,
        verify_interval: flags.verify_interval,
        coalesce: flags.coalesce.clone(),
        streams: Streams::new(engine.clone(), shutdown.clone()),
        outage: Outage::new(upstream.clone(), engine.clone()),
        engine,
        upstream,
        telemetry,
        shutdown,
    }))
}
