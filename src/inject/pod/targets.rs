//! Which containers are wired, and the identity that the sidecar takes over from them.

use serde_json::Value;

use super::{
    ACCOUNT_DIR, Refusal, SERVICE_HOST, SERVICE_PORT, Settings, TokenMounts,
    fields::{containers, list, mounts_at, name, variable},
};

pub struct Targets {
    names: Vec<String>,
    /// Absent when admission is still to mount the token.
    pub token_mount: Option<Value>,
    /// The containers' own apiserver address, where they override the kubelet's.
    pub apiserver_variables: Vec<Value>,
    /// The ConfigMaps from which they may have it. A Secret is none of the sidecar's business.
    pub variable_sources: Vec<Value>,
}

impl Targets {
    pub fn choose(pod: &Value, settings: &Settings, mounts: TokenMounts) -> Result<Self, Refusal> {
        let spec = &pod["spec"];
        let automatic = match mounts {
            TokenMounts::Final => false,
            TokenMounts::Pending { account_automounts } => spec["automountServiceAccountToken"]
                .as_bool()
                .unwrap_or(account_automounts),
        };
        let can_be_wired =
            |it: &&Value| !settings.needs_token || automatic || token_mount(it).is_some();
        let no_token = |container| Refusal::NoToken(name(container).to_owned());
        let chosen: Vec<&Value> = match &settings.containers {
            None => list(&spec["containers"])
                .iter()
                .filter(can_be_wired)
                .collect(),
            Some(names) => {
                let find = |wanted: &String| match containers(pod).find(|it| name(it) == wanted) {
                    Some(container) if can_be_wired(&container) => Ok(container),
                    Some(container) => Err(no_token(container)),
                    None => Err(Refusal::NoSuchContainer(wanted.clone())),
                };
                names.iter().map(find).collect::<Result<_, _>>()?
            }
        };
        let (first, others) = chosen
            .split_first()
            .ok_or_else(|| no_token(&spec["containers"][0]))?;
        for other in others.iter().filter(|_| settings.needs_token) {
            let what = if token_source(first) != token_source(other) {
                "service-account mount"
            } else if apiserver_variables(first) != apiserver_variables(other) {
                SERVICE_HOST
            } else {
                continue;
            };
            return Err(Refusal::ContainersDiffer {
                first: name(first).to_owned(),
                second: name(other).to_owned(),
                what,
            });
        }
        Ok(Self {
            names: chosen.iter().map(|it| name(it).to_owned()).collect(),
            token_mount: token_mount(first).cloned(),
            apiserver_variables: apiserver_variables(first),
            variable_sources: (list(&first["envFrom"]).iter())
                .filter(|it| it["configMapRef"].is_object())
                .cloned()
                .collect(),
        })
    }

    pub fn includes(&self, container: &Value) -> bool {
        self.names.iter().any(|chosen| chosen == name(container))
    }
}

fn token_mount(container: &Value) -> Option<&Value> {
    let mut mounts = list(&container["volumeMounts"]).iter();
    mounts.find(|mount| mounts_at(mount, ACCOUNT_DIR))
}

fn token_source(container: &Value) -> Option<(&str, &Value)> {
    token_mount(container).map(|mount| (name(mount), &mount["subPath"]))
}

fn apiserver_variables(container: &Value) -> Vec<Value> {
    [SERVICE_HOST, SERVICE_PORT]
        .into_iter()
        .filter_map(|wanted| variable(container, wanted).cloned())
        .collect()
}
