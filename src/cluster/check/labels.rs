//! What an object's `kube-hush/inject` label says, and the mistakes that people make with it.

use serde_json::Value;

use super::findings::SubjectFindings;
use crate::inject::pod::{Refusal, misspelled_label, wants_sidecar};

/// Whether the object's label, or else its annotation of that name, asks for the sidecar.
pub fn opts_in(object: &Value) -> bool {
    matches!(wants_sidecar(object), Ok(Some(true)))
}

/// Whether the object's label, or else its annotation of that name, declines the sidecar.
pub fn opts_out(object: &Value) -> bool {
    matches!(wants_sidecar(object), Ok(Some(false)))
}

/// Whether the object asks for the sidecar, or seems to with a wrong value or a misspelled label.
pub fn seems_to_opt_in(object: &Value) -> bool {
    opts_in(object) || wants_sidecar(object).is_err() || misspelled_label(object).is_some()
}

/// Reports a label with a wrong value, and a label that is misspelled.
pub fn check(object: &Value, findings: &mut SubjectFindings<'_>) {
    if let Err(wrong_value) = wants_sidecar(object) {
        findings.refusal("", wrong_value);
    }
    if let Some(misspelled) = misspelled_label(object) {
        findings.refusal("", Refusal::NotTheLabel(misspelled.into()));
    }
}
