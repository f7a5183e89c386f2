//! Encryption at rest, with keys that are known by name.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tempfile::TempDir;

use super::control_plane::ControlPlane;
use super::process::scratch_dir;

/// A file that makes an apiserver encrypt Secrets, ConfigMaps and Deployments.
pub struct EncryptionConfig(TempDir);

impl EncryptionConfig {
    /// The apiserver writes with the first of `keys`, and reads with any.
    pub fn new(keys: &[&str]) -> Self {
        let config = Self(scratch_dir());
        config.set_keys(keys);
        config
    }

    pub fn set_keys(&self, names: &[&str]) {
        let key =
            |name: &&str| json!({"name": name, "secret": STANDARD.encode(format!("{name:-<32}"))});
        let keys: Vec<_> = names.iter().map(key).collect();
        let config = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{
                "resources": ["secrets", "configmaps", "deployments.apps"],
                "providers": [{"aesgcm": {"keys": keys}}],
            }],
        });
        // An apiserver that reloads the file must never find half of it.
        let draft = self.0.path().join("draft");
        fs::write(&draft, config.to_string()).unwrap();
        fs::rename(draft, self.path()).unwrap();
    }

    pub fn flag(&self) -> String {
        format!("--encryption-provider-config={}", self.path().display())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("encryption.json")
    }
}

impl ControlPlane {
    /// The name of the key that an object is encrypted with in etcd.
    pub async fn encryption_key_of(&self, resource: &str, namespace: &str, name: &str) -> String {
        let stored = self
            .stored_bytes(&format!("{resource}/{namespace}/{name}"))
            .await;
        let stored = String::from_utf8_lossy(&stored);
        let rest = stored
            .strip_prefix("k8s:enc:aesgcm:v1:")
            .expect("an encrypted object");
        rest.split(':').next().unwrap().into()
    }
}
