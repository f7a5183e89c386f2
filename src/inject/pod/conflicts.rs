//! Refuses a pod in which the sidecar or its wiring would collide with something.

use std::{net::SocketAddr, path::Path};

use serde_json::Value;

use super::{
    fields::{containers, list, mount_path, mounts_at, name, variable, volume},
    names::{
        ACCOUNT_DIR, HTTPS_PROXY_VARIABLES, KUBECONFIG, METRICS_PORT, SERVICE_HOST, SERVICE_PORT,
        SHARED_DIR, SIDECAR, VOLUMES,
    },
    refusal::Refusal,
    settings::Settings,
    targets::Targets,
};

/// Returns the first conflict in `pod`, which does not have the sidecar yet.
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
        // All the containers of a pod share its ports, whether they are wired or not.
        check_port(container, "listen", settings.listen)?;
        check_port(container, "admin-listen", settings.admin_listen)?;
        if targets.includes(container) {
            check_variables(container, settings)?;
            check_outbound_proxy(container, settings)?;
            check_mounts(container, settings)?;
            check_mounted_kubeconfig(pod, container, settings)?;
            check_cni_installer(pod, container, settings)?;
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
    for volume_name in VOLUMES {
        if volume(pod, volume_name).is_some() {
            return taken("volume", volume_name);
        }
    }
    Ok(())
}

/// Checks that `container` leaves free the port of `address`, which `annotation` sets.
fn check_port(
    container: &Value,
    annotation: &'static str,
    address: SocketAddr,
) -> Result<(), Refusal> {
    let port = address.port();
    let is_taken = declares_port(container, port)
        || probes_port(container, port)
        || mentions_port(container, port);
    if !is_taken {
        return Ok(());
    }
    let other_port = port.checked_add(100).unwrap_or_else(|| port - 100);
    Err(Refusal::PortTaken {
        container: name(container).to_owned(),
        port,
        annotation,
        example: SocketAddr::new(address.ip(), other_port),
    })
}

fn declares_port(container: &Value, port: u16) -> bool {
    list(&container["ports"]).iter().any(|entry| {
        let protocol = entry["protocol"].as_str().unwrap_or("TCP");
        protocol == "TCP" && entry["containerPort"] == port
    })
}

fn probes_port(container: &Value, port: u16) -> bool {
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        for handler in ["httpGet", "tcpSocket", "grpc"] {
            if container[probe][handler]["port"] == port {
                return true;
            }
        }
    }
    false
}

/// Operators often listen on a port that only a flag or an environment variable names.
fn mentions_port(container: &Value, port: u16) -> bool {
    let env_values = list(&container["env"]).iter().map(|entry| &entry["value"]);
    list(&container["command"])
        .iter()
        .chain(list(&container["args"]))
        .chain(env_values)
        .filter_map(Value::as_str)
        .flat_map(str::split_whitespace)
        .any(|word| names_local_port(word, port))
}

/// True for `9444`, `--port=9444` and `--bind=:9444`, and false for another host's port.
fn names_local_port(word: &str, port: u16) -> bool {
    const LOCAL_HOSTS: [&str; 6] = ["", "0.0.0.0", "[::]", "127.0.0.1", "[::1]", "localhost"];
    let value = word.rsplit('=').next().unwrap_or_default();
    let (host, number) = value.rsplit_once(':').unwrap_or(("", value));
    LOCAL_HOSTS.contains(&host) && number.parse() == Ok(port)
}

fn check_variables(container: &Value, settings: &Settings) -> Result<(), Refusal> {
    if settings.wiring.sets_kubeconfig() && variable(container, KUBECONFIG).is_some() {
        return Err(Refusal::KubeconfigTaken(name(container).to_owned()));
    }
    if !settings.needs_token {
        // The proxy takes the apiserver's address from its kubeconfig.
        return Ok(());
    }
    for variable_name in [SERVICE_HOST, SERVICE_PORT] {
        // The sidecar gets a copy of this entry, but not of the variables that `$(NAME)` refers to.
        if let Some(entry) = variable(container, variable_name)
            && literal_value(entry).contains("$(")
        {
            return Err(Refusal::IndirectAddress {
                container: name(container).to_owned(),
                variable: variable_name,
            });
        }
    }
    Ok(())
}

