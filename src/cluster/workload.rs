//! The kind and name of a workload, as kubectl spells them.

use std::{fmt, str::FromStr};

use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use serde_json::Value;

use crate::{
    api::resource::is_dns_name,
    client::{ApiError, JsonApi},
};

/// The kinds whose controller replaces the pods when the pod template changes.
pub const ROLLING_KINDS: [&str; 3] = ["deployment", "statefulset", "daemonset"];

/// A workload within a namespace, written `KIND/NAME`. A bare name is a Deployment's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// In lower case. A user can name only a few built-in kinds, but any kind can own a pod.
    pub kind: String,
    pub name: String,
}

/// The text does not name a workload.
#[derive(Debug, thiserror::Error)]
#[error(
    "expected a workload as TYPE/NAME or TYPE NAME, where TYPE is deployment, statefulset, daemonset, replicaset, job or pod"
)]
pub struct ParseWorkloadError;

/// A workload could not be read from the apiserver.
#[derive(Debug, thiserror::Error)]
#[error("cannot get {workload} in the namespace {namespace}: {source}")]
pub struct GetWorkloadError {
    workload: Workload,
    namespace: String,
    pub source: ApiError,
}

impl Workload {
    /// `kind` must be in lower case.
    pub fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Whether it is one of the [`ROLLING_KINDS`].
    pub fn rolls_out(&self) -> bool {
        ROLLING_KINDS.contains(&self.kind.as_str())
    }

    /// Reads the workload's object. The kind must be one that a user can name.
    pub async fn get(&self, client: &Client, namespace: &str) -> Result<Value, GetWorkloadError> {
        let api = api_of_kind(client, &self.kind, Some(namespace));
        let object = api.get(&self.name).await;
        object.map_err(|source| GetWorkloadError {
            workload: self.clone(),
            namespace: namespace.to_owned(),
            source,
        })
    }
}

/// The objects of a kind that a user can name, in `namespace` or else in the whole cluster.
pub fn api_of_kind(client: &Client, kind: &str, namespace: Option<&str>) -> JsonApi {
    let group = match kind {
        "pod" => "",
        "job" => "batch",
        _ => "apps",
    };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    JsonApi::of_resource(client, &resource, namespace)
}

/// The kind for which `spelling` is the full or the short name.
fn kind_spelled(spelling: &str) -> Option<&'static str> {
    match spelling {
        "deployment" | "deploy" => Some("deployment"),
        "statefulset" | "sts" => Some("statefulset"),
        "daemonset" | "ds" => Some("daemonset"),
        "replicaset" | "rs" => Some("replicaset"),
        "job" => Some("job"),
        "pod" | "po" => Some("pod"),
        _ => None,
    }
}

impl FromStr for Workload {
    type Err = ParseWorkloadError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').unwrap_or(("deployment", text));
        if !is_dns_name(name) {
            return Err(ParseWorkloadError);
        }
        // `kubectl get -o name` adds the group, as in `deployment.apps/NAME`.
        let spelling = kind.split('.').next().unwrap_or_default().to_lowercase();
        let singular = spelling.strip_suffix('s').unwrap_or(&spelling);
        let kind = kind_spelled(&spelling).or(kind_spelled(singular));
        Ok(Self::new(kind.ok_or(ParseWorkloadError)?, name))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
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
