//! Whether the webhook is installed, and answers.

use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration, discovery::v1::EndpointSlice,
};
use kube::Client;
use serde_json::{Value, json};

use super::{admission::dry_run, findings::SubjectFindings, stored_workload::DRY_RUN_POD_NAME};
use crate::{
    client::{ApiError, DryRun, JsonApi},
    cluster::pods::{sidecar_of, str_or_empty},
    inject::{
        pod::{LABEL, list},
        webhook::NOT_INJECTED,
    },
};

/// The names of kube-hush's webhooks end in this, whatever their configuration is called.
const NAME_SUFFIX: &str = ".kube-hush.internal";

/// What the dry runs of the checked workloads have shown about the webhook.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WebhookUse {
    /// A pod that asks for the sidecar was admitted without the webhook's answer.
    MissedAPod,
    NoPodMissed,
}

/// Whether the webhook saw the dry run: it either added the sidecar, or said why it did not.
pub fn has_answered(admitted: &DryRun) -> bool {
    let mut warnings = admitted.warnings.iter();
    sidecar_of(&admitted.object).is_some()
        || warnings.any(|warning| warning.starts_with(NOT_INJECTED))
}

/// Tries the webhook with a dry run in `namespace`, and looks for the cause if it does not answer.
/// Returns whether it answers.
pub async fn check(
    client: &Client,
    namespace: &str,
    webhook_use: WebhookUse,
    findings: &mut SubjectFindings<'_>,
) -> bool {
    let has_missed_a_pod = webhook_use == WebhookUse::MissedAPod;
    let client_config = match find_client_config(client).await {
        Ok(Some(client_config)) => client_config,
        // The webhook is optional, so its absence matters only to a pod that asks for it.
        Ok(None) | Err(_) if !has_missed_a_pod => return false,
        Ok(None) => {
            findings.problem(
                "it is not installed",
                "install it with its Helm chart or `kubectl apply -k manifests`",
            );
            return false;
        }
        Err(error) => {
            findings.problem(
                format!("it does not answer, and cannot be looked at: {error}"),
                "have its owner check it",
            );
            return false;
        }
    };

    let probe = dry_run(client, namespace, &probe_pod()).await;
    if probe.as_ref().is_ok_and(has_answered) {
        if has_missed_a_pod {
            findings.problem(
                "it answers, but is not asked about every pod that wants the sidecar",
                "apply its present manifests, and look at its namespaceSelector and objectSelector",
            );
        }
        return true;
    }

    let service = &client_config["service"];
    let logs = format!(
        "kubectl logs -n {} -l app.kubernetes.io/name=kube-hush-webhook",
        service["namespace"].as_str().unwrap_or("kube-hush")
    );
    if has_no_ready_endpoint(client, service).await {
        findings.problem(
            "it is unhealthy: no replica is ready",
            format!("look at its pods, and at `{logs}`"),
        );
    } else if str_or_empty(&client_config["caBundle"]).is_empty() {
        findings.problem(
            "it is unhealthy: its caBundle is empty",
            format!("see `{logs}`, or cert-manager's Certificate"),
        );
    } else if probe.is_ok() || has_missed_a_pod {
        findings.problem(
            "it is unhealthy: a labelled pod is admitted without an answer from it",
            format!("let the apiserver reach its port, and see `{logs}`"),
        );
    } else {
        findings.note(
            "it could not be tried",
            format!("check again with the right to create pods in {namespace}"),
        );
    }
    false
}

/// The `clientConfig` of the first of kube-hush's webhooks, or `None` if none is registered.
async fn find_client_config(client: &Client) -> Result<Option<Value>, ApiError> {
    let configurations = JsonApi::of::<MutatingWebhookConfiguration>(client, None);
    for configuration in configurations.list().await? {
        for webhook in list(&configuration["webhooks"]) {
            if str_or_empty(&webhook["name"]).ends_with(NAME_SUFFIX) {
                return Ok(Some(webhook["clientConfig"].clone()));
            }
        }
    }
    Ok(None)
}

/// Whether the Service that `service` refers to is known to have no ready endpoint.
async fn has_no_ready_endpoint(client: &Client, service: &Value) -> bool {
    let (Some(namespace), Some(name)) = (service["namespace"].as_str(), service["name"].as_str())
    else {
        // The webhook is registered by a URL.
        return false;
    };
    let Ok(slices) = JsonApi::of::<EndpointSlice>(client, Some(namespace))
        .list()
        .await
    else {
        return false;
    };
    // Kubernetes takes an endpoint without the condition to be ready.
    let has_ready_endpoint = slices
        .iter()
        .filter(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == name)
        .flat_map(|slice| list(&slice["endpoints"]))
        .any(|endpoint| endpoint["conditions"]["ready"] != false);
    !has_ready_endpoint
}

/// A pod that asks for the sidecar, and passes the strictest Pod Security Standard.
fn probe_pod() -> Value {
    let context = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    json!({
        "metadata": {"name": DRY_RUN_POD_NAME, "labels": {LABEL: "enabled"}},
        "spec": {"containers": [{"name": "none", "image": "none", "securityContext": context}]},
    })
}