/// Checks that the container's requests for the sidecar would not go to an outbound proxy.
///
/// Go's clients never send loopback requests to an outbound proxy, but other clients do.
fn check_outbound_proxy(container: &Value, settings: &Settings) -> Result<(), Refusal> {
    let address = settings.listen.ip().to_string();
    for variable_name in ["NO_PROXY", "no_proxy"] {
        if variable(container, variable_name).is_some_and(|entry| may_exempt(entry, &address)) {
            return Ok(());
        }
    }
    for variable_name in HTTPS_PROXY_VARIABLES {
        if let Some(entry) = variable(container, variable_name)
            && (has_value_from(entry) || !literal_value(entry).is_empty())
        {
            return Err(Refusal::OutboundProxy {
                container: name(container).to_owned(),
                variable: variable_name,
                address,
            });
        }
    }
    Ok(())
}

/// Whether a `NO_PROXY` entry lists `address`, or has a value that cannot be seen from the pod.
fn may_exempt(entry: &Value, address: &str) -> bool {
    let mut hosts = literal_value(entry).split(',').map(str::trim);
    has_value_from(entry) || hosts.any(|host| host == address || host == "*")
}

fn literal_value(entry: &Value) -> &str {
    entry["value"].as_str().unwrap_or_default()
}

fn has_value_from(entry: &Value) -> bool {
    !entry["valueFrom"].is_null()
}

fn check_mounts(container: &Value, settings: &Settings) -> Result<(), Refusal> {
    for mount in list(&container["volumeMounts"]) {
        let path = mount_path(mount);
        // The sidecar has to see the same token as the container, with either wiring.
        let hides_account_file = path.starts_with(ACCOUNT_DIR) && !mounts_at(mount, ACCOUNT_DIR);
        let hides_kubeconfig = settings.wiring.sets_kubeconfig() && path.starts_with(SHARED_DIR);
        if hides_account_file || hides_kubeconfig {
            return Err(Refusal::MountTaken {
                container: name(container).to_owned(),
                path: path.display().to_string(),
            });
        }
    }
    Ok(())
}

/// Checks that the container mounts no kubeconfig in `.kube`.
///
/// `KUBECONFIG` would override that file, and so move the container to the pod's own cluster.
fn check_mounted_kubeconfig(
    pod: &Value,
    container: &Value,
    settings: &Settings,
) -> Result<(), Refusal> {
    if !settings.wiring.sets_kubeconfig() {
        return Ok(());
    }
    for mount in list(&container["volumeMounts"]) {
        let path = mount_path(mount);
        if !path.ends_with(".kube") && !path.ends_with(".kube/config") {
            continue;
        }
        // An `emptyDir` at that path is taken for a client's cache.
        let is_cache = volume(pod, name(mount)).is_some_and(|volume| !volume["emptyDir"].is_null());
        if !is_cache {
            return Err(Refusal::OwnKubeconfig(name(container).to_owned()));
        }
    }
    Ok(())
}

/// Checks that the container cannot write the node's CNI configuration.
///
/// An installer puts `KUBERNETES_SERVICE_HOST` into a kubeconfig there. The node would then dial its
/// own loopback for each new pod, and start none.
fn check_cni_installer(pod: &Value, container: &Value, settings: &Settings) -> Result<(), Refusal> {
    if !settings.wiring.sets_env() {
        return Ok(());
    }
    for mount in list(&container["volumeMounts"]) {
        let host_path =
            volume(pod, name(mount)).and_then(|volume| volume["hostPath"]["path"].as_str());
        let Some(host_path) = host_path.map(Path::new) else {
            continue;
        };
        // Distributions keep the directory in many places, but all have `cni` in its path.
        let holds_cni = [host_path, mount_path(mount)]
            .iter()
            .any(|path| path.iter().any(|part| part == "cni"))
            || Path::new("/etc/cni").starts_with(host_path);
        if holds_cni && mount["readOnly"] != true {
            return Err(Refusal::CniInstaller {
                container: name(container).to_owned(),
                path: host_path.display().to_string(),
            });
        }
    }
    Ok(())
}
