//! Builds the sidecar's container and volumes.

use serde_json::{Value, json};

use super::{
    names::{
        ACCOUNT_DIR, HTTPS_PROXY_VARIABLES, METRICS_PORT, SECRET_DIR, SECRET_VOLUME, SHARED_VOLUME,
        SIDECAR, STATE_VOLUME,
    },
    refusal::Refusal,
    security,
    settings::Settings,
    targets::Targets,
};

/// The sidecar's entry for the `initContainers` of `pod`.
pub fn container(pod: &Value, settings: &Settings, targets: &Targets) -> Result<Value, Refusal> {
    let mut container = json!({
        "name": SIDECAR,
        "image": settings.image,
        "restartPolicy": "Always",
        "args": arguments(settings),
        "ports": [{"name": METRICS_PORT, "containerPort": settings.admin_listen.port()}],
        "startupProbe": startup_probe(),
        "livenessProbe": liveness_probe(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": settings.resources,
        "securityContext": security::context(pod, targets)?,
        "volumeMounts": mounts(settings, targets),
    });
    let mut env = targets.apiserver_variables.clone();
    if !targets.config_map_sources.is_empty() {
        container["envFrom"] = json!(targets.config_map_sources);
        // A ConfigMap may name an outbound proxy, while the operator gets its `NO_PROXY` from
        // elsewhere. An `env` entry without a value overrides the ConfigMap's.
        env.extend(HTTPS_PROXY_VARIABLES.map(|name| json!({"name": name})));
    }
    if !env.is_empty() {
        container["env"] = env.into();
    }
    Ok(container)
}

/// The entries that the sidecar needs in the pod's `volumes`.
pub fn volumes(settings: &Settings) -> Vec<Value> {
    // In memory, so that keys and tokens never reach the node's disk.
    let in_memory =
        |name| json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": "4Mi"}});
    let mut volumes = vec![in_memory(STATE_VOLUME), in_memory(SHARED_VOLUME)];
    if let Some(secret) = &settings.secret {
        volumes.push(json!({"name": SECRET_VOLUME, "secret": {"secretName": secret}}));
    }
    volumes
}

fn arguments(settings: &Settings) -> Vec<String> {
    let mut arguments = vec!["proxy".to_owned()];
    for flag in &settings.arguments {
        // Unescaped, the kubelet would expand `$(NAME)` into something that was never checked.
        arguments.push(flag.replace('$', "$$"));
    }
    arguments
}

/// The operator's containers start only when this probe has passed.
fn startup_probe() -> Value {
    json!({
        "httpGet": {"path": "/readyz", "port": METRICS_PORT},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 120,
    })
}

/// Gives up after 10 s without any answer, by when the operator is losing its lease anyway.
fn liveness_probe() -> Value {
    json!({
        "httpGet": {"path": "/livez", "port": METRICS_PORT},
        "periodSeconds": 2,
        // A busy sidecar has this long for each answer.
        "timeoutSeconds": 5,
        // A sidecar that is coming back from a crash may refuse one probe.
        "failureThreshold": 2,
        // A hung process ignores SIGTERM, and would sit out the pod's whole grace period.
        "terminationGracePeriodSeconds": 1,
    })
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
        // Admission recognises only this spelling of the path. Beside another spelling, such as
        // one with a trailing slash, it would add a second mount.
        token["mountPath"] = ACCOUNT_DIR.into();
        mounts.push(token);
    }
    mounts
}
