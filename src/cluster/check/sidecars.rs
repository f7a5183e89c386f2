//! Whether a workload's running pods have a sidecar that works, is used and is current.

use futures_util::future::join_all;
use serde_json::Value;
use tower::BoxError;

use super::{findings::Notes, rights::goes_by_age, subjects::Subject};
use crate::{
    client::{Api, Refused},
    cluster::{
        pods::{Pod, text},
        reports::report_of,
    },
    report::Report,
};

/// An operator asks the apiserver something within moments of its start.
const SECONDS_TO_FIRST_REQUEST: f64 = 15.0;
/// The pods of one workload are much alike.
const MOST_ASKED: usize = 16;

/// `expected` is the sidecar that a new pod would get.
pub async fn check(api: &Api, subject: &Subject, expected: Option<&Value>, notes: &mut Notes<'_>) {
    let (namespace, workload) = (&subject.namespace, &subject.workload);
    let replace = match &*workload.kind {
        "deployment" | "statefulset" | "daemonset" => {
            format!("kubectl rollout restart {workload} -n {namespace}")
        }
        _ => "replace the pod".into(),
    };
    let mut running = Vec::new();
    for pod in subject.pods.iter().filter(|pod| !pod.is_ending()) {
        let name = pod.name();
        match (
            pod.sidecar().map(|it| text(&it["image"])),
            expected.map(|it| text(&it["image"])),
        ) {
            (None, None) => continue,
            (None, Some(_)) => {
                notes.problem(
                    format!("pod {name} has no sidecar, and a new one would"),
                    &replace,
                );
                continue;
            }
            (Some(own), Some(wanted)) if own != wanted => {
                notes.problem(format!("pod {name} has an outdated sidecar: {own}, and a new one would get {wanted}"), &replace);
            }
            _ => {}
        }
        match pod.failure() {
            Some(failure) => notes.problem(
                format!("pod {name} is held back: {failure}"),
                format!("mend that, or take the sidecar out with `kube-hush try --undo {workload} -n {namespace}`"),
            ),
            None if pod.has_started() => running.push(pod),
            None => notes.note(format!("pod {name} is not running"), "check again when it is"),
        }
    }
    running.truncate(MOST_ASKED);
    let reports = join_all(running.iter().map(|pod| report_of(api, pod))).await;
    for (pod, report) in running.into_iter().zip(reports) {
        judge(pod, report, notes);
    }
}

fn judge(pod: &Pod, report: Result<Report, BoxError>, notes: &mut Notes<'_>) {
    let name = pod.name();
    let report = match report {
        Ok(report) => report,
        Err(error) if Refused::code_of(&error) == Some(http::StatusCode::FORBIDDEN) => {
            return notes.note(
                format!("pod {name} could not be asked: {error}"),
                "check again with that right",
            );
        }
        Err(error) => {
            return notes.refusal(&format!("pod {name} gives no report: "), &error.to_string());
        }
    };
    if report.is_older_than_this_program() {
        let remedy = "give its injector the new image, and replace the pods";
        notes.problem(
            format!(
                "pod {name} has an outdated sidecar, from an earlier release than this command"
            ),
            remedy,
        );
    }
    match report.seconds_unused() {
        Some(SECONDS_TO_FIRST_REQUEST..) => notes.problem(
            format!("pod {name} bypasses its sidecar, which has had no request"),
            "have the operator use KUBECONFIG or the in-cluster settings, and not an address or a kubeconfig of its own",
        ),
        Some(_) => notes.note(format!("the sidecar of pod {name} has had no request yet"), "check again in a moment"),
        None => {}
    }
    if report.lacks_rights() && !goes_by_age(pod.sidecar()) {
        let what = format!("the sidecar of pod {name} has been refused a watch");
        notes.problem(
            what,
            format!("kube-hush report pod/{name} -n {} --rbac", pod.namespace()),
        );
    }
}
