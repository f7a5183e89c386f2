//! The sidecar's security context: as tight as the pod's platform and its token's mode allow.

use serde_json::{Value, json};

use super::{
    fields::{containers, list, name, volume},
    refusal::Refusal,
    targets::Targets,
};

const ROOT: u64 = 0;
/// The user of the sidecar's image.
const IMAGE_USER: u64 = 65532;
/// The mode of a volume's files if it names none.
const DEFAULT_MODE: u64 = 0o644;
const READABLE_BY_OTHERS: u64 = 0o004;

/// The `securityContext` of the sidecar's container.
pub fn context(pod: &Value, targets: &Targets) -> Result<Value, Refusal> {
    let user = choose_user(pod, targets)?;
    let mut context = json!({
        "runAsNonRoot": user != Some(ROOT),
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    // Under a policy that demands a profile, the pod names one already. Elsewhere a profile may be
    // forbidden, as by OpenShift's `anyuid`.
    if names_seccomp_profile(pod) {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    if let Some(user) = user {
        context["runAsUser"] = user.into();
    }
    Ok(context)
}

fn names_seccomp_profile(pod: &Value) -> bool {
    let has_profile = |owner: &Value| !owner["securityContext"]["seccompProfile"].is_null();
    has_profile(&pod["spec"]) || containers(pod).any(has_profile)
}

/// The sidecar's `runAsUser`.
///
/// `None` wherever that works, because some platforms assign a user and reject any other.
fn choose_user(pod: &Value, targets: &Targets) -> Result<Option<u64>, Refusal> {
    let pod_context = &pod["spec"]["securityContext"];
    let common_user = common_user(pod);

    // With an `fsGroup`, every container can read the service account's files.
    let private_files = private_files(pod, targets);
    if !private_files.is_empty() && pod_context["fsGroup"].is_null() {
        let mut wired = containers(pod).filter(|container| targets.includes(container));
        if wired.any(|container| may_run_as_root(pod, container)) {
            return Ok(Some(ROOT));
        }
        // Root owns `ca.crt`. The token belongs to the containers' user, if they all have the same.
        let is_token_unreadable = private_files.contains(&"token") && common_user.is_none();
        if private_files.contains(&"ca.crt") || is_token_unreadable {
            return Err(Refusal::PrivateAccount);
        }
    }

    let inherited_user = pod_context["runAsUser"].as_u64();
    if let Some(user) = common_user
        && user != ROOT
    {
        if inherited_user == Some(user) {
            return Ok(None);
        }
        // With another user in the pod, the kubelet would stop giving the tokens to this one.
        return Ok(Some(user));
    }
    if inherited_user == Some(ROOT) {
        // The sidecar has `runAsNonRoot`, so it would not start as the pod's user.
        return Ok(Some(IMAGE_USER));
    }
    Ok(None)
}

/// The `runAsUser` that all the pod's containers have. `None` if they differ, or name none.
fn common_user(pod: &Value) -> Option<u64> {
    let mut users = containers(pod).map(|container| run_as_user(pod, container));
    let first = users.next()?;
    if users.all(|user| user == first) {
        first
    } else {
        None
    }
}

fn may_run_as_root(pod: &Value, container: &Value) -> bool {
    match run_as_user(pod, container) {
        Some(user) => user == ROOT,
        // The image decides.
        None => effective_setting(pod, container, "runAsNonRoot") != true,
    }
}

fn run_as_user(pod: &Value, container: &Value) -> Option<u64> {
    effective_setting(pod, container, "runAsUser").as_u64()
}

/// A field of the container's security context, or else of the pod's.
fn effective_setting<'a>(pod: &'a Value, container: &'a Value, key: &str) -> &'a Value {
    match &container["securityContext"][key] {
        Value::Null => &pod["spec"]["securityContext"][key],
        own => own,
    }
}

/// The files of the service account's volume that only their owner or group may read.
fn private_files<'a>(pod: &'a Value, targets: &Targets) -> Vec<&'a str> {
    let Some(mount) = &targets.token_mount else {
        return Vec::new();
    };
    let Some(volume) = volume(pod, name(mount)) else {
        return Vec::new();
    };
    files_of(volume)
        .into_iter()
        .filter(|file| file.mode & READABLE_BY_OTHERS == 0)
        .map(|file| file.path)
        .collect()
}

struct VolumeFile<'a> {
    path: &'a str,
    mode: u64,
}

/// The files of a `projected` or a `secret` volume.
fn files_of(volume: &Value) -> Vec<VolumeFile<'_>> {
    let spec = volume.get("projected").unwrap_or(&volume["secret"]);
    let default_mode = spec["defaultMode"].as_u64().unwrap_or(DEFAULT_MODE);
    // Each projection has one field, such as `configMap` or `serviceAccountToken`.
    let sources = list(&spec["sources"])
        .iter()
        .filter_map(Value::as_object)
        .flat_map(|projection| projection.values())
        .chain(volume.get("secret"));

    let mut files = Vec::new();
    let mut add = |path, mode| files.push(VolumeFile { path, mode });
    for source in sources {
        let items = list(&source["items"]);
        if let Some(path) = source["path"].as_str() {
            add(path, default_mode);
        } else if items.is_empty() {
            // The source brings every key that it has, and `ca.crt` may well be among them.
            add("ca.crt", default_mode);
        } else {
            for item in items {
                let path = item["path"].as_str().unwrap_or_default();
                add(path, item["mode"].as_u64().unwrap_or(default_mode));
            }
        }
    }
    files
}
