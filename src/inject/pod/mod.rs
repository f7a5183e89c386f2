//! The pod patch. It works on a pod or a pod template as plain JSON, so that fields of any
//! Kubernetes version survive, and it does no I/O.

mod bounds;
mod choice;
mod conflicts;
mod fields;
mod quota;
mod record;
mod refusal;
mod resources;
mod security;
mod settings;
mod sidecar;
mod surroundings;
mod targets;
#[cfg(test)]
pub mod tests;
mod wiring;

use std::collections::BTreeMap;

pub use choice::{LABEL, stray_label, wants_sidecar};
use fields::containers_mut;
pub use fields::{containers, list, name};
use record::Record;
pub use refusal::Refusal;
use serde_json::Value;
use settings::Settings;
pub use settings::{CheckedFlags, ProxyCommand};
pub use surroundings::{Surroundings, TokenMounts};
use targets::Targets;
pub use wiring::is_overridden;

use crate::pki::SHARED_DIR;

/// The first with native sidecars. An older one would wait for ever for the sidecar to end.
pub const OLDEST_MINOR_VERSION: u32 = 29;
const PREFIX: &str = "kube-hush/";
pub const SIDECAR: &str = "kube-hush";
const STATE_VOLUME: &str = "kube-hush-state";
const SHARED_VOLUME: &str = "kube-hush-shared";
const SECRET_VOLUME: &str = "kube-hush-secret";
const VOLUMES: [&str; 3] = [STATE_VOLUME, SHARED_VOLUME, SECRET_VOLUME];
pub const METRICS_PORT: &str = "hush-metrics";
const SECRET_DIR: &str = "/etc/kube-hush";
const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const KUBECONFIG: &str = "KUBECONFIG";
const SERVICE_HOST: &str = "KUBERNETES_SERVICE_HOST";
const SERVICE_PORT: &str = "KUBERNETES_SERVICE_PORT";

#[derive(Clone)]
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
        let nothing = Surroundings::unknown(TokenMounts::Final);
        Settings::read(&Value::Null, &injector, &nothing)?;
        Ok(injector)
    }

    pub fn with_default(&self, name: &str, value: &str) -> Self {
        let mut injector = self.clone();
        injector.defaults.insert(name.into(), value.into());
        injector
    }

    /// The pod with the sidecar. One that has it already is injected afresh.
    pub fn inject(&self, pod: &Value, around: &Surroundings) -> Result<Value, Refusal> {
        if let Some(minor @ ..OLDEST_MINOR_VERSION) = around.minor_version {
            return Err(Refusal::OldCluster(minor));
        }
        let mut pod = uninject(pod)?;
        fields::check_shape(&pod)?;
        let settings = Settings::read(&pod, self, around)?;
        let targets = Targets::choose(&pod, &settings, around.token_mounts)?;
        conflicts::check(&pod, &settings, &targets)?;
        let sidecar = sidecar::container(&pod, &settings, &targets)?;
        quota::check(&pod, &sidecar, &around.quotas)?;

        let mut record = Record::new();
        for container in containers_mut(&mut pod) {
            if targets.includes(container) {
                wiring::wire(container, &settings, &mut record);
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

/// Whether injection has replaced something of the pod's own, and not only added to it.
pub fn has_displaced(pod: &Value) -> bool {
    Record::take(&mut pod.clone()).is_ok_and(|it| it.is_some_and(|record| record.has_displaced()))
}

/// The pod as it was before injection, with whatever others have changed since.
pub fn uninject(pod: &Value) -> Result<Value, Refusal> {
    let mut pod = pod.clone();
    // A client-side apply of a manifest with an empty `annotations:` deletes the record.
    let is_sidecar = |it: &Value| {
        name(it) == SIDECAR
            && list(&it["volumeMounts"])
                .iter()
                .any(|it| name(it) == STATE_VOLUME)
    };
    let lost = containers(&pod).any(is_sidecar).then(Record::new);
    let Some(record) = Record::take(&mut pod)?.or(lost) else {
        return Ok(pod);
    };
    fields::check_shape(&pod)?;
    let port = wiring::port(&pod);
    let spec = &mut pod["spec"];
    record.remove(spec, "", "initContainers", |item| name(item) == SIDECAR);
    record.remove(spec, "", "volumes", |item| VOLUMES.contains(&name(item)));
    containers_mut(&mut pod).for_each(|container| wiring::unwire(container, &record, port));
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
