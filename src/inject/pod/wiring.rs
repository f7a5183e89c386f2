//! Points a container at the sidecar, by environment variables and mounts, and back again.
//!
//! The shared volume is mounted at [`SHARED_DIR`] for the wiring `kubeconfig`. For the wiring `env`
//! it is mounted at [`ACCOUNT_DIR`], as the proxy's mirror of the service-account directory.

use std::{
    mem,
    net::{IpAddr, SocketAddr},
};

use serde_json::{Value, json};

use super::{
    fields::{containers, list, mounts_at, name, variable},
    names::{
        ACCOUNT_DIR, KUBECONFIG, SERVICE_HOST, SERVICE_PORT, SHARED_DIR, SHARED_VOLUME, SIDECAR,
        VOLUMES,
    },
    record::{FieldOwner, Record},
    settings::Settings,
};

/// Each variable in which the kubelet names the apiserver. Clients mix them, so all must agree.
const ADDRESS_VARIABLES: [(&str, AddressForm); 7] = [
    (SERVICE_HOST, AddressForm::Host),
    (SERVICE_PORT, AddressForm::Port),
    ("KUBERNETES_SERVICE_PORT_HTTPS", AddressForm::Port),
    ("KUBERNETES_PORT", AddressForm::Url),
    ("KUBERNETES_PORT_443_TCP", AddressForm::Url),
    ("KUBERNETES_PORT_443_TCP_ADDR", AddressForm::Host),
    ("KUBERNETES_PORT_443_TCP_PORT", AddressForm::Port),
];

/// How a variable holds an address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AddressForm {
    Host,
    Port,
    /// Such as `tcp://10.96.0.1:443`.
    Url,
}

impl AddressForm {
    fn of(entry: &Value) -> Option<Self> {
        let known = ADDRESS_VARIABLES
            .iter()
            .find(|(own, _)| *own == name(entry));
        known.map(|(_, form)| *form)
    }

    fn write(self, address: SocketAddr) -> String {
        match self {
            Self::Host => address.ip().to_string(),
            Self::Port => address.port().to_string(),
            Self::Url => format!("tcp://{address}"),
        }
    }
}

/// Some programs have a setting of their own named `KUBERNETES_PORT`, which holds no URL.
fn has_another_meaning(entry: &Value) -> bool {
    let value = entry["value"].as_str().unwrap_or_default();
    AddressForm::of(entry) == Some(AddressForm::Url) && !value.starts_with("tcp://")
}

/// Points `container` at the sidecar, and saves in `record` what that replaces.
pub fn wire(container: &mut Value, settings: &Settings, record: &mut Record) {
    add_mounts(container, settings, record);
    add_variables(container, settings, record);
}

fn add_mounts(container: &mut Value, settings: &Settings, record: &mut Record) {
    let container_name = name(container).to_owned();
    let owner = FieldOwner::Container(&container_name);
    let mounts = record.list_mut(container, owner, "volumeMounts");
    if settings.wiring.sets_kubeconfig() {
        mounts.push(shared_mount(SHARED_DIR));
    }
    if settings.wiring.sets_env() {
        let mirror = shared_mount(ACCOUNT_DIR);
        match mounts.iter_mut().find(|own| mounts_at(own, ACCOUNT_DIR)) {
            Some(own) => record.save_mount(&container_name, mem::replace(own, mirror)),
            None => mounts.push(mirror),
        }
    }
}

fn add_variables(container: &mut Value, settings: &Settings, record: &mut Record) {
    let mut variables = Vec::new();
    if settings.wiring.sets_kubeconfig() {
        variables.push((KUBECONFIG, format!("{SHARED_DIR}/kubeconfig")));
    }
    if settings.wiring.sets_env() {
        for (variable_name, form) in ADDRESS_VARIABLES {
            let own = variable(container, variable_name);
            if own.is_none_or(|own| !has_another_meaning(own)) {
                variables.push((variable_name, form.write(settings.listen)));
            }
        }
    }
    let container_name = name(container).to_owned();
    let env = record.list_mut(container, FieldOwner::Container(&container_name), "env");
    for (variable_name, value) in variables {
        let entry = json!({"name": variable_name, "value": value});
        // Of several entries with one name, the last takes effect.
        match env.iter_mut().rfind(|own| name(own) == variable_name) {
            Some(own) => record.save_variable(&container_name, mem::replace(own, entry)),
            None => env.push(entry),
        }
    }
}

