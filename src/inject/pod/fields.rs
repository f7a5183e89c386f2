//! Reads a pod's fields out of JSON that nobody has validated yet.

use std::path::Path;

use serde_json::Value;

use super::refusal::Refusal;

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// The items of a JSON array. Any other value has none.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The keys of a JSON object. Any other value has none.
pub fn keys(value: &Value) -> impl Iterator<Item = &str> {
    let fields = value.as_object().into_iter().flatten();
    fields.map(|(key, _)| key.as_str())
}

/// The `name` field of a container, a volume, a mount or the like. Empty if there is none.
pub fn name(value: &Value) -> &str {
    value["name"].as_str().unwrap_or_default()
}

/// A pod's init containers, and then its other containers.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS
        .into_iter()
        .flat_map(|key| list(&pod["spec"][key]))
}

/// The same containers as [`containers`], in the order in which the pod's JSON has them.
pub fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let spec = pod.get_mut("spec").and_then(Value::as_object_mut);
    spec.into_iter()
        .flatten()
        .filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()))
        .filter_map(|(_, containers)| containers.as_array_mut())
        .flatten()
}

/// The entry in a pod's `ownerReferences` for its controller.
pub fn controller(pod: &Value) -> Option<&Value> {
    let mut owners = list(&pod["metadata"]["ownerReferences"]).iter();
    owners.find(|owner| owner["controller"] == true)
}

/// The pod's volume with the name `wanted`.
pub fn volume<'a>(pod: &'a Value, wanted: &str) -> Option<&'a Value> {
    let mut volumes = list(&pod["spec"]["volumes"]).iter();
    volumes.find(|volume| name(volume) == wanted)
}

/// The `env` entry that sets the variable `wanted`. Of several, the last takes effect.
pub fn variable<'a>(container: &'a Value, wanted: &str) -> Option<&'a Value> {
    let mut env = list(&container["env"]).iter();
    env.rfind(|entry| name(entry) == wanted)
}

/// The `mountPath` of a volume mount. Empty if there is none.
pub fn mount_path(mount: &Value) -> &Path {
    Path::new(mount["mountPath"].as_str().unwrap_or_default())
}

/// Whether a volume mount is at `path`. Trailing and doubled slashes make no difference.
pub fn mounts_at(mount: &Value, path: &str) -> bool {
    mount_path(mount) == Path::new(path)
}

/// Checks the JSON type of every field that the patch writes to, so that writing cannot fail.
pub fn check_shape(pod: &Value) -> Result<(), Refusal> {
    let spec = &pod["spec"];
    if list(&spec["containers"]).is_empty() {
        return Err(malformed("spec.containers", "a list of containers"));
    }
    check_optional_map(&pod["metadata"], "metadata")?;
    check_optional_map(&pod["metadata"]["annotations"], "metadata.annotations")?;
    for key in ["containers", "initContainers", "volumes"] {
        check_optional_list(&spec[key], &format!("spec.{key}"))?;
    }
    for container in containers(pod) {
        let name = name(container);
        if name.is_empty() {
            return Err(malformed("name of each container", "a string"));
        }
        for key in ["env", "volumeMounts"] {
            check_optional_list(&container[key], &format!("{key} of container {name:?}"))?;
        }
    }
    Ok(())
}

fn check_optional_map(value: &Value, field: &str) -> Result<(), Refusal> {
    match value {
        Value::Null | Value::Object(_) => Ok(()),
        _ => Err(malformed(field, "a map")),
    }
}

fn check_optional_list(value: &Value, field: &str) -> Result<(), Refusal> {
    match value {
        Value::Null => Ok(()),
        Value::Array(items) if items.iter().all(Value::is_object) => Ok(()),
        _ => Err(malformed(field, "a list of maps")),
    }
}

fn malformed(field: &str, expected: &'static str) -> Refusal {
    Refusal::Malformed {
        field: field.to_owned(),
        expected,
    }
}
