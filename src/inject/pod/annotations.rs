//! Collects a pod's `kube-hush/` annotations, and refuses misspelled or misplaced keys.
//!
//! `settings.rs` checks the values.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    fields::keys,
    names::{LABEL, PREFIX, SHARED_DIR},
    proxy_command::ProxyCommand,
    refusal::Refusal,
};

/// The annotations that are not flags of the proxy.
const POD_ANNOTATIONS: [&str; 8] = [
    "containers",
    "wiring",
    "image",
    "secret",
    "cpu-request",
    "cpu-limit",
    "memory-request",
    "memory-limit",
];
/// The flags that every sidecar gets, unless an annotation has another value.
const BUILT_IN_FLAGS: [(&str, &str); 4] = [
    ("listen", "127.0.0.1:6444"),
    ("admin-listen", "[::]:9444"),
    ("state-dir", "/var/lib/kube-hush"),
    ("publish-dir", SHARED_DIR),
];

/// The annotations that are in effect for a pod, by their names without the prefix.
pub struct Annotations(BTreeMap<String, String>);

impl Annotations {
    /// Reads the annotations of `pod`. They override `defaults`, which override `image` and the
    /// built-in flags.
    pub fn read(
        pod: &Value,
        image: &str,
        defaults: &BTreeMap<String, String>,
        proxy: &ProxyCommand,
    ) -> Result<Self, Refusal> {
        let mut values = BTreeMap::from([("image".to_owned(), image.to_owned())]);
        for (name, value) in BUILT_IN_FLAGS {
            values.insert(name.to_owned(), value.to_owned());
        }
        for (name, value) in defaults {
            let name = known_name(&format!("{PREFIX}{name}"), proxy)?;
            values.insert(name, value.trim().to_owned());
        }
        let annotations = pod["metadata"]["annotations"].as_object();
        for (key, value) in annotations.into_iter().flatten() {
            if key == LABEL || !resembles_our_prefix(key) {
                continue;
            }
            let name = known_name(key, proxy)?;
            let Some(value) = value.as_str() else {
                return Err(Refusal::Unquoted(key.clone()));
            };
            values.insert(name, value.trim().to_owned());
        }
        Ok(Self(values))
    }

    /// The value of `kube-hush/NAME`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The value of an annotation that has a built-in default, and so is never absent.
    pub fn get_or_built_in(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Whether `kube-hush/NAME` has a value.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

/// Refuses a workload that has a `kube-hush/` annotation in its own metadata.
///
/// Only the annotations of its pod template have an effect.
pub fn check_workload_annotations(owner: &Value) -> Result<(), Refusal> {
    match keys(&owner["metadata"]["annotations"]).find(|key| key.starts_with(PREFIX)) {
        Some(key) => Err(Refusal::NotOnTemplate(key.to_owned())),
        None => Ok(()),
    }
}

/// Whether `key` has the prefix `kube-hush/`, or a slip such as `kubehush/` or `kube-hush.io/`.
pub fn resembles_our_prefix(key: &str) -> bool {
    let prefix = key.split(['/', '.']).next().unwrap_or_default();
    strsim::damerau_levenshtein(&prefix.to_lowercase(), "kube-hush") <= 1
}

/// Returns `key` without its prefix if it is a known annotation. Otherwise suggests the nearest.
fn known_name(key: &str, proxy: &ProxyCommand) -> Result<String, Refusal> {
    let name = key.rsplit('/').next().unwrap_or_default();
    if name == "inject" {
        return Err(Refusal::NotTheLabel(key.to_owned()));
    }
    // A port is set as part of an address, so `admin-port` should suggest `admin-listen`.
    let sought = name.to_lowercase().replace("port", "listen");
    let nearest = POD_ANNOTATIONS
        .into_iter()
        .chain(proxy.flags.iter().map(String::as_str))
        .min_by_key(|known| strsim::damerau_levenshtein(known, &sought))
        .unwrap_or_default();
    if key.strip_prefix(PREFIX) != Some(nearest) {
        return Err(Refusal::UnknownAnnotation {
            key: key.to_owned(),
            nearest: nearest.to_owned(),
        });
    }
    Ok(nearest.to_owned())
}