/// Undoes [`wire`]. A container that was never wired stays as it is.
///
/// `port` is the pod's [`listen_port`], from before the sidecar was removed.
pub fn unwire(container: &mut Value, record: &Record, port: Option<u16>) {
    // The variables go first, because the mounts tell which of them were injected.
    restore_variables(container, record, port);
    restore_mounts(container, record);
}

fn restore_variables(container: &mut Value, record: &Record, port: Option<u16>) {
    let container_name = name(container).to_owned();
    // The annotations may have changed since injection, so only the mounts show the wiring.
    let has_kubeconfig = has_shared_mount(container, SHARED_DIR);
    let has_mirror = has_shared_mount(container, ACCOUNT_DIR);
    let is_injected = |entry: &Value| match name(entry) {
        KUBECONFIG => has_kubeconfig,
        _ => has_mirror && points_at_sidecar(entry, port),
    };

    // Removing comes before restoring: a restored entry might look like an injected one.
    let owner = FieldOwner::Container(&container_name);
    record.remove_items(container, owner, "env", |entry| {
        let original = record.saved_variable(&container_name, name(entry));
        is_injected(entry) && original.is_none()
    });
    let Some(Value::Array(env)) = container.get_mut("env") else {
        return;
    };
    for (variable_name, _) in ADDRESS_VARIABLES {
        let injected = env
            .iter_mut()
            .rfind(|entry| name(entry) == variable_name && is_injected(entry));
        if let Some(entry) = injected
            && let Some(original) = record.saved_variable(&container_name, variable_name)
        {
            *entry = original.clone();
        }
    }
}

fn restore_mounts(container: &mut Value, record: &Record) {
    let container_name = name(container).to_owned();
    if let Some(original) = record.saved_mount(&container_name)
        && let Some(Value::Array(mounts)) = container.get_mut("volumeMounts")
        && let Some(mirror) = mounts
            .iter_mut()
            .find(|mount| is_shared_mount(mount, ACCOUNT_DIR))
    {
        *mirror = original.clone();
    }
    let owner = FieldOwner::Container(&container_name);
    record.remove_items(container, owner, "volumeMounts", |mount| {
        VOLUMES.contains(&name(mount))
    });
}

/// The port in the `--listen` argument of the pod's sidecar. `None` if there is no such argument.
pub fn listen_port(pod: &Value) -> Option<u16> {
    let sidecar = containers(pod).find(|container| name(container) == SIDECAR)?;
    list(&sidecar["args"])
        .iter()
        .filter_map(Value::as_str)
        .filter_map(|argument| argument.strip_prefix("--listen="))
        .find_map(|address| address.parse::<SocketAddr>().ok())
        .map(|address| address.port())
}

/// Whether someone has given a wired container another apiserver address since its injection.
pub fn is_address_overridden(pod: &Value) -> bool {
    let port = listen_port(pod);
    containers(pod)
        .filter(|container| has_shared_mount(container, ACCOUNT_DIR))
        .flat_map(|container| ADDRESS_VARIABLES.map(|(name, _)| variable(container, name)))
        .flatten()
        .filter(|entry| !has_another_meaning(entry))
        .any(|entry| !points_at_sidecar(entry, port))
}

/// Whether an `env` entry has the sidecar's host or port. If `port` is unknown, any port counts.
fn points_at_sidecar(entry: &Value, port: Option<u16>) -> bool {
    let value = entry["value"].as_str().unwrap_or_default();
    let is_own_port = |other: u16| port.is_none_or(|port| port == other);
    match AddressForm::of(entry) {
        Some(AddressForm::Host) => value.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Some(AddressForm::Port) => value.parse().is_ok_and(is_own_port),
        Some(AddressForm::Url) => {
            let address = value.trim_start_matches("tcp://").parse::<SocketAddr>();
            address.is_ok_and(|address| address.ip().is_loopback() && is_own_port(address.port()))
        }
        None => false,
    }
}

fn shared_mount(path: &str) -> Value {
    json!({"name": SHARED_VOLUME, "mountPath": path, "readOnly": true})
}

fn has_shared_mount(container: &Value, path: &str) -> bool {
    list(&container["volumeMounts"])
        .iter()
        .any(|mount| is_shared_mount(mount, path))
}

fn is_shared_mount(mount: &Value, path: &str) -> bool {
    name(mount) == SHARED_VOLUME && mounts_at(mount, path)
}
