//! Which workloads a command is about.

use std::{fmt, str::FromStr};

use serde::Serialize;
use serde_json::Value;
use tower::BoxError;

use crate::{api::resource::is_dns_name, client::Api};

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

impl Workload {
    pub fn path(&self, namespace: &str) -> String {
        let Self { kind, name } = self;
        format!("{}/namespaces/{namespace}/{kind}s/{name}", root(kind))
    }

    pub async fn get(&self, api: &Api, namespace: &str) -> Result<Value, BoxError> {
        let object = api.get(&self.path(namespace)).await;
        Ok(object
            .map_err(|error| format!("cannot get {self} in the namespace {namespace}: {error}"))?)
    }
}

impl Selection {
    pub(super) fn collection(&self, kind: &str) -> String {
        let scope = self
            .namespace
            .as_ref()
            .map(|it| format!("/namespaces/{it}"));
        format!("{}{}/{kind}s", root(kind), scope.unwrap_or_default())
    }
}

fn root(kind: &str) -> &'static str {
    match kind {
        "pod" => "/api/v1",
        "job" => "/apis/batch/v1",
        _ => "/apis/apps/v1",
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
