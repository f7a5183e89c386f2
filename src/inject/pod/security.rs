//! The sidecar's security context: as tight as the pod's platform and its token's mode allow.

use serde_json::{Value, json};

use super::{
    Refusal, Targets,
    fields::{containers, list, name},
};

/// The image's user.
const NON_ROOT: u64 = 65532;
const USUAL_MODE: u64 = 0o644;
const OTHERS_READ: u64 = 0o004;

pub fn context(pod: &Value, targets: &Targets) -> Result<Value, Refusal> {
    let user = user(pod, targets)?;
    let mut context = json!({
        "runAsNonRoot": user != Some(0),
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    // A policy that demands a profile has made the pod name one. OpenShift's anyuid allows none.
    let mut owners = containers(pod).chain([&pod["spec"]]);
    if owners.any(|it| !it["securityContext"]["seccompProfile"].is_null()) {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    if let Some(user) = user {
        context["runAsUser"] = user.into();
    }
    Ok(context)
}

/// Names no user where it can, because some platforms assign one and reject any other.
fn user(pod: &Value, targets: &Targets) -> Result<Option<u64>, Refusal> {
    let shared = &pod["spec"]["securityContext"];
    let setting = |container: &Value, key: &str| match &container["securityContext"][key] {
        Value::Null => shared[key].clone(),
        own => own.clone(),
    };
    let mut users = containers(pod).map(|it| setting(it, "runAsUser").as_u64());
    let first = users.next().flatten();
    let common = first.filter(|_| users.all(|user| user == first));
    let may_be_root = |container: &Value| match setting(container, "runAsUser").as_u64() {
        Some(user) => user == 0,
        None => setting(container, "runAsNonRoot") != true,
    };
    let private = private_files(pod, targets);
    if private.is_empty() || !shared["fsGroup"].is_null() {
        // Everyone can read the files.
    } else if containers(pod).any(|it| targets.includes(it) && may_be_root(it)) {
        return Ok(Some(0));
    } else if private.contains(&"ca.crt") || private.contains(&"token") && common.is_none() {
        return Err(Refusal::PrivateAccount);
    }
    Ok(match (common, shared["runAsUser"].as_u64()) {
        // The kubelet gives each token to the containers' user only while they all have the same.
        (Some(user @ 1..), inherited) => Some(user).filter(|_| common != inherited),
        (_, Some(0)) => Some(NON_ROOT),
        _ => None,
    })
}

/// The files of the service account's volume that only their owner or group may read.
fn private_files<'a>(pod: &'a Value, targets: &Targets) -> Vec<&'a str> {
    let mounted = targets.token_mount.as_ref().map(name);
    let mut volumes = list(&pod["spec"]["volumes"]).iter();
    let Some(volume) = volumes.find(|it| Some(name(it)) == mounted) else {
        return Vec::new();
    };
    let kind = volume.get("projected").unwrap_or(&volume["secret"]);
    let usual = kind["defaultMode"].as_u64().unwrap_or(USUAL_MODE);
    let projections = list(&kind["sources"]).iter().filter_map(Value::as_object);
    let sources = projections
        .flat_map(|it| it.values())
        .chain(volume.get("secret"));
    let mut files = Vec::new();
    for source in sources {
        match (source["path"].as_str(), list(&source["items"])) {
            (Some(path), _) => files.push((path, usual)),
            // It brings every key that it has, which may well be this one.
            (None, []) => files.push(("ca.crt", usual)),
            (None, items) => files.extend(items.iter().map(|item| {
                let path = item["path"].as_str().unwrap_or_default();
                (path, item["mode"].as_u64().unwrap_or(usual))
            })),
        }
    }
    files.retain(|(_, mode)| mode & OTHERS_READ == 0);
    files.into_iter().map(|(path, _)| path).collect()
}
