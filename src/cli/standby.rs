//! Holding a sidecar's place in a pod that gives it no way to the apiserver, so that the pod starts
//! and has its files as it would without it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::server::REFRESH_INTERVAL;
use crate::{
    listener::{
        Limits, {self},
    },
    pki,
    sidecar::telemetry::Standby,
    throttle::Throttle,
    upstream::{ConfigError, SERVICE_ACCOUNT_DIR},
};

pub fn start(admin: TcpListener, limits: Limits, publish_dir: PathBuf, cause: &ConfigError) {
    tracing::error!(%cause, "standing by, and serving only the probes");
    let failures = Throttle::default();
    let mirror = move || {
        let copied = pki::copy_volume(Path::new(SERVICE_ACCOUNT_DIR), &publish_dir);
        if let Some(error) = copied.err().filter(|_| failures.admit().is_some()) {
            tracing::error!(%error, "cannot mirror the service account's directory");
        }
    };
    // Before the first probe lets the operator start.
    mirror();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            mirror();
        }
    });
    let routes = Arc::new(Standby {
        cause: cause.to_string(),
    });
    tokio::spawn(listener::serve(
        admin,
        None,
        limits,
        CancellationToken::new(),
        routes,
    ));
}
