//! A pod's volumes, filled and refreshed as the kubelet does it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::support::{decoded, list};
use crate::testbed::*;

pub struct Volumes {
    dir: tempfile::TempDir,
}

impl Volumes {
    pub async fn set_up(test: &Fixture, pod: &Value) -> Self {
        let volumes = Self { dir: scratch_dir() };
        for volume in list(&pod["spec"]["volumes"]) {
            make_dir(&volumes.path(volume["name"].as_str().unwrap()), 0o1777);
        }
        volumes.refresh(test, pod).await;
        volumes
    }

    pub fn path(&self, volume: &str) -> PathBuf {
        self.dir.path().join(volume)
    }

    /// Fetches every Secret again, and a new token.
    pub async fn refresh(&self, test: &Fixture, pod: &Value) {
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let root = format!("/api/v1/namespaces/{namespace}");
        for volume in list(&pod["spec"]["volumes"]) {
            let mut files = Vec::new();
            if let Some(name) = volume["secret"]["secretName"].as_str() {
                let secret = test.admin.get(&format!("{root}/secrets/{name}")).await;
                let data = secret["data"].as_object().unwrap().iter();
                files.extend(data.map(|(key, value)| (key.clone(), decoded(value))));
            }
            for source in list(&volume["projected"]["sources"]) {
                let (kind, source) = source.as_object().unwrap().iter().next().unwrap();
                let path = source["path"]
                    .as_str()
                    .or(source["items"][0]["path"].as_str());
                let content = match kind.as_str() {
                    "serviceAccountToken" => token(test, &root, pod).await,
                    "configMap" if source["name"] == "kube-root-ca.crt" => test.plane.ca.cert(),
                    "downwardAPI" => namespace.to_owned(),
                    _ => panic!("unsupported projection {kind}"),
                };
                files.push((path.unwrap().to_owned(), content));
            }
            if volume["emptyDir"].is_null() {
                swap_in(&self.path(volume["name"].as_str().unwrap()), &files);
            }
        }
    }
}

async fn token(test: &Fixture, root: &str, pod: &Value) -> String {
    let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]});
    let request = json!({"spec": {"boundObjectRef": bound}});
    let call = Call::post(&format!("{root}/serviceaccounts/{account}/token"), &request);
    let issued = test.admin.send(&call).await.ok();
    issued["status"]["token"].as_str().unwrap().to_owned()
}

/// Each file is a link through `..data`, which is switched to a new directory in one step.
fn swap_in(volume: &Path, files: &[(String, String)]) {
    let (generation, data) = (format!("..{}", fastrand::u64(..)), volume.join("..data"));
    make_dir(&volume.join(&generation), 0o755);
    for (name, content) in files {
        let file = volume.join(&generation).join(name);
        fs::write(&file, content).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        if !volume.join(name).is_symlink() {
            symlink(format!("..data/{name}"), volume.join(name)).unwrap();
        }
    }
    let previous = fs::read_link(&data);
    symlink(&generation, volume.join("..next")).unwrap();
    fs::rename(volume.join("..next"), &data).unwrap();
    if let Ok(previous) = previous {
        fs::remove_dir_all(volume.join(previous)).unwrap();
    }
}

fn make_dir(path: &Path, mode: u32) {
    fs::create_dir(path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}
