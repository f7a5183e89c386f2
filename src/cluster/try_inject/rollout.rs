//! Following the pods that a changed template brings, and deleting those that block its reversal.

use std::{collections::HashMap, time::Duration};

use http::StatusCode;
use kube::api::{DeleteParams, Preconditions};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{TemplateChange, TryError, TryInject};
use crate::cluster::{
    pods::{NotRunning, Pod, sidecar_of},
    selection::ListError,
    workload::api_of_kind,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a pod must run without a restart. An operator that cannot reach the apiserver exits
/// within this time.
const STEADY_AFTER: Duration = Duration::from_secs(10);
/// How often to look whether the controller has seen a change.
const MAX_GENERATION_POLLS: usize = 30;

/// Why no pod runs steadily with the sidecar.
#[derive(Debug, thiserror::Error)]
pub enum RolloutError {
    #[error("pod {pod}: {source}")]
    Pod { pod: String, source: NotRunning },
    /// The time is over, and the last attempt to list the pods failed.
    #[error(transparent)]
    ListPods(ListError),
    #[error(
        "no pod has started with the sidecar and kept running within {}",
        humantime::format_duration(*.0)
    )]
    TimedOut(Duration),
}

impl TryInject<'_> {
    /// Waits until a new pod has run steadily with the sidecar, for at most `timeout`.
    ///
    /// It fails at once if a sidecar fails.
    pub async fn wait_for_steady_pod(
        &self,
        change: &TemplateChange,
        timeout: Duration,
    ) -> Result<(), RolloutError> {
        let deadline = Instant::now() + timeout;
        // A restart changes the container IDs, so a restarted pod starts from zero.
        let mut running_since: HashMap<Vec<String>, Instant> = HashMap::new();
        loop {
            let listed = self.pods().await;
            let now = Instant::now();
            let is_late = now >= deadline;
            let mut pods = match listed {
                Ok(pods) => pods,
                Err(error) if is_late => return Err(RolloutError::ListPods(error)),
                // A list that fails says nothing about the pods.
                Err(_) => Vec::new(),
            };
            pods.retain(|pod| change.has_brought(pod));

            for pod in pods.iter().filter(|pod| pod.has_started()) {
                let since = *running_since.entry(pod.container_ids()).or_insert(now);
                if now - since >= STEADY_AFTER {
                    return Ok(());
                }
            }
            fail_on_first(&pods, Pod::sidecar_failure)?;
            if is_late {
                fail_on_first(&pods, Pod::why_not_running)?;
                return Err(RolloutError::TimedOut(timeout));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Deletes a StatefulSet's pods that have the sidecar and are not ready. A StatefulSet never
    /// replaces a pod that is not ready, even when its template has changed.
    ///
    /// `stored` is the workload after its template was put right.
    pub(super) async fn delete_stuck_pods(&self, stored: &Value) -> Result<(), TryError> {
        if self.workload.kind != "statefulset" {
            return Ok(());
        }
        let mut stuck = self.pods().await?;
        stuck.retain(|pod| pod.sidecar().is_some() && !pod.is_ready());
        if stuck.is_empty() {
            return Ok(());
        }
        // Otherwise the controller would make the pod again from the template that failed.
        self.wait_until_observed(stored).await?;

        let pods = api_of_kind(self.client, "pod", Some(self.namespace));
        for pod in stuck {
            // A StatefulSet gives a replacement the same name.
            let same_pod = DeleteParams::default().preconditions(Preconditions {
                uid: Some(pod.uid().to_owned()),
                resource_version: None,
            });
            let Err(source) = pods.delete(pod.name(), &same_pod).await else {
                continue;
            };
            let is_gone = matches!(
                source.code(),
                Some(StatusCode::NOT_FOUND | StatusCode::CONFLICT)
            );
            if !is_gone {
                let pod = pod.name().to_owned();
                return Err(TryError::StuckPod { pod, source });
            }
        }
        Ok(())
    }

    /// Waits until the controller has seen the generation of `stored`. It is no error if the
    /// controller has not after [`MAX_GENERATION_POLLS`].
    async fn wait_until_observed(&self, stored: &Value) -> Result<(), TryError> {
        let generation = stored["metadata"]["generation"].as_u64();
        for _ in 0..MAX_GENERATION_POLLS {
            let observed = self.get().await?["status"]["observedGeneration"].as_u64();
            if observed >= generation {
                break;
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

impl TemplateChange {
    /// Whether `pod` was created after the change, with the sidecar of the new template.
    fn has_brought(&self, pod: &Pod) -> bool {
        let is_old = self.old_pod_uids.iter().any(|uid| uid == pod.uid());
        !is_old && SidecarIdentity::of(pod.json()) == SidecarIdentity::of(self.new_template())
    }
}

/// Fails with the first of `pods` for which `cause_of` gives a cause.
fn fail_on_first(
    pods: &[Pod],
    cause_of: fn(&Pod) -> Option<NotRunning>,
) -> Result<(), RolloutError> {
    for pod in pods {
        if let Some(source) = cause_of(pod) {
            let pod = pod.name().to_owned();
            return Err(RolloutError::Pod { pod, source });
        }
    }
    Ok(())
}

/// What tells one sidecar from another. Whole containers cannot be compared, because admission may
/// add to a pod's sidecar, or change its registry.
#[derive(PartialEq)]
struct SidecarIdentity<'a> {
    args: &'a Value,
    image_without_registry: &'a str,
}

impl<'a> SidecarIdentity<'a> {
    /// Of the sidecar in a pod or a pod template.
    fn of(pod: &'a Value) -> Option<Self> {
        let sidecar = sidecar_of(pod)?;
        Some(Self {
            args: &sidecar["args"],
            image_without_registry: sidecar["image"].as_str()?.rsplit('/').next()?,
        })
    }
}
