//! Whether a workload's running pods have a sidecar that works, is used and is current.

use futures_util::future::join_all;
use http::StatusCode;
use kube::Client;
use serde_json::Value;

use super::{findings::SubjectFindings, sidecar_flags, stored_workload::StoredWorkload};
use crate::{
    cluster::{
        pod_report::{PodReportError, report_of},
        pods::{Pod, str_or_empty},
    },
    report::Report,
};

/// An operator asks the apiserver something within moments of its start.
const SECONDS_TO_FIRST_REQUEST: f64 = 15.0;
/// How many of a workload's sidecars are asked for a report. Its pods are much alike.
const MAX_PODS_ASKED: usize = 16;

/// Checks the workload's pods. `expected` is the sidecar container that a new pod would get.
pub async fn check(
    client: &Client,
    workload: &StoredWorkload,
    expected: Option<&Value>,
    findings: &mut SubjectFindings<'_>,
) {
    let mut running = Vec::new();
    for pod in workload.pods.iter().filter(|pod| !pod.is_terminating()) {
        if let Some(expected) = expected {
            compare_with_new_pod(workload, pod, expected, findings);
        }
        if pod.sidecar().is_none() {
            continue;
        }
        let name = pod.name();
        if let Some(failure) = pod.sidecar_failure() {
            let StoredWorkload { id, namespace, .. } = workload;
            findings.problem(
                format!("pod {name} is held back: {failure}"),
                format!("mend that, or take the sidecar out with `kube-hush try --undo {id} -n {namespace}`"),
            );
        } else if pod.has_started() {
            running.push(pod);
        } else {
            findings.note(
                format!("pod {name} is not running"),
                "check again when it is",
            );
        }
    }

    running.truncate(MAX_PODS_ASKED);
    let replies = join_all(running.iter().map(|pod| report_of(client, pod))).await;
    for (pod, reply) in running.into_iter().zip(replies) {
        let name = pod.name();
        match reply {
            Ok(report) => check_report(pod, &report, findings),
            Err(PodReportError::Api(error)) if error.code() == Some(StatusCode::FORBIDDEN) => {
                findings.note(
                    format!("pod {name} could not be asked: {error}"),
                    "check again with that right",
                );
            }
            Err(error) => findings.refusal(&format!("pod {name} gives no report: "), error),
        }
    }
}

/// Reports a pod that lacks the sidecar `expected`, or runs another image.
fn compare_with_new_pod(
    workload: &StoredWorkload,
    pod: &Pod,
    expected: &Value,
    findings: &mut SubjectFindings<'_>,
) {
    let name = pod.name();
    let remedy = if workload.id.rolls_out() {
        format!(
            "kubectl rollout restart {} -n {}",
            workload.id, workload.namespace
        )
    } else {
        "replace the pod".to_owned()
    };
    let Some(sidecar) = pod.sidecar() else {
        findings.problem(
            format!("pod {name} has no sidecar, and a new one would"),
            remedy,
        );
        return;
    };
    let image = str_or_empty(&sidecar["image"]);
    let new_image = str_or_empty(&expected["image"]);
    if image != new_image {
        findings.problem(
            format!(
                "pod {name} has an outdated sidecar: {image}, and a new one would get {new_image}"
            ),
            remedy,
        );
    }
}

fn check_report(pod: &Pod, report: &Report, findings: &mut SubjectFindings<'_>) {
    let name = pod.name();
    if report.is_older_than_this_program() {
        findings.problem(
            format!(
                "pod {name} has an outdated sidecar, from an earlier release than this command"
            ),
            "give its injector the new image, and replace the pods",
        );
    }
    if let Some(seconds) = report.seconds_unused() {
        if seconds >= SECONDS_TO_FIRST_REQUEST {
            findings.problem(
                format!("pod {name} bypasses its sidecar, which has had no request"),
                "have the operator use KUBECONFIG or the in-cluster settings, and not an address or a kubeconfig of its own",
            );
        } else {
            findings.note(
                format!("the sidecar of pod {name} has had no request yet"),
                "check again in a moment",
            );
        }
    }
    if let Some(workload) = &report.address_copied_to {
        findings.problem(
            format!("pod {name} has copied its sidecar's loopback address into {workload}"),
            "set kube-hush/wiring to kubeconfig",
        );
    }
    if report.lacks_rights() && !pod.sidecar().is_some_and(sidecar_flags::has_max_stale) {
        findings.problem(
            format!("the sidecar of pod {name} has been refused a watch"),
            format!("kube-hush report pod/{name} -n {} --rbac", pod.namespace()),
        );
    }
}
