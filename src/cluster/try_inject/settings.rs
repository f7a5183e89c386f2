//! Reads back the settings of a sidecar, so that the next `kube-hush try` can keep them.
//!
//! `--set` is stored nowhere, so the settings are read from what they did to the pod. That works
//! for a sidecar from any route and any release.

use std::{collections::BTreeMap, fmt};

use serde_json::Value;

use crate::{
    cluster::pods::{sidecar_of, str_or_empty},
    inject::pod::{Injector, Refusal, SIDECAR, containers, is_our_volume, list},
    pki::SHARED_DIR,
    terminal::shell_word,
};

/// Each setting of the sidecar's resources, and its field in the container.
const RESOURCES: [(&str, &str); 4] = [
    ("cpu-request", "/resources/requests/cpu"),
    ("cpu-limit", "/resources/limits/cpu"),
    ("memory-request", "/resources/requests/memory"),
    ("memory-limit", "/resources/limits/memory"),
];

/// What the user has asked to change. Names are those of annotations, without the prefix.
pub struct SettingsChange {
    pub set: BTreeMap<String, String>,
    pub unset: Vec<String>,
}

/// Values for `--set`, by name. They print as `NAME=VALUE`, with spaces between.
#[derive(Clone, Default, PartialEq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// All settings of the sidecar in a pod or a template, defaults included. `None` without one.
    pub fn read(pod: &Value) -> Option<Self> {
        let sidecar = sidecar_of(pod)?;
        let mut settings = Self::default();
        settings.read_variables(sidecar);
        // A sidecar without this hook has an image that is too old to run it.
        if sidecar["lifecycle"]["postStart"].is_object() {
            settings.insert("image", str_or_empty(&sidecar["image"]));
        }
        for (name, field) in RESOURCES {
            if let Some(amount) = sidecar.pointer(field) {
                settings.insert(name, str_or_empty(amount));
            }
        }
        for volume in list(&pod["spec"]["volumes"]) {
            if is_our_volume(volume) && volume["secret"].is_object() {
                settings.insert("secret", str_or_empty(&volume["secret"]["secretName"]));
            }
        }
        settings.read_arguments(sidecar);
        settings.read_wiring(pod);
        Some(settings)
    }

    /// Injection sets none of these, but `kubectl set env` is the quickest way to change a sidecar.
    fn read_variables(&mut self, sidecar: &Value) {
        for variable in list(&sidecar["env"]) {
            if let Some(name) = str_or_empty(&variable["name"]).strip_prefix("KUBE_HUSH_") {
                let name = name.to_lowercase().replace('_', "-");
                self.insert(&name, str_or_empty(&variable["value"]));
            }
        }
    }

    fn read_arguments(&mut self, sidecar: &Value) {
        let mut flags: BTreeMap<&str, String> = BTreeMap::new();
        let mut words = list(&sidecar["args"]).iter().map(str_or_empty).peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else {
                continue;
            };
            // Injection writes only `--NAME=VALUE`, and a person may write the other forms.
            let (name, value) = flag.split_once('=').unwrap_or_else(|| {
                let value = words.next_if(|next| !next.starts_with("--"));
                (flag, value.unwrap_or("true"))
            });
            flags
                .entry(name)
                .and_modify(|earlier| *earlier += &format!(",{value}"))
                .or_insert_with(|| value.to_owned());
        }
        for (name, value) in flags {
            // Injection escapes each `$` for the kubelet.
            self.insert(name, &value.replace("$$", "$"));
        }
    }

    /// The wired containers mount the sidecar's shared volume, and the path tells the wiring.
    fn read_wiring(&mut self, pod: &Value) {
        let mut wired = Vec::new();
        for container in containers(pod).filter(|container| container["name"] != SIDECAR) {
            let mounts = list(&container["volumeMounts"]).iter();
            let mounts = Vec::from_iter(mounts.filter(|mount| is_our_volume(mount)));
            let wiring = match mounts[..] {
                [] => continue,
                [only] if only["mountPath"] == SHARED_DIR => "kubeconfig",
                [_] => "env",
                _ => "both",
            };
            self.insert("wiring", wiring);
            wired.push(str_or_empty(&container["name"]));
        }
        self.insert("containers", &wired.join(","));
    }

    /// Drops each setting without which `inject` makes the same sidecar.
    ///
    /// What is left was chosen by someone. The rest must stay free to move: the memory limit, for
    /// one, follows `max-memory`.
    pub fn without_defaults(mut self, inject: impl Fn(&Self) -> Result<Value, Refusal>) -> Self {
        let outcome = |settings: &Self| inject(settings).ok().as_ref().and_then(Self::read);
        let Some(with_all) = outcome(&self) else {
            // The real injection will say what is wrong, unless the user has just put it right.
            return self;
        };
        // Resources go first, since a fitted limit and a lowered `max-memory` each imply the other.
        let resources = RESOURCES.map(|(name, _)| name.to_owned());
        let names = Vec::from_iter(resources.into_iter().chain(self.0.keys().cloned()));
        for name in names.iter().filter(|name| *name != "image") {
            let mut fewer = self.clone();
            fewer.0.remove(name);
            if outcome(&fewer).as_ref() == Some(&with_all) {
                self = fewer;
            }
        }
        self
    }

    /// Sets and unsets what `change` names, and keeps the rest.
    pub fn change(&mut self, change: &SettingsChange) {
        self.0.retain(|name, _| !change.unset.contains(name));
        self.0.extend(change.set.clone());
    }

    /// Returns `injector` with these settings as its defaults.
    pub fn given_to(&self, injector: &Injector) -> Injector {
        let mut injector = injector.clone();
        for (name, value) in &self.0 {
            injector = injector.with_default(name, value);
        }
        injector
    }

    /// Whether the setting `name` has a value.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether the mode is `observe`.
    pub fn is_observing(&self) -> bool {
        let mode = self.0.get("mode");
        mode.is_some_and(|mode| mode.eq_ignore_ascii_case("observe"))
    }

    fn insert(&mut self, name: &str, value: &str) {
        if !value.is_empty() {
            self.0.insert(name.to_owned(), value.to_owned());
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        for (name, value) in &self.0 {
            words.push(shell_word(&format!("{name}={value}")));
        }
        f.write_str(&words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::inject::pod::METRICS_PORT;

    #[test]
    fn a_sidecar_that_was_edited_by_hand_is_read() {
        let pod = json!({"spec": {"initContainers": [{
            "name": SIDECAR,
            "image": "a",
            "ports": [{"name": METRICS_PORT, "containerPort": 9444}],
            "lifecycle": {"postStart": {}},
            "env": [{"name": "KUBE_HUSH_MODE", "value": "Observe"}, {"name": "KUBE_HUSH_MAX_AGE", "value": "5m"}],
            "args": ["proxy", "--calm", "--exclude", "pods", "--exclude=nodes", "--state-dir=/$$a"],
        }]}});
        let settings = Settings::read(&pod).unwrap();
        assert!(settings.is_observing());
        assert_eq!(
            settings.to_string(),
            "calm=true exclude=pods,nodes image=a max-age=5m mode=Observe 'state-dir=/$a'"
        );
    }
}
