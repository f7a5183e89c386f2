//! The label by which a pod, or its namespace, asks for the sidecar.

use serde_json::Value;

use super::{Refusal, settings::is_meant_for_us};

pub const LABEL: &str = "kube-hush/inject";

/// What an object's label says, or else its annotation of that name. `None` if it has neither.
pub fn wants_sidecar(object: &Value) -> Result<Option<bool>, Refusal> {
    let mut values = ["labels", "annotations"]
        .map(|map| &object["metadata"][map][LABEL])
        .into_iter();
    match values.find(|value| !value.is_null()) {
        None => Ok(None),
        Some(Value::String(value)) => match &**value {
            "enabled" | "true" => Ok(Some(true)),
            "disabled" | "false" => Ok(Some(false)),
            _ => Err(Refusal::bad_value(
                "inject",
                value,
                "expected enabled or disabled",
            )),
        },
        Some(_) => Err(Refusal::Unquoted(LABEL.into())),
    }
}

/// A label that looks like ours, and does nothing.
pub fn stray_label(object: &Value) -> Option<&str> {
    let mut keys = object["metadata"]["labels"].as_object()?.keys();
    Some(keys.find(|key| *key != LABEL && key.contains('/') && is_meant_for_us(key))?)
}
