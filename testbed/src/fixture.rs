//! What one test has to itself on a control plane: a namespace, a user and a directory.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::audit::Record;
use super::call::Call;
use super::client::{Client, Protocol};
use super::control_plane::ControlPlane;
use super::identity::{Kubeconfig, User};
use super::process::scratch_dir;
use super::proxy::{Proxy, ProxyBuilder};
use super::relay::Relay;
use super::wait::eventually;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub struct Fixture {
    pub plane: Arc<ControlPlane>,
    /// Unique on the control plane, so it also names cluster-scoped objects well.
    pub namespace: String,
    /// The proxy's identity upstream. Only this test uses it.
    pub user: User,
    /// Goes straight to the apiserver as somebody else, for set-up and for outside changes.
    pub admin: Client,
    pub dir: TempDir,
}

impl Fixture {
    /// On the shared control plane.
    pub async fn new() -> Self {
        Self::on(ControlPlane::shared().await).await
    }

    pub async fn on(plane: Arc<ControlPlane>) -> Self {
        let mut fixture = Self {
            namespace: String::new(),
            user: plane.new_operator(),
            admin: plane.admin(),
            dir: scratch_dir(),
            plane,
        };
        fixture.namespace = fixture.new_namespace().await;
        fixture
    }

    pub async fn new_namespace(&self) -> String {
        let name = unique("test");
        let namespace = json!({"metadata": {"name": name}});
        self.admin
            .send(&Call::post("/api/v1/namespaces", &namespace))
            .await
            .ok();
        name
    }

    /// Leads to the apiserver as `user`, with this namespace as the default.
    pub fn kubeconfig(&self) -> Kubeconfig {
        Kubeconfig {
            namespace: Some(self.namespace.clone()),
            ..self.plane.kubeconfig(&self.user)
        }
    }

    pub async fn proxy(&self, flags: &[&str]) -> Proxy {
        ProxyBuilder::new(&self.kubeconfig())
            .flags(flags)
            .start()
            .await
    }

    /// A proxy whose upstream is a relay, or another stand-in at `url`.
    pub async fn proxy_via(&self, url: &str, flags: &[&str]) -> Proxy {
        ProxyBuilder::new(&self.kubeconfig().with_server(url))
            .flags(flags)
            .start()
            .await
    }

    pub fn relay(&self) -> Relay {
        Relay::start(&self.plane, &[Protocol::Http2, Protocol::Http1])
    }

    /// A collection in this namespace, as in `collection("apps/v1", "deployments")`.
    pub fn collection(&self, api_version: &str, resource: &str) -> String {
        format!(
            "{}/namespaces/{}/{resource}",
            api_root(api_version),
            self.namespace
        )
    }

    pub fn path(&self, api_version: &str, resource: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(api_version, resource))
    }

    pub fn config_map_path(&self, name: &str) -> String {
        self.path("v1", "configmaps", name)
    }

    /// An apply of [`config_map`].
    pub fn apply_config_map(&self, name: &str, value: &str) -> Call {
        Call::apply(&self.config_map_path(name), &config_map(name, value))
    }

    /// The requests that the proxy forwarded, from the audit log.
    pub fn forwarded(&self) -> Vec<Record> {
        let mut records = self.plane.audit.requests(&self.user.name);
        records.retain(|record| !record.is_own());
        records
    }

    /// The requests that the proxy made for itself, from the audit log.
    pub fn own_requests(&self) -> Vec<Record> {
        let mut records = self.plane.audit.requests(&self.user.name);
        records.retain(Record::is_own);
        records
    }

    /// Creates the service account if need be, and gives a new token each time.
    pub async fn service_account(&self, name: &str) -> User {
        let path = self.path("v1", "serviceaccounts", name);
        let account = object("v1", "ServiceAccount", name, json!({}));
        self.admin
            .send(&Call::apply_as("testbed", &path, &account))
            .await
            .ok();
        let request = json!({"spec": {"expirationSeconds": 3600}});
        let issued = self
            .admin
            .send(&Call::post(&format!("{path}/token"), &request))
            .await
            .ok();
        User {
            name: format!("system:serviceaccount:{}:{name}", self.namespace),
            token: issued["status"]["token"].as_str().unwrap().into(),
        }
    }

    /// Grants RBAC `rules` in `namespace`, or everywhere, and waits until they apply.
    /// Returns the path of the binding.
    pub async fn grant(&self, user: &User, namespace: Option<&str>, mut rules: Value) -> String {
        let name = unique("grant");
        // A right that only this role gives shows when the authorizer has seen it.
        let marker = json!({"apiGroups": [""], "resources": [name], "verbs": ["get"]});
        rules.as_array_mut().expect("a list of rules").push(marker);
        let role = json!({"metadata": {"name": name}, "rules": rules});
        self.admin
            .send(&Call::post(&format!("/apis/{RBAC}/clusterroles"), &role))
            .await
            .ok();
        let bindings = match namespace {
            Some(namespace) => format!("/apis/{RBAC}/namespaces/{namespace}/rolebindings"),
            None => format!("/apis/{RBAC}/clusterrolebindings"),
        };
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user.name}],
        });
        self.admin.send(&Call::post(&bindings, &binding)).await.ok();
        let review = Call::post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &json!({"spec": {
                "user": user.name,
                "resourceAttributes": {"namespace": namespace, "resource": name, "verb": "get"},
            }}),
        );
        eventually("a role to apply", async || {
            self.admin.send(&review).await.ok()["status"]["allowed"] == true
        })
        .await;
        format!("{bindings}/{name}")
    }

    /// Writes a file in this test's directory.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }
}

/// `/api/v1` or `/apis/GROUP/VERSION`.
pub fn api_root(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

/// An object with `fields` merged over its type and name.
pub fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &fields);
    object
}

/// A ConfigMap with the label `app=test` and the data `key: value`.
pub fn config_map(name: &str, value: &str) -> Value {
    let fields = json!({"metadata": {"labels": {"app": "test"}}, "data": {"key": value}});
    object("v1", "ConfigMap", name, fields)
}

/// A Deployment of one container, with no `replicas`.
pub fn deployment(name: &str) -> Value {
    let spec = json!({
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "main", "image": "example.invalid/app:1"}]},
        },
    });
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}
