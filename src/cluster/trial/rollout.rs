//! Following the pods that a change brings.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::BoxError;

use super::{Change, Trial, template};
use crate::{
    cluster::{
        Selection,
        pods::{Pod, sidecar_of},
    },
    inject::pod::list,
};

const POLL: Duration = Duration::from_secs(1);
/// An operator that cannot reach the apiserver exits within this.
const STEADY: Duration = Duration::from_secs(10);
/// For a controller to see a change.
const MOST_POLLS: usize = 30;

impl Trial<'_> {
    /// Until a new pod has run steadily with the sidecar. An error is why none does.
    pub async fn wait(&self, change: &Change, patience: Duration) -> Result<(), BoxError> {
        let spec = &change.after["spec"];
        let is_by_hand = spec["updateStrategy"]["type"] == "OnDelete";
        if change.is_none() || spec["replicas"] == 0 || spec["paused"] == true || is_by_hand {
            return Ok(());
        }
        let is_new = |pod: &Pod| {
            !change.old_pods.contains(&pod.0["metadata"]["uid"])
                && identity(&pod.0) == identity(template(&change.after))
        };
        let (deadline, mut running) = (Instant::now() + patience, Vec::new());
        loop {
            let (listed, now) = (self.pods().await, Instant::now());
            // A list that fails says nothing about the pods.
            let pods: Vec<_> = listed.iter().flatten().filter(|pod| is_new(pod)).collect();
            for run in pods
                .iter()
                .filter(|pod| pod.has_started())
                .map(|pod| run_of(pod))
            {
                match running.iter().find(|(own, _)| *own == run) {
                    Some((_, since)) if now - *since >= STEADY => return Ok(()),
                    Some(_) => {}
                    None => running.push((run, now)),
                }
            }
            let is_late = now >= deadline;
            let cause = |pod: &&Pod| {
                let cause = pod
                    .failure()
                    .or_else(|| pod.obstacle().filter(|_| is_late))?;
                Some(format!("pod {}: {cause}", pod.name()))
            };
            match pods.iter().find_map(cause) {
                Some(cause) => return Err(cause.into()),
                None if is_late => {
                    listed?;
                    let patience = humantime::format_duration(patience);
                    return Err(format!(
                        "no pod has started with the sidecar and kept running within {patience}"
                    )
                    .into());
                }
                None => sleep(POLL).await,
            }
        }
    }

    /// A StatefulSet never replaces a pod that is not ready, even when its template has changed.
    pub(super) async fn release_stuck_pods(&self, workload: &Value) -> Result<(), BoxError> {
        if self.workload.kind != "statefulset" {
            return Ok(());
        }
        let mut pods = self.pods().await?;
        pods.retain(|pod| pod.sidecar().is_some() && !pod.is_ready());
        // Else it would make the pod again from the template that failed.
        for _ in (0..MOST_POLLS).take_while(|_| !pods.is_empty()) {
            let seen = self.get().await?["status"]["observedGeneration"].as_u64();
            if seen >= workload["metadata"]["generation"].as_u64() {
                break;
            }
            sleep(POLL).await;
        }
        for pod in pods {
            let options = json!({"preconditions": {"uid": pod.0["metadata"]["uid"]}});
            let deleted = self.api.write(Method::DELETE, &pod.path(), &options).await;
            deleted.map_err(|error| {
                format!("pod {} is stuck until you delete it: {error}", pod.name())
            })?;
        }
        Ok(())
    }

    /// Those that are not being deleted.
    pub(super) async fn pods(&self) -> Result<Vec<Pod>, BoxError> {
        let selection = Selection {
            namespace: Some(self.namespace.into()),
            workload: Some(self.workload.clone()),
        };
        let mut pods = Vec::new();
        selection.each_pod(self.api, |pod| pods.push(pod)).await?;
        pods.retain(|pod| !pod.is_ending());
        Ok(pods)
    }
}

/// It changes whenever one of the pod's containers starts again.
fn run_of(pod: &Pod) -> Vec<Value> {
    let statuses = list(&pod.0["status"]["containerStatuses"]).iter();
    statuses.map(|it| it["containerID"].clone()).collect()
}

/// What tells one sidecar from another. Admission may add to a pod's, or change its registry.
fn identity(pod: &Value) -> Option<(&Value, &str)> {
    let sidecar = sidecar_of(pod)?;
    Some((
        &sidecar["args"],
        sidecar["image"].as_str()?.rsplit('/').next()?,
    ))
}
