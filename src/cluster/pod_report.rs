//! Asking one pod's sidecar for its report. The sidecar serves that only to loopback, so the
//! request goes through a port-forward.

use std::time::Duration;

use k8s_openapi::api::core::v1;
use kube::{Api, Client, api::Portforwarder};

use super::{
    fetch::{FetchError, fetch},
    pods::{NotRunning, Pod},
};
use crate::{client::ApiError, report::Report, terminal::printable};

/// The time for the port-forward and the report together.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Why a pod gave no report.
#[derive(Debug, thiserror::Error)]
pub enum PodReportError {
    #[error(transparent)]
    NotRunning(NotRunning),
    #[error("it has no sidecar")]
    NoSidecar,
    /// The port-forward could not be opened.
    #[error(transparent)]
    Api(ApiError),
    /// The container runtime could not forward the port, and said this.
    #[error("{}", printable(.0.trim()))]
    Runtime(String),
    #[error("the port-forward lacks the sidecar's port")]
    PortMissing,
    /// The port was reached, and gave no report.
    #[error(transparent)]
    Fetch(FetchError),
    #[error("no reply within {TIMEOUT:?}")]
    TimedOut,
}

/// Gets the report of `pod`'s sidecar.
pub async fn report_of(client: &Client, pod: &Pod) -> Result<Report, PodReportError> {
    if let Some(cause) = pod.why_not_running() {
        return Err(PodReportError::NotRunning(cause));
    }
    let port = pod.admin_port().ok_or(PodReportError::NoSidecar)?;
    let fetched = tokio::time::timeout(TIMEOUT, forward_and_fetch(client, pod, port)).await;
    let mut report = fetched.map_err(|_| PodReportError::TimedOut)??;
    report.account.get_or_insert_with(|| pod.user());
    Ok(report)
}

async fn forward_and_fetch(
    client: &Client,
    pod: &Pod,
    port: u16,
) -> Result<Report, PodReportError> {
    let pods = Api::<v1::Pod>::namespaced(client.clone(), pod.namespace());
    let mut forwarder = match pods.portforward(pod.name(), &[port]).await {
        Ok(forwarder) => AbortOnDrop(forwarder),
        Err(error) => return Err(PodReportError::Api(error.into())),
    };
    let stream = forwarder.0.take_stream(port);
    let stream = stream.ok_or(PodReportError::PortMissing)?;
    let runtime_error = forwarder.0.take_error(port);
    let runtime_error = runtime_error.ok_or(PodReportError::PortMissing)?;

    // kube drops a message that arrives together with an abrupt end of the WebSocket. So the
    // request must leave the connection open, as `fetch` does: then the sidecar does not close
    // first, and the runtime has no reason to end the WebSocket right behind the reply.
    tokio::select! {
        // The runtime's error also ends the stream, and says more than the failure of `fetch`.
        biased;
        Some(message) = runtime_error => Err(PodReportError::Runtime(message)),
        report = fetch(stream, "localhost") => report.map_err(PodReportError::Fetch),
    }
}

/// Closes a port-forward when dropped. kube's task would wait for the other end to close it.
struct AbortOnDrop(Portforwarder);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
