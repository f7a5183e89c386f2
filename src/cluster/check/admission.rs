//! What injection and the apiserver's admission would make of a pod template. Nothing is stored.

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::Client;
use serde_json::{Value, json};

use super::{findings::SubjectFindings, stored_workload::StoredWorkload};
use crate::{
    client::{ApiError, DryRun, JsonApi},
    inject::{
        lookup::look_up_surroundings,
        manifest::{disables_automount, service_account_name},
        pod::{self, AdmissionContext, Injector, LABEL, Refusal, TokenMounts},
        webhook::NOT_INJECTED,
    },
};

/// Creates `pod` in a dry run.
pub async fn dry_run(client: &Client, namespace: &str, pod: &Value) -> Result<DryRun, ApiError> {
    let pods = JsonApi::of::<Pod>(client, Some(namespace));
    pods.dry_run_create(pod).await
}

/// Returns the workload's template with the sidecar, or reports why it cannot have one.
pub async fn inject(
    client: &Client,
    workload: &StoredWorkload,
    injector: &Injector,
    findings: &mut SubjectFindings<'_>,
) -> Option<Value> {
    let surroundings = read_surroundings(client, workload, findings).await;
    inject_into(workload, injector, &surroundings, findings)
}

/// The same as [`inject`], in surroundings that have been read already.
pub fn inject_into(
    workload: &StoredWorkload,
    injector: &Injector,
    surroundings: &AdmissionContext,
    findings: &mut SubjectFindings<'_>,
) -> Option<Value> {
    match inject_template(workload, injector, surroundings) {
        Ok(injected) => Some(injected),
        Err(refusal) => {
            findings.refusal("it cannot have the sidecar: ", refusal);
            None
        }
    }
}

/// Returns the workload's template with the sidecar.
pub fn inject_template(
    workload: &StoredWorkload,
    injector: &Injector,
    surroundings: &AdmissionContext,
) -> Result<Value, Refusal> {
    if let Some(object) = &workload.object {
        pod::check_workload_annotations(object)?;
    }
    let injector = injector.for_kind(&workload.id.kind);
    injector.inject(workload.template(), surroundings)
}

/// Reads the service account and the namespace's limits. What cannot be read becomes a note.
pub async fn read_surroundings(
    client: &Client,
    workload: &StoredWorkload,
    findings: &mut SubjectFindings<'_>,
) -> AdmissionContext {
    let mut note_unread = |error: &dyn std::error::Error| {
        findings.note(
            format!("not all could be checked: {error}"),
            "mend that, and check again",
        );
    };
    let template = workload.template();
    let accounts = JsonApi::of::<ServiceAccount>(client, Some(&workload.namespace));
    let account_automounts = match accounts.get(service_account_name(template)).await {
        Ok(account) => !disables_automount(&account, template),
        Err(error) => {
            note_unread(&error);
            // That is the default of Kubernetes.
            true
        }
    };
    let token_mounts = TokenMounts::Pending { account_automounts };
    let lookup = look_up_surroundings(client, &workload.namespace, token_mounts).await;
    if let Some(error) = &lookup.failure {
        note_unread(error);
    }
    lookup.surroundings
}

/// Creates a pod from `template` in a dry run, and reports its warnings or why it failed.
///
/// Returns the apiserver's reply if the pod was admitted.
pub async fn admit(
    client: &Client,
    workload: &StoredWorkload,
    template: &Value,
    findings: &mut SubjectFindings<'_>,
) -> Option<DryRun> {
    let pod = workload.pod_from(template);
    match dry_run(client, &workload.namespace, &pod).await {
        Ok(admitted) => {
            for warning in &admitted.warnings {
                report_warning(warning, findings);
            }
            Some(admitted)
        }
        Err(error) => {
            explain_failure(client, &workload.namespace, pod, &error, findings).await;
            None
        }
    }
}

fn report_warning(warning: &str, findings: &mut SubjectFindings<'_>) {
    match warning.strip_prefix(NOT_INJECTED) {
        Some(cause) => findings.refusal("the webhook leaves its pods as they are: ", cause),
        None => findings.note(
            format!("its pods get a warning: {warning}"),
            "none, unless that becomes a rule",
        ),
    }
}

/// Reports why the dry run of `pod` failed with `error`. A second dry run, without the sidecar,
/// shows whether the sidecar is to blame.
async fn explain_failure(
    client: &Client,
    namespace: &str,
    pod: Value,
    error: &ApiError,
    findings: &mut SubjectFindings<'_>,
) {
    // RBAC and admission both answer 403, so only the words tell them apart.
    let user_lacks_right = error.to_string().contains("cannot create resource");
    if error.code().is_none() || user_lacks_right {
        findings.note(
            format!("its pods could not be tried: {error}"),
            "check again with the right to create pods",
        );
        return;
    }
    match dry_run(client, namespace, &without_sidecar(pod)).await {
        Err(bare_error) if !exceeds_quota(&bare_error) => findings.problem(
            format!("its next pod would be rejected even without the sidecar: {bare_error}"),
            "mend that first, since adding the sidecar replaces the pods",
        ),
        // The running pods count against the quota too, and `inject` has allowed for that.
        Err(bare_error) if exceeds_quota(error) => findings.note(
            format!("there is no room for one more of its pods: {bare_error}"),
            "raise the quota if a rollout stalls",
        ),
        _ => findings.problem(
            format!("its pods would be rejected with the sidecar: {error}"),
            "allow that in the policy or the limit, or adjust the sidecar with the kube-hush/ annotations",
        ),
    }
}

/// Takes the sidecar out of `pod`, and labels it so that the webhook adds none.
fn without_sidecar(pod: Value) -> Value {
    let mut bare = pod::uninject(&pod).unwrap_or(pod);
    let opt_out = json!({"metadata": {"labels": {LABEL: "disabled"}}});
    json_patch::merge(&mut bare, &opt_out);
    bare
}

fn exceeds_quota(error: &ApiError) -> bool {
    error.to_string().contains("exceeded quota")
}
