//! The sidecar's container and volumes.

use serde_json::{Value, json};

use super::{
    ACCOUNT_DIR, METRICS_PORT, Refusal, SECRET_DIR, SECRET_VOLUME, SHARED_VOLUME, SIDECAR,
    STATE_VOLUME, Settings, Targets, security,
};

pub fn container(pod: &Value, settings: &Settings, targets: &Targets) -> Result<Value, Refusal> {
    // The kubelet would expand `$(NAME)` into something that was never checked.
    let flags = settings.arguments.iter().map(|it| it.replace('$', "$$"));
    let arguments: Vec<_> = ["proxy".to_owned()].into_iter().chain(flags).collect();
    let mut container = json!({
        "name": SIDECAR,
        "image": settings.image,
        "restartPolicy": "Always",
        "args": arguments,
        "ports": [{"name": METRICS_PORT, "containerPort": settings.admin_listen.port()}],
        "startupProbe": probe("/readyz", 1, 120),
        "livenessProbe": liveness_probe(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": settings.resources,
        "securityContext": security::context(pod, targets)?,
        "volumeMounts": mounts(settings, targets),
    });
    let mut env = targets.apiserver_variables.clone();
    if !targets.variable_sources.is_empty() {
        container["envFrom"] = json!(targets.variable_sources);
        // They may name an outbound proxy, whose exceptions the container has from elsewhere.
        env.extend(["HTTPS_PROXY", "https_proxy"].map(|name| json!({"name": name})));
    }
    if !env.is_empty() {
        container["env"] = env.into();
    }
    Ok(container)
}

pub fn volumes(settings: &Settings) -> Vec<Value> {
    // In memory, so that keys and tokens never reach the node's disk.
    let in_memory =
        |name| json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": "4Mi"}});
    let secret = |name| json!({"name": SECRET_VOLUME, "secret": {"secretName": name}});
    [in_memory(STATE_VOLUME), in_memory(SHARED_VOLUME)]
        .into_iter()
        .chain(settings.secret.as_ref().map(secret))
        .collect()
}

fn probe(path: &str, period: u32, failures: u32) -> Value {
    json!({
        "httpGet": {"path": path, "port": METRICS_PORT},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    })
}

/// Gives up after 10 s without any answer, by when the operator is losing its lease anyway. A busy
/// sidecar has 5 s for each answer, and one that is coming back from a crash may refuse once.
fn liveness_probe() -> Value {
    let mut probe = probe("/livez", 2, 2);
    // A hung process ignores SIGTERM, and would sit out the pod's whole grace period.
    probe["terminationGracePeriodSeconds"] = 1.into();
    probe
}

fn mounts(settings: &Settings, targets: &Targets) -> Vec<Value> {
    let mut mounts = vec![
        json!({"name": STATE_VOLUME, "mountPath": settings.state_dir}),
        json!({"name": SHARED_VOLUME, "mountPath": settings.publish_dir}),
    ];
    if settings.secret.is_some() {
        mounts.push(json!({"name": SECRET_VOLUME, "mountPath": SECRET_DIR, "readOnly": true}));
    }
    if let Some(mut token) = targets.token_mount.clone() {
        // Admission recognises only this spelling, and would add a second mount beside another.
        token["mountPath"] = ACCOUNT_DIR.into();
        mounts.push(token);
    }
    mounts
}
