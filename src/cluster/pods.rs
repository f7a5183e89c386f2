//! Finding pods, and reading what each says of its workload and its sidecar.

use serde_json::Value;
use tower::BoxError;

use super::selection::{Selection, Workload};
use crate::{
    api::account::ServiceAccount,
    client::Api,
    inject::pod::{METRICS_PORT, SIDECAR, containers, list},
};

/// The kubelet's reasons for a container that is on its way.
const STARTING: [&str; 2] = ["PodInitializing", "ContainerCreating"];

pub struct Pod(pub Value);

impl Selection {
    /// Those that have not ended.
    pub(super) async fn each_pod(
        &self,
        api: &Api,
        mut visit: impl FnMut(Pod),
    ) -> Result<(), BoxError> {
        let fields = "status.phase!=Succeeded,status.phase!=Failed";
        let take = |item| {
            let pod = Pod(item);
            if self.workload.as_ref().is_none_or(|it| pod.belongs_to(it)) {
                visit(pod);
            }
        };
        let listed = api.each_item(&self.collection("pod"), fields, take).await;
        Ok(listed.map_err(|error| format!("cannot list the pods: {error}"))?)
    }
}

impl Pod {
    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    pub fn path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/pods/{}",
            self.namespace(),
            self.name()
        )
    }

    pub fn user(&self) -> String {
        let name = self.0["spec"]["serviceAccountName"]
            .as_str()
            .unwrap_or("default");
        let namespace = self.namespace();
        ServiceAccount { namespace, name }.user()
    }

    /// The outermost that its own fields tell of.
    pub fn workload(&self) -> Workload {
        self.owners().pop().unwrap_or_else(|| self.itself())
    }

    fn belongs_to(&self, workload: &Workload) -> bool {
        self.itself() == *workload || self.owners().contains(workload)
    }

    fn itself(&self) -> Workload {
        Workload {
            kind: "pod".into(),
            name: self.name().into(),
        }
    }

    /// A Deployment names each ReplicaSet after itself and the hash that labels the pods.
    fn owners(&self) -> Vec<Workload> {
        let metadata = &self.0["metadata"];
        let mut references = list(&metadata["ownerReferences"]).iter();
        let Some(owner) = references.find(|it| it["controller"] == true) else {
            return Vec::new();
        };
        let (kind, name) = (text(&owner["kind"]).to_lowercase(), text(&owner["name"]));
        let suffix = format!("-{}", text(&metadata["labels"]["pod-template-hash"]));
        let deployment = name.strip_suffix(&suffix).filter(|_| kind == "replicaset");
        let owners = [
            Some((&*kind, name)),
            deployment.map(|it| ("deployment", it)),
        ];
        let workload = |(kind, name): (&str, &str)| Workload {
            kind: kind.into(),
            name: name.into(),
        };
        owners.into_iter().flatten().map(workload).collect()
    }

    pub fn is_ending(&self) -> bool {
        !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn sidecar(&self) -> Option<&Value> {
        sidecar_of(&self.0)
    }

    pub fn admin_port(&self) -> Option<u16> {
        admin_port(self.sidecar()?)
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = list(&self.0["status"]["conditions"]).iter();
        conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
    }

    /// Whether all its containers run.
    pub fn has_started(&self) -> bool {
        let states = list(&self.0["status"]["containerStatuses"]);
        !states.is_empty() && states.iter().all(|it| it["state"]["running"].is_object())
    }

    /// Why its sidecar is not running, if its status says so.
    pub fn obstacle(&self) -> Option<String> {
        match self.sidecar_status()["state"]["waiting"].is_object() {
            _ if text(&self.0["spec"]["nodeName"]).is_empty() => {
                Some("it is on no node yet".into())
            }
            true => Some(self.failure().unwrap_or("its sidecar is starting".into())),
            false => None,
        }
    }

    /// Why its sidecar cannot start, in the kubelet's words and its own last ones.
    pub fn failure(&self) -> Option<String> {
        let status = self.sidecar_status();
        let waiting = &status["state"]["waiting"];
        let reason = waiting["reason"]
            .as_str()
            .filter(|it| !STARTING.contains(it))?;
        let last_words = text(&status["lastState"]["terminated"]["message"])
            .lines()
            .next_back();
        let detail = last_words.unwrap_or(text(&waiting["message"]));
        Some(format!("its sidecar is in {reason}: {detail}"))
    }

    fn sidecar_status(&self) -> &Value {
        let lists =
            ["initContainerStatuses", "containerStatuses"].map(|key| list(&self.0["status"][key]));
        let mut statuses = lists.into_iter().flatten();
        statuses
            .find(|it| it["name"] == SIDECAR)
            .unwrap_or(&Value::Null)
    }
}

/// Of a pod or a template.
pub fn sidecar_of(pod: &Value) -> Option<&Value> {
    containers(pod)
        .find(|container| container["name"] == SIDECAR && admin_port(container).is_some())
}

fn admin_port(container: &Value) -> Option<u16> {
    let port = list(&container["ports"])
        .iter()
        .find(|port| port["name"] == METRICS_PORT)?;
    port["containerPort"].as_u64()?.try_into().ok()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
