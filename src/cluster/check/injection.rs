//! What is worth knowing about a sidecar that the pods have, or would have.

use serde_json::Value;

use super::{findings::SubjectFindings, stored_workload::StoredWorkload};
use crate::{
    api::quantity::Quantity,
    inject::pod::{LEAST_MEMORY_LIMIT, is_our_volume, list},
};

/// Reports each annotation in `template` that `sidecar` does not follow, if that is the Kustomize
/// component's. It takes its mode from the downward API, and reads nothing else.
pub fn check_annotations(template: &Value, sidecar: &Value, findings: &mut SubjectFindings<'_>) {
    let is_from_component = list(&sidecar["env"])
        .iter()
        .any(|variable| variable["name"] == "KUBE_HUSH_MODE" && variable["valueFrom"].is_object());
    if !is_from_component {
        return;
    }
    let annotations = template["metadata"]["annotations"].as_object();
    for key in annotations
        .into_iter()
        .flat_map(|annotations| annotations.keys())
    {
        if key
            .strip_prefix("kube-hush/")
            .is_some_and(|name| !["mode", "inject", "injected"].contains(&name))
        {
            findings.problem(
                format!("its sidecar does not follow the annotation {key}"),
                "pass its manifest through `kube-hush inject`",
            );
        }
    }
}

/// Notes a sidecar that requests more than injection ever chooses unasked, as one does that the
/// Kustomize component has given a large operator's resources.
pub fn check_requests(template: &Value, sidecar: &Value, findings: &mut SubjectFindings<'_>) {
    for (resource, most) in [("cpu", 0.1), ("memory", f64::from(128 << 20))] {
        let is_copied = sidecar["resources"] == template["spec"]["containers"][0]["resources"];
        // Kubernetes sets a missing request to the limit.
        let amount = |field: &str| Quantity::of(&sidecar["resources"][field][resource]);
        if is_copied
            && let Some(request) = amount("requests").or_else(|| amount("limits"))
            && request.amount > most
        {
            findings.note(
                format!(
                    "its sidecar requests as much {resource} as the operator, {}",
                    request.text
                ),
                "pass its manifest through `kube-hush inject`",
            );
        }
    }
}

/// Reports a memory limit that is too low, as the Kustomize component copies from a small operator.
pub fn check_memory_limit(sidecar: &Value, findings: &mut SubjectFindings<'_>) {
    if let Some(limit) = Quantity::of(&sidecar["resources"]["limits"]["memory"])
        && limit.amount < LEAST_MEMORY_LIMIT
    {
        findings.problem(
            format!("its sidecar's memory limit, {}, is too low", limit.text),
            "pass its manifest through `kube-hush inject`",
        );
    }
}

/// Notes that the sidecar's volumes make `kubectl drain` refuse pods that it took before.
pub fn check_drain(workload: &StoredWorkload, findings: &mut SubjectFindings<'_>) {
    let volumes = list(&workload.template()["spec"]["volumes"]);
    let is_refused_anyway = volumes
        .iter()
        .any(|volume| volume["emptyDir"].is_object() && !is_our_volume(volume));
    // A drain never evicts a DaemonSet's pods.
    if !is_refused_anyway && workload.id.kind != "daemonset" {
        findings.note(
            "`kubectl drain` refuses a pod with the sidecar, for its emptyDir volumes",
            "add --delete-emptydir-data; they hold nothing that a new pod needs",
        );
    }
}
