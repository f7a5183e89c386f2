//! The namespaces that ask the webhook for sidecars, or seem to.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::Client;
use serde_json::Value;

use super::{findings::Findings, labels};
use crate::{
    client::{ApiError, JsonApi},
    cluster::{Selection, pods::str_or_empty},
    inject::pod::LABEL,
};

/// The selected namespaces that ask for the sidecar or seem to, by name.
#[derive(Default)]
pub struct LabelledNamespaces(BTreeMap<String, Value>);

impl LabelledNamespaces {
    /// Reads the selected namespace, or all of them.
    pub async fn read(client: &Client, selection: &Selection) -> Result<Self, ApiError> {
        let api = JsonApi::of::<Namespace>(client, None);
        let selected = match &selection.namespace {
            Some(name) => vec![api.get(name).await?],
            None => api.list().await?,
        };
        let mut by_name = BTreeMap::new();
        for namespace in selected.into_iter().filter(labels::seems_to_opt_in) {
            let name = str_or_empty(&namespace["metadata"]["name"]).to_owned();
            by_name.insert(name, namespace);
        }
        Ok(Self(by_name))
    }

    /// Whether the pods of the namespace `name` get the sidecar unless they decline it.
    pub fn opts_in(&self, name: &str) -> bool {
        let Some(namespace) = self.0.get(name) else {
            return false;
        };
        has_label(namespace) && labels::opts_in(namespace)
    }

    /// Reports the mistakes in the namespaces' labels.
    pub fn check(&self, findings: &mut Findings) {
        for (name, namespace) in &self.0 {
            let mut findings = findings.about(format!("namespace/{name}"));
            labels::check(namespace, &mut findings);
            if labels::opts_in(namespace) && !has_label(namespace) {
                findings.problem(
                    "kube-hush/inject is an annotation, which selects no namespace",
                    "make it a label",
                );
            }
        }
    }
}

/// A pod may use an annotation instead, but only a label selects a namespace.
fn has_label(namespace: &Value) -> bool {
    !namespace["metadata"]["labels"][LABEL].is_null()
}
