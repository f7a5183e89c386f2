//! Who owns the fields that a trial writes.
//!
//! Left with their writer, they would outlast the workload's next server-side apply, or make that
//! conflict. So they go to the manager that applies the pod template, which then removes or replaces
//! them like its own. If nobody applies it, they go to nobody.

use serde_json::{Value, json};

use crate::inject::pod::{SIDECAR, list};

pub const MANAGER: &str = "kube-hush";

fn entries(object: &Value) -> &[Value] {
    list(&object["metadata"]["managedFields"])
}

fn pod_fields(entry: &Value) -> &Value {
    &entry["fieldsV1"]["f:spec"]["f:template"]["f:spec"]
}

fn is_applier(entry: &Value) -> bool {
    let mut containers = pod_fields(entry)["f:containers"]
        .as_object()
        .into_iter()
        .flatten();
    entry["operation"] == "Apply" && containers.any(|(_, fields)| fields.get("f:image").is_some())
}

/// The name of the manager that applies the pod template.
pub fn applier(object: &Value) -> Option<&str> {
    entries(object).iter().find(|it| is_applier(it))?["manager"].as_str()
}

/// Whether the sidecar is someone else's than the applier's. Changing it would leave half with each.
pub fn has_foreign_sidecar(object: &Value) -> bool {
    let key = format!("k:{}", json!({"name": SIDECAR}));
    let is_foreign = |entry: &Value| {
        !is_applier(entry) && pod_fields(entry)["f:initContainers"].get(&key).is_some()
    };
    applier(object).is_some() && entries(object).iter().any(is_foreign)
}

/// The object's `managedFields` without [`MANAGER`]. `None` if they are so already.
pub fn handed_over(object: &Value) -> Option<Vec<Value>> {
    let (own, mut others): (Vec<_>, Vec<_>) = entries(object)
        .iter()
        .cloned()
        .partition(|it| it["manager"] == MANAGER);
    if let Some(applier) = others.iter_mut().find(|it| is_applier(it)) {
        own.iter()
            .for_each(|it| unite(&mut applier["fieldsV1"], &it["fieldsV1"]));
    }
    (!own.is_empty()).then_some(others)
}

/// In a set of fields, `{}` is a member without children, and `"."` makes one with children a member.
fn unite(set: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (set.as_object_mut(), other.as_object()) else {
        return;
    };
    if set.is_empty() != other.is_empty() {
        set.insert(".".into(), json!({}));
    }
    for (key, fields) in other {
        match set.get_mut(key) {
            Some(own) => unite(own, fields),
            None => drop(set.insert(key.clone(), fields.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_stays_one_when_it_gains_children() {
        let mut set = json!({"f:a": {}, "f:b": {"f:c": {}}, "f:d": {}});
        unite(
            &mut set,
            &json!({"f:a": {"f:x": {}}, "f:b": {}, "f:d": {}, "f:e": {}}),
        );
        let both =
            json!({"f:a": {".": {}, "f:x": {}}, "f:b": {".": {}, "f:c": {}}, "f:d": {}, "f:e": {}});
        assert_eq!(set, both);
    }
}
