//! One stored object of a typical kind, with the edits that tests make to it.

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::call::Call;
use super::client::Client;
use super::control_plane::ControlPlane;
use super::crd::Crd;
use super::fixture::{Fixture, api_root, config_map, deployment, object};
use super::wire::{PROTOBUF, without_server_fields};

/// The value that a specimen is created with, in its spec and in its status.
pub const DESIRED: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Has no status.
    ConfigMap,
    /// Has none either, and unlike a ConfigMap's its PUT can be answered.
    ServiceAccount,
    Deployment,
    /// A custom resource with `/status` and `/scale`, on the shared control plane.
    Widget,
}

/// Its "spec" is one number: `spec.replicas`, a ConfigMap's `data.key`, or the name of a
/// ServiceAccount's pull secret.
#[derive(Clone)]
pub struct Specimen {
    pub kind: Kind,
    pub name: String,
    pub collection: String,
    pub path: String,
    /// As its author writes it.
    pub manifest: Value,
    /// As the apiserver had it after [`Specimen::create`].
    pub stored: Value,
    /// `stored` in protobuf. Empty for a custom resource.
    pub stored_protobuf: Bytes,
}

impl Specimen {
    /// Describes the object without creating it.
    pub async fn absent(kind: Kind, namespace: &str, name: &str) -> Self {
        let (manifest, resource) = match kind {
            Kind::ConfigMap => (config_map(name, ""), "configmaps"),
            Kind::ServiceAccount => (
                object("v1", "ServiceAccount", name, json!({})),
                "serviceaccounts",
            ),
            Kind::Deployment => (deployment(name), "deployments"),
            Kind::Widget => (widgets().await.object(name, json!({})), "widgets"),
        };
        let root = api_root(manifest["apiVersion"].as_str().unwrap());
        let collection = format!("{root}/namespaces/{namespace}/{resource}");
        let mut specimen = Self {
            kind,
            name: name.into(),
            path: format!("{collection}/{name}"),
            collection,
            manifest,
            stored: Value::Null,
            stored_protobuf: Bytes::new(),
        };
        specimen.manifest = specimen.with(&specimen.spec(DESIRED));
        specimen
    }

    pub async fn create(t: &Fixture, kind: Kind, name: &str) -> Self {
        let mut specimen = Self::absent(kind, &t.namespace, name).await;
        specimen.stored = t.admin.send(&specimen.post()).await.ok();
        if matches!(kind, Kind::Deployment | Kind::Widget) {
            specimen.stored = t.admin.send(&specimen.set_status(DESIRED)).await.ok();
        }
        if kind != Kind::Widget {
            let get = specimen.get().accept(PROTOBUF);
            specimen.stored_protobuf = t.admin.send(&get).await.body;
        }
        specimen
    }

    /// The manifest with `fields` merged over it.
    pub fn with(&self, fields: &Value) -> Value {
        let mut object = self.manifest.clone();
        json_patch::merge(&mut object, fields);
        object
    }

    pub fn manifest_protobuf(&self) -> Bytes {
        without_server_fields(&self.stored_protobuf)
    }

    pub fn manifest_yaml(&self) -> String {
        serde_saphyr::to_string(&self.manifest).unwrap()
    }

    pub fn version(&self) -> &str {
        self.stored["metadata"]["resourceVersion"].as_str().unwrap()
    }

    pub fn status_path(&self) -> String {
        format!("{}/status", self.path)
    }

    pub fn scale_path(&self) -> String {
        format!("{}/scale", self.path)
    }

    /// A merge patch of the spec.
    pub fn spec(&self, value: u32) -> Value {
        match self.kind {
            Kind::ConfigMap => json!({"data": {"key": value.to_string()}}),
            Kind::ServiceAccount => json!({"imagePullSecrets": [{"name": value.to_string()}]}),
            _ => json!({"spec": {"replicas": value}}),
        }
    }

    /// A merge patch of the status.
    pub fn status(&self, value: u32) -> Value {
        json!({"status": {"replicas": value}})
    }

    /// The body of a PUT on `/scale`.
    pub fn scale(&self, value: u32) -> Value {
        let fields = json!({"spec": {"replicas": value}});
        object("autoscaling/v1", "Scale", &self.name, fields)
    }

    pub fn spec_in(&self, object: &Value) -> u32 {
        match self.kind {
            Kind::ConfigMap => object["data"]["key"].as_str().unwrap().parse().unwrap(),
            Kind::ServiceAccount => object["imagePullSecrets"][0]["name"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap(),
            _ => serde_json::from_value(object["spec"]["replicas"].clone()).unwrap(),
        }
    }

    pub async fn stored_spec(&self, admin: &Client) -> u32 {
        self.spec_in(&admin.get(&self.path).await)
    }

    pub fn get(&self) -> Call {
        Call::get(&self.path)
    }

    pub fn post(&self) -> Call {
        Call::post(&self.collection, &self.manifest)
    }

    pub fn put(&self) -> Call {
        Call::put(&self.path, &self.manifest)
    }

    pub fn apply(&self) -> Call {
        Call::apply(&self.path, &self.manifest)
    }

    pub fn delete(&self) -> Call {
        Call::delete(&self.path)
    }

    pub fn set_spec(&self, value: u32) -> Call {
        Call::merge_patch(&self.path, &self.spec(value))
    }

    pub fn set_status(&self, value: u32) -> Call {
        Call::merge_patch(&self.status_path(), &self.status(value))
    }

    /// A watch of its collection, from the version that it was created with.
    pub fn watch(&self) -> Call {
        let query = format!("watch=true&resourceVersion={}", self.version());
        Call::get(&self.collection).query(&query)
    }
}

/// Installing a definition takes the apiserver a second, so all specimens share one.
async fn widgets() -> &'static Crd {
    static WIDGETS: OnceCell<Crd> = OnceCell::const_new();
    let install = async || {
        let admin = ControlPlane::shared().await.admin();
        let crd = Crd::namespaced().with_status().with_scale();
        crd.install(&admin).await
    };
    WIDGETS.get_or_init(install).await
}
