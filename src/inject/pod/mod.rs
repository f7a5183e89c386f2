//! The pod patch. It works on a pod or a pod template as plain JSON, so that fields of any
//! Kubernetes version survive, and it does no I/O.

mod conflicts;
mod fields;
mod quantity;
mod record;
mod refusal;
mod resources;
mod settings;
mod sidecar;
mod targets;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use fields::{containers, containers_mut, list, mounts_at, name};
use record::Record;
pub use refusal::Refusal;
use settings::Settings;
pub use settings::{CheckedFlags, ProxyCommand};
use targets::Targets;

const PREFIX: &str = "kube-hush/";
pub const SIDECAR: &str = "kube-hush";
const STATE_VOLUME: &str = "kube-hush-state";
const SHARED_VOLUME: &str = "kube-hush-shared";
const SECRET_VOLUME: &str = "kube-hush-secret";
const VOLUMES: [&str; 3] = [STATE_VOLUME, SHARED_VOLUME, SECRET_VOLUME];
pub const METRICS_PORT: &str = "hush-metrics";
const SHARED_DIR: &str = "/var/run/kube-hush";
const SECRET_DIR: &str = "/etc/kube-hush";
const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const KUBECONFIG: &str = "KUBECONFIG";
const SERVICE_HOST: &str = "KUBERNETES_SERVICE_HOST";
const SERVICE_PORT: &str = "KUBERNETES_SERVICE_PORT";

/// Where a pod stands with the admission plugin that mounts service-account tokens.
#[derive(Clone, Copy)]
pub enum TokenMounts {
    /// The plugin has run: a container without the mount will not get one.
    Final,
    /// The plugin is still to run, and follows the ServiceAccount unless the pod overrides it.
    Pending { account_automounts: bool },
}

pub struct Injector {
    image: String,
    defaults: BTreeMap<String, String>,
    proxy: ProxyCommand,
}

impl Injector {
    /// `defaults` are annotations, named without their prefix, for the pods that lack them.
    pub fn new(
        image: String,
        defaults: BTreeMap<String, String>,
        proxy: ProxyCommand,
    ) -> Result<Self, Refusal> {
        let injector = Self {
            image,
            defaults,
            proxy,
        };
        Settings::read(&Value::Null, &injector)?;
        Ok(injector)
    }

    /// The pod with the sidecar. One that has it already is injected afresh.
    pub fn inject(&self, pod: &Value, token_mounts: TokenMounts) -> Result<Value, Refusal> {
        let mut pod = uninject(pod)?;
        fields::check_shape(&pod)?;
        let settings = Settings::read(&pod, self)?;
        let targets = Targets::choose(&pod, &settings, token_mounts)?;
        conflicts::check(&pod, &settings, &targets)?;
        let sidecar = sidecar::container(&pod, &settings, &targets);

        let mut record = Record::new();
        for container in containers_mut(&mut pod) {
            if targets.includes(container) {
                wire(container, &settings, &mut record);
            }
        }
        let spec = &mut pod["spec"];
        record.list(spec, "", "initContainers").insert(0, sidecar);
        let volumes = sidecar::volumes(&settings);
        record.list(spec, "", "volumes").extend(volumes);
        record.store(&mut pod);
        Ok(pod)
    }
}

pub fn is_injected(pod: &Value) -> bool {
    Record::is_in(pod) && containers(pod).any(|container| name(container) == SIDECAR)
}

/// The pod as it was before injection, with whatever others have changed since.
pub fn uninject(pod: &Value) -> Result<Value, Refusal> {
    let mut pod = pod.clone();
    let Some(record) = Record::take(&mut pod)? else {
        return Ok(pod);
    };
    let spec = &mut pod["spec"];
    record.remove(spec, "", "initContainers", |item| name(item) == SIDECAR);
    record.remove(spec, "", "volumes", |item| VOLUMES.contains(&name(item)));
    containers_mut(&mut pod).for_each(|container| unwire(container, &record));
    Ok(pod)
}

/// Annotations of ours on an object that is not the pod, where they would do nothing.
pub fn check_owner(owner: &Value) -> Result<(), Refusal> {
    let annotations = owner["metadata"]["annotations"].as_object();
    let mut keys = annotations.into_iter().flat_map(|map| map.keys());
    match keys.find(|key| key.starts_with(PREFIX)) {
        Some(key) => Err(Refusal::NotOnTemplate(key.clone())),
        None => Ok(()),
    }
}

fn wire(container: &mut Value, settings: &Settings, record: &mut Record) {
    let owner = name(container).to_owned();
    let shared_at = |path| json!({"name": SHARED_VOLUME, "mountPath": path, "readOnly": true});
    let mut variables = Vec::new();
    let mounts = record.list(container, &owner, "volumeMounts");
    if settings.wiring.sets_kubeconfig() {
        variables.push((KUBECONFIG, format!("{SHARED_DIR}/kubeconfig")));
        mounts.push(shared_at(SHARED_DIR));
    }
    if settings.wiring.sets_env() {
        variables.push((SERVICE_HOST, settings.listen.ip().to_string()));
        variables.push((SERVICE_PORT, settings.listen.port().to_string()));
        let mirror = shared_at(ACCOUNT_DIR);
        match mounts.iter_mut().find(|it| mounts_at(it, ACCOUNT_DIR)) {
            Some(own) => record.displace(&owner, std::mem::replace(own, mirror)),
            None => mounts.push(mirror),
        }
    }
    let entry = |(name, value)| json!({"name": name, "value": value});
    let env = record.list(container, &owner, "env");
    env.extend(variables.into_iter().map(entry));
}

/// The mounts tell which wiring a container got, whatever the annotations say by now.
fn unwire(container: &mut Value, record: &Record) {
    let owner = name(container).to_owned();
    let is_shared_at = |mount: &Value, path| name(mount) == SHARED_VOLUME && mounts_at(mount, path);
    let mut variables = Vec::new();
    for mount in list(&container["volumeMounts"]) {
        if is_shared_at(mount, SHARED_DIR) {
            variables.push(KUBECONFIG);
        } else if is_shared_at(mount, ACCOUNT_DIR) {
            variables.extend([SERVICE_HOST, SERVICE_PORT]);
        }
    }
    record.remove(container, &owner, "env", |it| variables.contains(&name(it)));
    if let Some(own) = record.displaced(&owner)
        && let Some(Value::Array(mounts)) = container.get_mut("volumeMounts")
        && let Some(mirror) = mounts.iter_mut().find(|it| is_shared_at(it, ACCOUNT_DIR))
    {
        *mirror = own.clone();
    }
    let is_ours = |mount: &Value| VOLUMES.contains(&name(mount));
    record.remove(container, &owner, "volumeMounts", is_ours);
}
