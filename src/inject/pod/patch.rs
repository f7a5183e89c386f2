//! The steps of injecting and uninjecting a pod, in order.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    admission::{AdmissionContext, OLDEST_MINOR_VERSION, TokenMounts},
    annotations::Annotations,
    conflicts,
    fields::{self, containers, containers_mut, list, name},
    names::{SIDECAR, STATE_VOLUME, VOLUMES},
    proxy_command::ProxyCommand,
    record::{FieldOwner, Record},
    refusal::Refusal,
    resources,
    settings::Settings,
    sidecar,
    targets::Targets,
    wiring,
};

/// Adds the sidecar to pods. It holds the settings that do not come from the pod.
#[derive(Clone)]
pub struct Injector {
    image: String,
    defaults: BTreeMap<String, String>,
    proxy: ProxyCommand,
}

impl Injector {
    /// Makes an injector, unless `image` or `defaults` are invalid.
    ///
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
        // An empty pod gets every default, so a bad default is found before the first real pod.
        injector.settings(&Value::Null, &AdmissionContext::unknown(TokenMounts::Final))?;
        Ok(injector)
    }

    /// Returns a copy that acts as if pods without the annotation `kube-hush/NAME` had `value`.
    pub fn with_default(&self, name: &str, value: &str) -> Self {
        let mut injector = self.clone();
        injector.defaults.insert(name.into(), value.into());
        injector
    }

    /// Returns a copy for the pods of a workload of this kind, in any letter case.
    pub fn for_kind(&self, kind: &str) -> Self {
        if kind.eq_ignore_ascii_case("DaemonSet") && !self.defaults.contains_key("node-agent") {
            return self.with_default("node-agent", "true");
        }
        self.clone()
    }

    /// Returns `pod` with the sidecar. A sidecar that the pod already has is replaced.
    pub fn inject(&self, pod: &Value, context: &AdmissionContext) -> Result<Value, Refusal> {
        if let Some(minor) = context.minor_version
            && minor < OLDEST_MINOR_VERSION
        {
            return Err(Refusal::OldCluster(minor));
        }
        let mut pod = uninject(pod)?;
        fields::check_shape(&pod)?;
        let settings = self.settings(&pod, context)?;
        let targets = Targets::choose(&pod, &settings, context.token_mounts)?;
        conflicts::check(&pod, &settings, &targets)?;
        let sidecar = sidecar::container(&pod, &settings, &targets)?;
        resources::check_quotas(&pod, &sidecar, &context.quotas)?;

        // Every check has passed. Nothing below can fail.
        let mut record = Record::new();
        for container in containers_mut(&mut pod) {
            if targets.includes(container) {
                wiring::wire(container, &settings, &mut record);
            }
        }
        let spec = &mut pod["spec"];
        let init_containers = record.list_mut(spec, FieldOwner::Pod, "initContainers");
        init_containers.insert(sidecar::position(init_containers, &targets), sidecar);
        record
            .list_mut(spec, FieldOwner::Pod, "volumes")
            .extend(sidecar::volumes(&settings));
        record.store(&mut pod);
        Ok(pod)
    }

    fn settings(&self, pod: &Value, context: &AdmissionContext) -> Result<Settings, Refusal> {
        let annotations = Annotations::read(pod, &self.image, &self.defaults, &self.proxy)?;
        Settings::new(pod, &annotations, &self.proxy, context)
    }
}

/// Returns `pod` as it was before injection, with whatever others have changed since.
pub fn uninject(pod: &Value) -> Result<Value, Refusal> {
    let mut pod = pod.clone();
    let record = match Record::take(&mut pod)? {
        Some(record) => record,
        // A client-side apply of a manifest with an empty `annotations:` deletes the record.
        None if containers(&pod).any(is_injected_sidecar) => Record::new(),
        None => return Ok(pod),
    };
    fields::check_shape(&pod)?;
    let port = wiring::listen_port(&pod);
    let spec = &mut pod["spec"];
    record.remove_items(spec, FieldOwner::Pod, "initContainers", |container| {
        name(container) == SIDECAR
    });
    record.remove_items(spec, FieldOwner::Pod, "volumes", is_our_volume);
    for container in containers_mut(&mut pod) {
        wiring::unwire(container, &record, port);
    }
    Ok(pod)
}

/// Whether `pod` has both the record of an injection and the sidecar's container.
pub fn is_injected(pod: &Value) -> bool {
    Record::is_in(pod) && containers(pod).any(|container| name(container) == SIDECAR)
}

/// Whether injection has replaced a mount or a variable of the pod's own, and not only added some.
pub fn has_replaced_fields(pod: &Value) -> bool {
    match Record::take(&mut pod.clone()) {
        Ok(Some(record)) => record.has_replacements(),
        Ok(None) | Err(_) => false,
    }
}

/// Whether injection has added this volume.
pub fn is_our_volume(volume: &Value) -> bool {
    VOLUMES.contains(&name(volume))
}

/// Tells the sidecar from a container of the user's that only has the same name.
fn is_injected_sidecar(container: &Value) -> bool {
    let mounts = list(&container["volumeMounts"]);
    name(container) == SIDECAR && mounts.iter().any(|mount| name(mount) == STATE_VOLUME)
}
