//! Who owns, in `managedFields`, the fields that `kube-hush try` writes.
//!
//! If kube-hush kept them, they would outlast the workload's next server-side apply, or make that
//! apply conflict. So they go to the applier: the field manager that applies the pod template. The
//! applier then removes or replaces them like its own. If there is no applier, they go to nobody.

use serde_json::{Value, json};

use crate::inject::pod::{SIDECAR, list};

/// The field manager under which `kube-hush try` writes.
pub const MANAGER: &str = "kube-hush";

/// The name of the field manager that applies the workload's pod template.
pub fn applier(workload: &Value) -> Option<&str> {
    let entry = entries(workload).iter().find(|entry| is_applier(entry))?;
    entry["manager"].as_str()
}

/// Whether the workload has an applier, and a sidecar that another manager owns.
pub fn has_foreign_sidecar(workload: &Value) -> bool {
    let sidecar_key = format!("k:{}", json!({"name": SIDECAR}));
    let owns_sidecar = |entry: &Value| {
        let init_containers = &pod_spec_fields(entry)["f:initContainers"];
        init_containers.get(&sidecar_key).is_some()
    };
    applier(workload).is_some()
        && entries(workload)
            .iter()
            .any(|entry| !is_applier(entry) && owns_sidecar(entry))
}

/// The workload's `managedFields` after [`MANAGER`] has given up its fields, or `None` if it owns
/// none.
pub fn handed_over(workload: &Value) -> Option<Vec<Value>> {
    let (own, mut others): (Vec<_>, Vec<_>) = entries(workload)
        .iter()
        .cloned()
        .partition(|entry| entry["manager"] == MANAGER);
    if own.is_empty() {
        return None;
    }
    if let Some(applier) = others.iter_mut().find(|entry| is_applier(entry)) {
        for entry in &own {
            add_fields(&mut applier["fieldsV1"], &entry["fieldsV1"]);
        }
    }
    Some(others)
}

fn entries(workload: &Value) -> &[Value] {
    list(&workload["metadata"]["managedFields"])
}

fn pod_spec_fields(entry: &Value) -> &Value {
    &entry["fieldsV1"]["f:spec"]["f:template"]["f:spec"]
}

/// Whether the entry is that of a server-side apply which sets a container's image.
fn is_applier(entry: &Value) -> bool {
    let Some(containers) = pod_spec_fields(entry)["f:containers"].as_object() else {
        return false;
    };
    let sets_image = |fields: &Value| fields.get("f:image").is_some();
    entry["operation"] == "Apply" && containers.values().any(sets_image)
}

/// Adds the fields of `other` to `set`. Both are in the format `FieldsV1`.
fn add_fields(set: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (set.as_object_mut(), other.as_object()) else {
        return;
    };
    // `{}` is an owned field without children. With children, it is owned only if it has a `"."`.
    if set.is_empty() != other.is_empty() {
        set.insert(".".into(), json!({}));
    }
    for (key, children) in other {
        if let Some(own_children) = set.get_mut(key) {
            add_fields(own_children, children);
        } else {
            set.insert(key.clone(), children.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_stays_one_when_it_gains_children() {
        let mut set = json!({"f:a": {}, "f:b": {"f:c": {}}, "f:d": {}});
        add_fields(
            &mut set,
            &json!({"f:a": {"f:x": {}}, "f:b": {}, "f:d": {}, "f:e": {}}),
        );
        let both =
            json!({"f:a": {".": {}, "f:x": {}}, "f:b": {".": {}, "f:c": {}}, "f:d": {}, "f:e": {}});
        assert_eq!(set, both);
    }
}
