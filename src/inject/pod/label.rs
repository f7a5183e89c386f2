//! The label by which a pod, or its namespace, asks for the sidecar.

use serde_json::Value;

use super::{annotations::resembles_our_prefix, fields::keys, names::LABEL, refusal::Refusal};

/// Whether an object's label `kube-hush/inject`, or else its annotation, asks for the sidecar.
///
/// `None` if the object has neither.
pub fn wants_sidecar(object: &Value) -> Result<Option<bool>, Refusal> {
    let metadata = &object["metadata"];
    let value = match &metadata["labels"][LABEL] {
        Value::Null => &metadata["annotations"][LABEL],
        label => label,
    };
    if value.is_null() {
        return Ok(None);
    }
    match value.as_str() {
        Some("enabled" | "true") => Ok(Some(true)),
        Some("disabled" | "false") => Ok(Some(false)),
        Some(other) => {
            let expected = "expected enabled or disabled";
            Err(Refusal::bad_value("inject", other, expected))
        }
        None => Err(Refusal::Unquoted(LABEL.into())),
    }
}

/// The key of a label that looks meant for kube-hush but does nothing, such as `kubehush/inject`.
pub fn misspelled_label(object: &Value) -> Option<&str> {
    keys(&object["metadata"]["labels"])
        .find(|key| *key != LABEL && key.contains('/') && resembles_our_prefix(key))
}
