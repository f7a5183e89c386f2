//! Builds the sidecar's container and volumes.

use serde_json::{Value, json};

use super::{
    names::{
        ACCOUNT_DIR, BINARY_DIR, HTTPS_PROXY_VARIABLES, METRICS_PORT, SECRET_DIR, SECRET_VOLUME,
        SHARED_VOLUME, SIDECAR, STATE_VOLUME,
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
        "lifecycle": {"postStart": start_hook(settings)},
        "livenessProbe": liveness_probe(settings),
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

/// The kubelet starts the next container only when this hook has ended.
///
/// It is no `startupProbe`: once restarted, kubelets 1.35.0 to 1.35.3 never restart a crashed
/// container beside a sidecar that has one.
fn start_hook(settings: &Settings) -> Value {
    let mut command = probe_command(settings);
    command.push("--wait=2m".into());
    json!({"exec": {"command": command}})
}

/// For a frozen process. The supervisor replaces a worker that merely hangs, and sooner.
fn liveness_probe(settings: &Settings) -> Value {
    json!({
        "exec": {"command": probe_command(settings)},
        // Each run starts a process, which costs more than an idle proxy does.
        "periodSeconds": 10,
        "timeoutSeconds": 5,
        // A sidecar that is coming back from a crash may refuse one probe.
        "failureThreshold": 2,
        // A hung process ignores SIGTERM, and would sit out the pod's whole grace period.
        "terminationGracePeriodSeconds": 1,
    })
}

/// It runs inside the container. A service mesh would redirect an HTTP probe to its own proxy,
/// which may start later or demand a certificate.
fn probe_command(settings: &Settings) -> Vec<String> {
    vec![
        format!("{BINARY_DIR}/kube-hush"),
        "probe".into(),
        format!("--port={}", settings.admin_listen.port()),
    ]
}

/// Where the sidecar goes in the pod's `initContainers`: before all that use it, and after other
/// native sidecars. One of those may be a mesh's proxy, which must be up for as long as this is.
pub fn position(init_containers: &[Value], targets: &Targets) -> usize {
    let mut position = 0;
    for (index, container) in init_containers.iter().enumerate() {
        if targets.includes(container) {
            break;
        }
        if container["restartPolicy"] == "Always" {
            position = index + 1;
        }
    }
    position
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
