//! Pointing a container at the sidecar, and back.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{
    ACCOUNT_DIR, KUBECONFIG, SERVICE_HOST, SERVICE_PORT, SHARED_DIR, SHARED_VOLUME, SIDECAR,
    Settings, VOLUMES,
    fields::{containers, list, mounts_at, name, variable},
    record::Record,
};

pub fn wire(container: &mut Value, settings: &Settings, record: &mut Record) {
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
    let env = record.list(container, &owner, "env");
    for (wanted, value) in variables {
        let entry = json!({"name": wanted, "value": value});
        match env.iter_mut().rfind(|it| name(it) == wanted) {
            Some(own) => record.displace_variable(&owner, std::mem::replace(own, entry)),
            None => env.push(entry),
        }
    }
}

/// The mounts tell which wiring a container got, whatever the annotations say by now.
pub fn unwire(container: &mut Value, record: &Record, port: Option<u16>) {
    let owner = name(container).to_owned();
    let [has_kubeconfig, has_mirror] = [SHARED_DIR, ACCOUNT_DIR].map(|it| shares(container, it));
    let is_ours = |entry: &Value| match name(entry) {
        KUBECONFIG => has_kubeconfig,
        _ => has_mirror && leads_to_sidecar(entry, port),
    };
    // One that was displaced goes back in its place, and must not then be taken for ours.
    let displaced = |entry: &Value| record.displaced_variable(&owner, name(entry));
    record.remove(container, &owner, "env", |it| {
        is_ours(it) && displaced(it).is_none()
    });
    if let Some(Value::Array(env)) = container.get_mut("env") {
        for wanted in [SERVICE_HOST, SERVICE_PORT] {
            if let Some(entry) = env.iter_mut().rfind(|it| name(it) == wanted && is_ours(it))
                && let Some(own) = displaced(entry)
            {
                *entry = own.clone();
            }
        }
    }
    if let Some(own) = record.displaced(&owner)
        && let Some(Value::Array(mounts)) = container.get_mut("volumeMounts")
        && let Some(mirror) = mounts.iter_mut().find(|it| is_shared_at(it, ACCOUNT_DIR))
    {
        *mirror = own.clone();
    }
    record.remove(container, &owner, "volumeMounts", |it| {
        VOLUMES.contains(&name(it))
    });
}

/// The sidecar's port for the operator.
pub fn port(pod: &Value) -> Option<u16> {
    let sidecar = containers(pod).find(|it| name(it) == SIDECAR)?;
    let address = |word: &Value| word.as_str()?.strip_prefix("--listen=")?.parse().ok();
    list(&sidecar["args"])
        .iter()
        .find_map(address)
        .map(|it: SocketAddr| it.port())
}

/// Whether someone has since given a wired container another address.
pub fn is_overridden(pod: &Value) -> bool {
    let wired = containers(pod).filter(|it| shares(it, ACCOUNT_DIR));
    let entries = wired.flat_map(|it| [SERVICE_HOST, SERVICE_PORT].map(|name| variable(it, name)));
    entries
        .flatten()
        .any(|entry| !leads_to_sidecar(entry, port(pod)))
}

fn leads_to_sidecar(entry: &Value, port: Option<u16>) -> bool {
    let value = entry["value"].as_str().unwrap_or_default();
    match name(entry) {
        SERVICE_HOST => value.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        SERVICE_PORT => port.is_none_or(|port| value.parse() == Ok(port)),
        _ => false,
    }
}

fn shares(container: &Value, path: &str) -> bool {
    list(&container["volumeMounts"])
        .iter()
        .any(|it| is_shared_at(it, path))
}

fn is_shared_at(mount: &Value, path: &str) -> bool {
    name(mount) == SHARED_VOLUME && mounts_at(mount, path)
}
