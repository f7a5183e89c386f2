//! Predicts a pod's admission from the ServiceAccounts and LimitRanges among the manifests.

use serde_json::Value;

use super::{
    file::{Manifest, ManifestFile},
    objects::objects_in,
};
use crate::inject::pod::{AdmissionContext, TokenMounts};

/// The ServiceAccounts and LimitRanges in a file, which bear on the pods of every input file.
///
/// A file that cannot be parsed has none. [`rewrite`](super::rewrite()) reports its error.
pub fn admission_objects(input: &[u8]) -> Vec<Value> {
    if let Ok(file) = ManifestFile::decode(input)
        && let Ok(manifests) = file.parse()
    {
        return admission_objects_in(&manifests);
    }
    Vec::new()
}

/// The same as [`admission_objects`], for a file that is already parsed.
pub fn admission_objects_in(manifests: &[Manifest]) -> Vec<Value> {
    let mut found = Vec::new();
    for manifest in manifests {
        for object in objects_in(&manifest.value) {
            if matches!(object.kind, "ServiceAccount" | "LimitRange")
                && let Value::Object(fields) = object.value
            {
                // The apiserver leaves the kind out of a list's items.
                let mut fields = fields.clone();
                fields.insert("kind".into(), object.kind.into());
                found.push(Value::Object(fields));
            }
        }
    }
    found
}

/// What `admission_objects` show of the admission of `pod`, whose workload is in `namespace`.
pub fn context<'a>(
    namespace: Option<&str>,
    pod: &Value,
    admission_objects: impl Iterator<Item = &'a Value>,
) -> AdmissionContext {
    let mut account_automounts = true;
    let mut limit_ranges = Vec::new();
    for neighbour in admission_objects {
        // An object that names no namespace may be applied to any.
        if let Some(own) = namespace
            && let Some(other) = neighbour["metadata"]["namespace"].as_str()
            && own != other
        {
            continue;
        }
        if neighbour["kind"] == "LimitRange" {
            limit_ranges.push(neighbour.clone());
        } else if neighbour["kind"] == "ServiceAccount" && disables_automount(neighbour, pod) {
            account_automounts = false;
        }
    }
    let mut context = AdmissionContext::unknown(TokenMounts::Pending { account_automounts });
    // Manifests without a LimitRange do not show that the namespace has none.
    if !limit_ranges.is_empty() {
        context.limit_ranges = Some(limit_ranges);
    }
    context
}

/// The name of the ServiceAccount that `pod` runs as.
pub fn service_account_name(pod: &Value) -> &str {
    // `serviceAccount` is the deprecated name of the field, which Kubernetes still accepts.
    ["serviceAccountName", "serviceAccount"]
        .into_iter()
        .filter_map(|field| pod["spec"][field].as_str())
        .find(|name| !name.is_empty())
        .unwrap_or("default")
}

/// Whether `account` is the ServiceAccount of `pod`, and turns off the mounting of its token.
pub fn disables_automount(account: &Value, pod: &Value) -> bool {
    account["automountServiceAccountToken"] == false
        && account["metadata"]["name"] == service_account_name(pod)
}
