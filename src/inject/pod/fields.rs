//! Reading a pod's fields out of JSON that nobody has validated yet.

use std::path::Path;

use serde_json::Value;

use super::Refusal;

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(value: &Value) -> &str {
    value["name"].as_str().unwrap_or_default()
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS
        .into_iter()
        .flat_map(|key| list(&pod["spec"][key]))
}

pub fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let spec = pod.get_mut("spec").and_then(Value::as_object_mut);
    spec.into_iter()
        .flatten()
        .filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()))
        .filter_map(|(_, containers)| containers.as_array_mut())
        .flatten()
}

/// The entry that takes effect, which is the last of that name.
pub fn variable<'a>(container: &'a Value, wanted: &str) -> Option<&'a Value> {
    let mut env = list(&container["env"]).iter();
    env.rfind(|entry| name(entry) == wanted)
}

pub fn mount_path(mount: &Value) -> &Path {
    Path::new(mount["mountPath"].as_str().unwrap_or_default())
}

pub fn mounts_at(mount: &Value, path: &str) -> bool {
    mount_path(mount) == Path::new(path)
}

/// Checks every place that the patch writes to, so that writing cannot fail.
pub fn check_shape(pod: &Value) -> Result<(), Refusal> {
    let expect = |holds: bool, field: &str, expected| match holds {
        true => Ok(()),
        false => Err(Refusal::Malformed {
            field: field.to_owned(),
            expected,
        }),
    };
    let optional_map =
        |value: &Value, field| expect(value.is_null() || value.is_object(), field, "a map");
    let optional_list = |value: &Value, field: &str| {
        let holds = value.is_null() || value.is_array() && list(value).iter().all(Value::is_object);
        expect(holds, field, "a list of maps")
    };
    let spec = &pod["spec"];
    let has_containers = !list(&spec["containers"]).is_empty();
    expect(has_containers, "spec.containers", "a list of containers")?;
    optional_map(&pod["metadata"], "metadata")?;
    optional_map(&pod["metadata"]["annotations"], "metadata.annotations")?;
    for key in ["containers", "initContainers", "volumes"] {
        optional_list(&spec[key], &format!("spec.{key}"))?;
    }
    for container in containers(pod) {
        let name = name(container);
        expect(!name.is_empty(), "name of each container", "a string")?;
        for key in ["env", "volumeMounts"] {
            optional_list(&container[key], &format!("{key} of container {name:?}"))?;
        }
    }
    Ok(())
}
