//! Custom resources for tests: `Widget`s, in an API group of their own.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::call::Call;
use super::client::Client;
use super::wait::eventually;

pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A definition whose `spec` and `status` take any fields.
#[derive(Clone)]
pub struct Crd {
    pub group: String,
    /// Free to edit before [`Crd::install`].
    pub definition: Value,
}

impl Crd {
    pub fn namespaced() -> Self {
        Self::with_scope("Namespaced")
    }

    pub fn cluster_scoped() -> Self {
        Self::with_scope("Cluster")
    }

    fn with_scope(scope: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let group = format!("g{}.example.com", COUNT.fetch_add(1, Ordering::Relaxed));
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("widgets.{group}")},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": {
                        "type": "object",
                        "properties": {"spec": anything, "status": anything},
                    }},
                }],
            },
        });
        Self { group, definition }
    }

    pub fn with_status(mut self) -> Self {
        self.version_mut()["subresources"]["status"] = json!({});
        self
    }

    pub fn with_scale(mut self) -> Self {
        self.version_mut()["subresources"]["scale"] =
            json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        self
    }

    /// The entry for `v1` in the definition.
    pub fn version_mut(&mut self) -> &mut Value {
        &mut self.definition["spec"]["versions"][0]
    }

    /// Creates or updates the definition, and waits until its resource is served.
    pub async fn install(self, admin: &Client) -> Self {
        install_definition(admin, &self.definition).await;
        self
    }

    pub fn definition_path(&self) -> String {
        format!("{DEFINITIONS}/widgets.{}", self.group)
    }

    /// `namespace` is ignored for a cluster-scoped resource.
    pub fn collection(&self, namespace: &str) -> String {
        match self.definition["spec"]["scope"].as_str() {
            Some("Cluster") => format!("/apis/{}/v1/widgets", self.group),
            _ => format!("/apis/{}/v1/namespaces/{namespace}/widgets", self.group),
        }
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }

    /// A `Widget` with the given top-level fields.
    pub fn object(&self, name: &str, fields: Value) -> Value {
        super::fixture::object(&format!("{}/v1", self.group), "Widget", name, fields)
    }
}

/// Applies any CustomResourceDefinition, and waits until it can be discovered and watched.
pub async fn install_definition(admin: &Client, definition: &Value) {
    let text = |pointer| definition.pointer(pointer).and_then(Value::as_str).unwrap();
    let path = format!("{DEFINITIONS}/{}", text("/metadata/name"));
    admin
        .send(&Call::apply_as("testbed", &path, definition))
        .await
        .ok();
    let api = format!(
        "/apis/{}/{}",
        text("/spec/group"),
        text("/spec/versions/0/name")
    );
    let plural = text("/spec/names/plural");
    let watch = Call::get(&format!("{api}/{plural}?watch=true&resourceVersion=0"));
    eventually(&format!("{api}/{plural} to be served"), async || {
        let discovery = admin.send(&Call::get(&api)).await;
        discovery.text().contains(&format!("\"{plural}\""))
            && admin.stream(&watch).await.status == 200
    })
    .await;
}
