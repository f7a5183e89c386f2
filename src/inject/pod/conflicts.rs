//! What in a pod the sidecar would collide with.

use std::net::SocketAddr;

use serde_json::Value;

use super::{
    ACCOUNT_DIR, KUBECONFIG, METRICS_PORT, Refusal, SERVICE_HOST, SERVICE_PORT, SHARED_DIR,
    SIDECAR, Settings, Targets, VOLUMES,
    fields::{containers, list, mount_path, mounts_at, name, variable},
};

pub fn check(pod: &Value, settings: &Settings, targets: &Targets) -> Result<(), Refusal> {
    let spec = &pod["spec"];
    if spec["hostNetwork"] == true {
        return Err(Refusal::HostNetwork);
    }
    if spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows" {
        return Err(Refusal::Windows);
    }
    check_names(pod)?;
    for container in containers(pod) {
        check_port(container, "listen", settings.listen)?;
        check_port(container, "admin-listen", settings.admin_listen)?;
        if targets.includes(container) {
            check_variables(container, settings)?;
            check_outbound_proxy(container, settings)?;
            check_mounts(container, settings)?;
            check_own_kubeconfig(pod, container, settings)?;
        }
    }
    Ok(())
}

fn check_names(pod: &Value) -> Result<(), Refusal> {
    let taken = |what, name| Err(Refusal::NameTaken { what, name });
    if containers(pod).any(|container| name(container) == SIDECAR) {
        return taken("container", SIDECAR);
    }
    let mut ports = containers(pod).flat_map(|container| list(&container["ports"]));
    if ports.any(|port| name(port) == METRICS_PORT) {
        return taken("port", METRICS_PORT);
    }
    let volumes = list(&pod["spec"]["volumes"]);
    let is_taken = |ours: &&str| volumes.iter().any(|volume| name(volume) == *ours);
    match VOLUMES.into_iter().find(is_taken) {
        Some(ours) => taken("volume", ours),
        None => Ok(()),
    }
}

fn check_port(
    container: &Value,
    annotation: &'static str,
    ours: SocketAddr,
) -> Result<(), Refusal> {
    let port = ours.port();
    let declared = list(&container["ports"])
        .iter()
        .filter(|entry| entry["protocol"].as_str().is_none_or(|it| it == "TCP"))
        .map(|entry| &entry["containerPort"]);
    let probed = ["startupProbe", "livenessProbe", "readinessProbe"]
        .into_iter()
        .flat_map(|probe| ["httpGet", "tcpSocket", "grpc"].map(|by| &container[probe][by]["port"]));
    // Operators often listen on ports that only a flag or a variable names.
    let mut words = (list(&container["command"]).iter())
        .chain(list(&container["args"]))
        .chain(list(&container["env"]).iter().map(|entry| &entry["value"]))
        .filter_map(Value::as_str)
        .flat_map(str::split_whitespace);
    if declared.chain(probed).any(|used| used == port) || words.any(|it| names_port(it, port)) {
        return Err(Refusal::PortTaken {
            container: name(container).to_owned(),
            port,
            annotation,
            example: SocketAddr::new(ours.ip(), port.checked_add(100).unwrap_or(port - 100)),
        });
    }
    Ok(())
}

/// True for `9444`, `--port=9444` and `--bind=:9444`, and false for another host's port.
fn names_port(word: &str, port: u16) -> bool {
    const LOCAL: [&str; 6] = ["", "0.0.0.0", "[::]", "127.0.0.1", "[::1]", "localhost"];
    let value = word.rsplit('=').next().unwrap_or_default();
    let (host, number) = value.rsplit_once(':').unwrap_or(("", value));
    LOCAL.contains(&host) && number.parse() == Ok(port)
}

fn check_variables(container: &Value, settings: &Settings) -> Result<(), Refusal> {
    let container_name = || name(container).to_owned();
    if settings.wiring.sets_kubeconfig() && variable(container, KUBECONFIG).is_some() {
        return Err(Refusal::KubeconfigTaken(container_name()));
    }
    let refers = |entry: &Value| entry["value"].as_str().is_some_and(|it| it.contains("$("));
    let is_indirect = |wanted: &&str| variable(container, wanted).is_some_and(refers);
    match [SERVICE_HOST, SERVICE_PORT].into_iter().find(is_indirect) {
        Some(variable) if settings.needs_token => Err(Refusal::IndirectAddress {
            container: container_name(),
            variable,
        }),
        _ => Ok(()),
    }
}

/// Go's clients never send loopback requests to an outbound proxy, but others do.
fn check_outbound_proxy(container: &Value, settings: &Settings) -> Result<(), Refusal> {
    let address = settings.listen.ip().to_string();
    let is_opaque = |entry: &Value| !entry["valueFrom"].is_null();
    let is_set = |wanted: &&str| {
        variable(container, wanted).is_some_and(|entry| {
            is_opaque(entry) || entry["value"].as_str().is_some_and(|it| !it.is_empty())
        })
    };
    let exempts = |entry: &Value| {
        let mut hosts = entry["value"].as_str().unwrap_or_default().split(',');
        is_opaque(entry) || hosts.any(|host| [&address, "*"].contains(&host.trim()))
    };
    let is_exempt = ["NO_PROXY", "no_proxy"]
        .into_iter()
        .any(|wanted| variable(container, wanted).is_some_and(exempts));
    match ["HTTPS_PROXY", "https_proxy"].into_iter().find(is_set) {
        Some(variable) if !is_exempt => Err(Refusal::OutboundProxy {
            container: name(container).to_owned(),
            variable,
            address,
        }),
        _ => Ok(()),
    }
}

/// `KUBECONFIG` would take its place, and move the container to the pod's own cluster.
fn check_own_kubeconfig(
    pod: &Value,
    container: &Value,
    settings: &Settings,
) -> Result<(), Refusal> {
    let is_cache = |mount: &Value| {
        let mut volumes = list(&pod["spec"]["volumes"]).iter();
        volumes.any(|it| name(it) == name(mount) && !it["emptyDir"].is_null())
    };
    let is_kubeconfig = |mount: &Value| {
        [".kube", ".kube/config"]
            .iter()
            .any(|end| mount_path(mount).ends_with(end))
            && !is_cache(mount)
    };
    match settings.wiring.sets_kubeconfig()
        && list(&container["volumeMounts"]).iter().any(is_kubeconfig)
    {
        true => Err(Refusal::OwnKubeconfig(name(container).to_owned())),
        false => Ok(()),
    }
}

fn check_mounts(container: &Value, settings: &Settings) -> Result<(), Refusal> {
    let is_in_the_way = |mount: &&Value| {
        let path = mount_path(mount);
        // The sidecar has to see the same token as the container, with either wiring.
        path.starts_with(ACCOUNT_DIR) && !mounts_at(mount, ACCOUNT_DIR)
            || settings.wiring.sets_kubeconfig() && path.starts_with(SHARED_DIR)
    };
    match list(&container["volumeMounts"]).iter().find(is_in_the_way) {
        Some(mount) => Err(Refusal::MountTaken {
            container: name(container).to_owned(),
            path: mount_path(mount).display().to_string(),
        }),
        None => Ok(()),
    }
}
