//! What the topics share.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use testbed::encryption::EncryptionConfig;
use testbed::fixture::object;
use testbed::{Call, ControlPlane, Fixture, Peer, Proxy, Stream, eventually};
use tokio::sync::OnceCell;

/// Shorter than any pause that would by itself get a request forwarded.
pub const INTERVAL: Duration = Duration::from_secs(3);
pub const SHORT_INTERVAL: &[&str] = &["--verify-interval=3s"];

pub async fn let_the_interval_pass() {
    tokio::time::sleep(INTERVAL).await;
}

/// Gets each of `calls` answered locally, in order.
pub async fn prove(proxy: &Proxy, calls: impl IntoIterator<Item = &Call>) {
    for call in calls {
        proxy.until_local(call).await;
    }
}

/// An apply of a Secret with `data.password`.
pub fn apply_secret(namespace: &str, name: &str, password: &str) -> Call {
    let data = json!({"data": {"password": STANDARD.encode(password)}});
    let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
    Call::apply(&path, &object("v1", "Secret", name, data))
}

pub fn password_in(secret: &Value) -> String {
    let encoded = secret["data"]["password"].as_str().expect("a password");
    String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap()
}

/// Somebody else changes the value of a ConfigMap. Gives its new version.
pub async fn drift(t: &Fixture, path: &str) -> String {
    let edit = Call::merge_patch(path, &json!({"data": {"key": "drifted"}}));
    t.admin.send(&edit).await.resource_version()
}

/// `target` is a collection, with any selectors.
pub fn watch(target: &str, version: &str, seconds: u32) -> Call {
    Call::get(target).query(&format!(
        "watch=true&resourceVersion={version}&timeoutSeconds={seconds}"
    ))
}

pub fn is_joined(watch: &Stream) -> bool {
    watch.headers.contains_key("x-kube-hush")
}

/// Renews a short watch until a renewal is joined, and lets that one end too.
pub async fn until_joined(proxy: &Proxy, renewal: &Call) {
    eventually("a joined renewal", async || {
        let mut stream = proxy.client.stream(renewal).await;
        assert_eq!(stream.status, 200, "{}", renewal.target);
        stream.wait_for_end().await;
        is_joined(&stream)
    })
    .await;
}

/// A cluster halfway through a rotation: its first apiserver writes with the key `old`, and its
/// second with `new`. Tests share it, so none may stop it.
pub struct RollingCluster {
    pub plane: Arc<ControlPlane>,
    pub with_new_key: Peer,
    _configs: [EncryptionConfig; 2],
}

impl RollingCluster {
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<RollingCluster> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    async fn start() -> Self {
        let old = EncryptionConfig::new(&["old", "new"]);
        let new = EncryptionConfig::new(&["new", "old"]);
        let plane = ControlPlane::with_flags(&[&old.flag()]).await;
        let with_new_key = plane.start_peer(plane.etcd_address(), &[&new.flag()]).await;
        Self {
            plane,
            with_new_key,
            _configs: [old, new],
        }
    }
}
