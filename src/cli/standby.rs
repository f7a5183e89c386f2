//! What the sidecar does in a pod that has no service-account token or no CA to reach the
//! apiserver with. It passes its probes and mirrors what files there are, so that the pod starts as
//! it would without a sidecar.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::server::REFRESH_INTERVAL;
use crate::{
    listener::{self, Limits},
    pki,
    sidecar::telemetry::Standby,
    throttle::Throttle,
    upstream::{ConfigError, SERVICE_ACCOUNT_DIR},
};

/// Starts the tasks that serve the probes on `admin`, and keep `publish_dir` up to date.
pub fn start(admin: TcpListener, limits: Limits, publish_dir: PathBuf, cause: &ConfigError) {
    tracing::error!(%cause, "standing by, and serving only the probes");
    let log_throttle = Throttle::default();
    // The files must be there before the postStart hook lets the operator start.
    mirror_service_account(&publish_dir, &log_throttle);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            mirror_service_account(&publish_dir, &log_throttle);
        }
    });

    let routes = Arc::new(Standby {
        cause: cause.to_string(),
    });
    let never_cancelled = CancellationToken::new();
    tokio::spawn(listener::serve(
        admin,
        None,
        limits,
        never_cancelled,
        routes,
    ));
}

fn mirror_service_account(publish_dir: &Path, log_throttle: &Throttle) {
    if let Err(error) = pki::copy_volume(Path::new(SERVICE_ACCOUNT_DIR), publish_dir)
        && log_throttle.admit().is_some()
    {
        tracing::error!(%error, "cannot mirror the service account's directory");
    }
}
