//! What a pod's own fields say about its workload and its sidecar.

use serde_json::Value;

use super::workload::Workload;
use crate::{
    api::account::ServiceAccount,
    inject::pod::{METRICS_PORT, SIDECAR, containers, controller, list},
};

/// The reasons that the kubelet gives for a waiting container when nothing is wrong.
const STARTING_REASONS: [&str; 2] = ["PodInitializing", "ContainerCreating"];

/// A pod, as the apiserver listed it.
pub struct Pod(Value);

/// Why a pod's sidecar is not running.
#[derive(Debug, thiserror::Error)]
pub enum NotRunning {
    #[error("it is on no node yet")]
    Unscheduled,
    #[error("its sidecar is starting")]
    Starting,
    /// `reason` is the kubelet's, such as `CrashLoopBackOff`. `detail` is the last line of the
    /// sidecar's termination message, or else the kubelet's message.
    #[error("its sidecar is in {reason}: {detail}")]
    Failing { reason: String, detail: String },
}

impl Pod {
    pub fn new(object: Value) -> Self {
        Self(object)
    }

    /// The whole object.
    pub fn json(&self) -> &Value {
        &self.0
    }

    pub fn name(&self) -> &str {
        str_or_empty(&self.0["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        str_or_empty(&self.0["metadata"]["namespace"])
    }

    pub fn uid(&self) -> &str {
        str_or_empty(&self.0["metadata"]["uid"])
    }

    /// The user name of the pod's service account.
    pub fn user(&self) -> String {
        let name = self.0["spec"]["serviceAccountName"].as_str();
        let account = ServiceAccount {
            namespace: self.namespace(),
            name: name.unwrap_or("default"),
        };
        account.user()
    }

    /// The pod's Deployment, or else its controller, or else the pod itself.
    pub fn workload(&self) -> Workload {
        self.deployment()
            .or_else(|| self.controller())
            .unwrap_or_else(|| self.as_workload())
    }

    /// Whether `workload` is the pod itself, its controller or its Deployment.
    pub fn belongs_to(&self, workload: &Workload) -> bool {
        self.as_workload() == *workload
            || self.controller().as_ref() == Some(workload)
            || self.deployment().as_ref() == Some(workload)
    }

    fn as_workload(&self) -> Workload {
        Workload::new("pod", self.name())
    }

    fn controller(&self) -> Option<Workload> {
        let owner = controller(&self.0)?;
        let kind = str_or_empty(&owner["kind"]).to_lowercase();
        Some(Workload::new(&kind, str_or_empty(&owner["name"])))
    }

    /// A Deployment names each ReplicaSet after itself and the hash that labels the pods, so the
    /// ReplicaSet need not be read.
    fn deployment(&self) -> Option<Workload> {
        let controller = self.controller()?;
        if controller.kind != "replicaset" {
            return None;
        }
        let hash = str_or_empty(&self.0["metadata"]["labels"]["pod-template-hash"]);
        let name = controller.name.strip_suffix(&format!("-{hash}"))?;
        Some(Workload::new("deployment", name))
    }

    /// Whether the pod is being deleted.
    pub fn is_terminating(&self) -> bool {
        !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    /// The sidecar's container, if the pod has one.
    pub fn sidecar(&self) -> Option<&Value> {
        sidecar_of(&self.0)
    }

    /// The port on which the sidecar serves its report, if the pod has a sidecar.
    pub fn admin_port(&self) -> Option<u16> {
        admin_port(self.sidecar()?)
    }

    /// Whether the pod's `Ready` condition is true.
    pub fn is_ready(&self) -> bool {
        list(&self.0["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    }

    /// Whether all the pod's containers run. Init containers, such as the sidecar, do not count.
    pub fn has_started(&self) -> bool {
        let statuses = list(&self.0["status"]["containerStatuses"]);
        let is_running = |status: &Value| status["state"]["running"].is_object();
        !statuses.is_empty() && statuses.iter().all(is_running)
    }

    /// The IDs of the pod's containers. They change whenever a container restarts.
    pub fn container_ids(&self) -> Vec<String> {
        list(&self.0["status"]["containerStatuses"])
            .iter()
            .map(|status| str_or_empty(&status["containerID"]).to_owned())
            .collect()
    }

    /// Why the sidecar is not running, or `None` if the pod's fields give no reason.
    pub fn why_not_running(&self) -> Option<NotRunning> {
        if str_or_empty(&self.0["spec"]["nodeName"]).is_empty() {
            return Some(NotRunning::Unscheduled);
        }
        if !self.sidecar_status()?["state"]["waiting"].is_object() {
            return None;
        }
        Some(self.sidecar_failure().unwrap_or(NotRunning::Starting))
    }

    /// [`NotRunning::Failing`], if the kubelet says that the sidecar cannot start.
    pub fn sidecar_failure(&self) -> Option<NotRunning> {
        let status = self.sidecar_status()?;
        let waiting = &status["state"]["waiting"];
        let reason = waiting["reason"].as_str()?;
        if STARTING_REASONS.contains(&reason) {
            return None;
        }
        let termination_message = str_or_empty(&status["lastState"]["terminated"]["message"]);
        let last_line = termination_message.lines().next_back();
        let detail = last_line.unwrap_or(str_or_empty(&waiting["message"]));
        Some(NotRunning::Failing {
            reason: reason.to_owned(),
            detail: detail.to_owned(),
        })
    }

    fn sidecar_status(&self) -> Option<&Value> {
        let status = &self.0["status"];
        list(&status["initContainerStatuses"])
            .iter()
            .chain(list(&status["containerStatuses"]))
            .find(|container| container["name"] == SIDECAR)
    }
}

/// The sidecar's container in a pod or a pod template.
pub fn sidecar_of(pod: &Value) -> Option<&Value> {
    containers(pod)
        .find(|container| container["name"] == SIDECAR && admin_port(container).is_some())
}

fn admin_port(container: &Value) -> Option<u16> {
    let ports = list(&container["ports"]);
    let port = ports.iter().find(|port| port["name"] == METRICS_PORT)?;
    port["containerPort"].as_u64()?.try_into().ok()
}

/// The string in `value`, or `""` if it holds none.
pub fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owned_by(kind: &str, name: &str) -> Pod {
        Pod::new(json!({"metadata": {
            "name": "p",
            "labels": {"pod-template-hash": "7f"},
            "ownerReferences": [{"kind": kind, "name": name, "controller": true}],
        }}))
    }

    #[test]
    fn a_pod_belongs_to_itself_its_controller_and_its_deployment() {
        let pod = owned_by("ReplicaSet", "a-7f");
        assert_eq!(pod.workload().to_string(), "deployment/a");
        for workload in ["pod/p", "rs/a-7f", "deployment/a"] {
            assert!(pod.belongs_to(&workload.parse().unwrap()), "{workload}");
        }
        for (kind, name) in [("ReplicaSet", "a"), ("Job", "a-7f")] {
            let controller = Workload::new(&kind.to_lowercase(), name);
            assert_eq!(owned_by(kind, name).workload(), controller);
        }
    }
}
