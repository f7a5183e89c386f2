//! Chooses the containers to wire, and finds the identity that the sidecar takes over from them.

use serde_json::Value;

use super::{
    admission::TokenMounts,
    fields::{containers, list, mounts_at, name, variable},
    names::{ACCOUNT_DIR, SERVICE_HOST, SERVICE_PORT},
    refusal::Refusal,
    settings::Settings,
};

/// The proxies of Istio and Linkerd, which never call the apiserver.
const MESH_PROXIES: [&str; 2] = ["istio-proxy", "linkerd-proxy"];

/// The containers that are to use the sidecar, and how they reach the apiserver without it.
pub struct Targets {
    names: Vec<String>,
    /// Their mount of the service-account directory. `None` if admission is still to add it.
    pub token_mount: Option<Value>,
    /// Their `env` entries with the apiserver's address, if they override the kubelet's.
    pub apiserver_variables: Vec<Value>,
    /// Their `envFrom` ConfigMaps, which may also hold that address. Secrets are left out, because
    /// the sidecar has no business reading them.
    pub config_map_sources: Vec<Value>,
}

impl Targets {
    /// Chooses the containers that `kube-hush/containers` names, or else each one in
    /// `spec.containers` that has a token.
    pub fn choose(pod: &Value, settings: &Settings, mounts: TokenMounts) -> Result<Self, Refusal> {
        let chosen = choose_containers(pod, settings, mounts)?;
        let Some((first, others)) = chosen.split_first() else {
            let container = name(&pod["spec"]["containers"][0]);
            return Err(Refusal::NoToken(container.to_owned()));
        };
        if settings.needs_token {
            for other in others {
                check_same_identity(first, other)?;
            }
        }
        Ok(Self {
            names: chosen.iter().map(|one| name(one).to_owned()).collect(),
            token_mount: token_mount(first).cloned(),
            apiserver_variables: apiserver_variables(first),
            config_map_sources: config_map_sources(first),
        })
    }

    /// Whether `container` is to be wired.
    pub fn includes(&self, container: &Value) -> bool {
        self.names.iter().any(|chosen| chosen == name(container))
    }
}

fn choose_containers<'a>(
    pod: &'a Value,
    settings: &Settings,
    mounts: TokenMounts,
) -> Result<Vec<&'a Value>, Refusal> {
    let can_be_wired = |container: &Value| {
        !settings.needs_token || will_automount(pod, mounts) || token_mount(container).is_some()
    };
    let Some(names) = &settings.containers else {
        let all = list(&pod["spec"]["containers"]).iter();
        let all = all.filter(|container| !MESH_PROXIES.contains(&name(container)));
        return Ok(all.filter(|container| can_be_wired(container)).collect());
    };
    let mut chosen = Vec::new();
    for wanted in names {
        let Some(container) = containers(pod).find(|container| name(container) == wanted) else {
            return Err(Refusal::NoSuchContainer(wanted.clone()));
        };
        if !can_be_wired(container) {
            return Err(Refusal::NoToken(wanted.clone()));
        }
        chosen.push(container);
    }
    Ok(chosen)
}

/// Whether admission is still to mount a token in each container that has none.
fn will_automount(pod: &Value, mounts: TokenMounts) -> bool {
    match mounts {
        TokenMounts::Final => false,
        TokenMounts::Pending { account_automounts } => pod["spec"]["automountServiceAccountToken"]
            .as_bool()
            .unwrap_or(account_automounts),
    }
}

/// The proxy has one token and one apiserver, so all the containers that use it must agree on both.
fn check_same_identity(first: &Value, second: &Value) -> Result<(), Refusal> {
    let what = if token_source(first) != token_source(second) {
        "service-account mount"
    } else if apiserver_variables(first) != apiserver_variables(second) {
        SERVICE_HOST
    } else {
        return Ok(());
    };
    Err(Refusal::ContainersDiffer {
        first: name(first).to_owned(),
        second: name(second).to_owned(),
        what,
    })
}

fn token_mount(container: &Value) -> Option<&Value> {
    let mut mounts = list(&container["volumeMounts"]).iter();
    mounts.find(|mount| mounts_at(mount, ACCOUNT_DIR))
}

/// The volume's name and the `subPath` of a container's service-account mount.
fn token_source(container: &Value) -> Option<(&str, &Value)> {
    token_mount(container).map(|mount| (name(mount), &mount["subPath"]))
}

fn apiserver_variables(container: &Value) -> Vec<Value> {
    [SERVICE_HOST, SERVICE_PORT]
        .into_iter()
        .filter_map(|wanted| variable(container, wanted).cloned())
        .collect()
}

fn config_map_sources(container: &Value) -> Vec<Value> {
    list(&container["envFrom"])
        .iter()
        .filter(|source| source["configMapRef"].is_object())
        .cloned()
        .collect()
}
