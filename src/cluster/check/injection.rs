//! What is worth knowing about a sidecar that the pods have, or would have.

use serde_json::Value;

use super::{findings::SubjectFindings, stored_workload::StoredWorkload};
use crate::{
    api::quantity::Quantity,
    cluster::pods::str_or_empty,
    inject::pod::{Injector, is_our_volume, list},
};

/// Reports each annotation for a flag that `sidecar`, the container in `template`, does not get.
/// The Kustomize component and a sidecar that was added by hand read next to none.
pub fn check_annotations(
    template: &Value,
    sidecar: &Value,
    injector: &Injector,
    findings: &mut SubjectFindings<'_>,
) {
    for (flag, value) in injector.annotated_flags(template) {
        let argument = format!("--{flag}={}", value.replace('$', "$$"));
        let field = format!("metadata.annotations['kube-hush/{flag}']");
        let is_passed = list(&sidecar["args"]).iter().any(|own| *own == argument)
            || (list(&sidecar["env"]).iter())
                .any(|own| str_or_empty(&own["valueFrom"]["fieldRef"]["fieldPath"]) == field);
        if !is_passed {
            findings.problem(
                format!("its sidecar does not follow the annotation kube-hush/{flag}"),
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
        if is_copied
            && let Some(request) = Quantity::of(&sidecar["resources"]["requests"][resource])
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
