//! Finding pods, and the workload that each belongs to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::Api;
use crate::{
    api::{account::ServiceAccount, resource::is_dns_name},
    inject::pod::{METRICS_PORT, SIDECAR},
    listener::BoxError,
};

const PAGE: usize = 250;
/// Each kind's own name first.
const KINDS: [&[&str]; 6] = [
    &["deployment", "deploy"],
    &["statefulset", "sts"],
    &["daemonset", "ds"],
    &["replicaset", "rs"],
    &["job"],
    &["pod", "po"],
];

/// `KIND/NAME`, as kubectl takes it. A bare name is a Deployment's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Workload {
    pub kind: String,
    pub name: String,
}

pub struct Selection {
    /// `None` for all.
    pub namespace: Option<String>,
    pub workload: Option<Workload>,
}

pub struct Pod(pub Value);

#[derive(Deserialize)]
struct Page {
    metadata: Value,
    items: Vec<Value>,
}

impl FromStr for Workload {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').unwrap_or(("deployment", text));
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        let spellings = [&*kind, kind.strip_suffix('s').unwrap_or(&kind)];
        let names = KINDS
            .iter()
            .find(|names| spellings.iter().any(|it| names.contains(it)));
        let workload = |names: &&[&str]| Self {
            kind: names[0].into(),
            name: name.into(),
        };
        names.filter(|_| is_dns_name(name)).map(workload).ok_or(
            "expected KIND/NAME, where KIND is deployment, statefulset, daemonset, replicaset, job or pod",
        )
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.workload, &self.namespace) {
            (Some(workload), Some(namespace)) => {
                write!(f, "of {workload} in the namespace {namespace}")
            }
            (Some(workload), None) => write!(f, "of {workload} in any namespace"),
            (None, Some(namespace)) => write!(f, "in the namespace {namespace}"),
            (None, None) => f.write_str("in any namespace"),
        }
    }
}

impl Selection {
    /// Those that have not ended, a page at a time, so that a large cluster takes little memory.
    pub(super) async fn each_pod(
        &self,
        api: &Api,
        mut visit: impl FnMut(Pod),
    ) -> Result<(), BoxError> {
        let scope = self
            .namespace
            .as_ref()
            .map(|it| format!("/namespaces/{it}"));
        let (scope, mut token) = (scope.unwrap_or_default(), String::new());
        loop {
            let query = form_urlencoded::Serializer::new(format!("limit={PAGE}"))
                .append_pair(
                    "fieldSelector",
                    "status.phase!=Succeeded,status.phase!=Failed",
                )
                .append_pair("continue", &token)
                .finish();
            let page = api
                .get::<Page>(&format!("/api/v1{scope}/pods?{query}"))
                .await;
            let page = page.map_err(|error| format!("cannot list the pods: {error}"))?;
            let is_wanted = |pod: &Pod| self.workload.as_ref().is_none_or(|it| pod.belongs_to(it));
            page.items
                .into_iter()
                .map(Pod)
                .filter(is_wanted)
                .for_each(&mut visit);
            token = text(&page.metadata["continue"]).into();
            if token.is_empty() {
                return Ok(());
            }
        }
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
        let mut references = items(&metadata["ownerReferences"]);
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

    pub fn sidecar(&self) -> Option<&Value> {
        let spec = &self.0["spec"];
        let mut containers = items(&spec["initContainers"]).chain(items(&spec["containers"]));
        containers.find(|container| container["name"] == SIDECAR && admin_port(container).is_some())
    }

    pub fn admin_port(&self) -> Option<u16> {
        admin_port(self.sidecar()?)
    }

    /// Why its sidecar is not running, if its status says so.
    pub fn obstacle(&self) -> Option<String> {
        let status = &self.0["status"];
        let states =
            items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        let mut own = states.filter(|it| it["name"] == SIDECAR);
        match own.find_map(|it| it["state"]["waiting"]["reason"].as_str()) {
            Some(reason) => Some(format!("its sidecar is waiting: {reason}")),
            None => (text(&self.0["spec"]["nodeName"]).is_empty())
                .then(|| "it is on no node yet".into()),
        }
    }
}

fn admin_port(container: &Value) -> Option<u16> {
    let port = items(&container["ports"]).find(|port| port["name"] == METRICS_PORT)?;
    port["containerPort"].as_u64()?.try_into().ok()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_is_spelled_as_for_kubectl() {
        for text in ["a", "deploy/a", "Deployments/a", "deployment.apps/a"] {
            assert_eq!(
                text.parse::<Workload>().unwrap().to_string(),
                "deployment/a"
            );
        }
        assert_eq!("sts/a".parse::<Workload>().unwrap().kind, "statefulset");
        for text in ["", "service/a", "pod/", "pod/a/../b"] {
            assert!(text.parse::<Workload>().is_err(), "{text}");
        }
    }
}
