//! Whether the webhook is installed, and answers.

use serde_json::{Value, json};

use super::{admission::dry_run, findings::Notes};
use crate::{
    client::{Answer, Api},
    cluster::pods::{sidecar_of, text},
    inject::{
        pod::{LABEL, list},
        webhook::NOT_INJECTED,
    },
};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const NAME_SUFFIX: &str = ".kube-hush.internal";

pub fn has_answered(answer: &Answer) -> bool {
    sidecar_of(&answer.object).is_some()
        || answer
            .warnings
            .iter()
            .any(|it| it.starts_with(NOT_INJECTED))
}

/// `is_missed` says that it has passed over a pod which asked for the sidecar.
pub async fn check(api: &Api, namespace: &str, is_missed: bool, notes: &mut Notes<'_>) {
    let configurations = api.list(CONFIGURATIONS).await;
    let mut webhooks = configurations
        .iter()
        .flatten()
        .flat_map(|it| list(&it["webhooks"]));
    let Some(webhook) = webhooks.find(|it| text(&it["name"]).ends_with(NAME_SUFFIX)) else {
        match &configurations {
            _ if !is_missed => {}
            Ok(_) => notes.problem(
                "it is not installed",
                "install it with its Helm chart or `kubectl apply -k manifests`",
            ),
            Err(error) => notes.problem(
                format!("it does not answer, and cannot be looked at: {error}"),
                "have its owner check it",
            ),
        }
        return;
    };
    let probe = dry_run(api, namespace, &harmless_pod()).await;
    if probe.as_ref().is_ok_and(has_answered) {
        if is_missed {
            let remedy =
                "apply its present manifests, and look at its namespaceSelector and objectSelector";
            notes.problem(
                "it answers, but is not asked about every pod that wants the sidecar",
                remedy,
            );
        }
        return;
    }
    let (config, service) = (
        &webhook["clientConfig"],
        &webhook["clientConfig"]["service"],
    );
    let logs = format!(
        "kubectl logs -n {} -l app.kubernetes.io/name=kube-hush-webhook",
        service["namespace"].as_str().unwrap_or("kube-hush")
    );
    match () {
        () if has_no_replica(api, service).await => notes.problem(
            "it is unhealthy: no replica is ready",
            format!("look at its pods, and at `{logs}`"),
        ),
        () if text(&config["caBundle"]).is_empty() => notes.problem(
            "it is unhealthy: its caBundle is empty",
            format!("see `{logs}`, or cert-manager's Certificate"),
        ),
        () if probe.is_ok() || is_missed => notes.problem(
            "it is unhealthy: a labelled pod is admitted without an answer from it",
            format!("let the apiserver reach its port, and see `{logs}`"),
        ),
        () => notes.note(
            "it could not be tried",
            format!("check again with the right to create pods in {namespace}"),
        ),
    }
}

/// False in any doubt.
async fn has_no_replica(api: &Api, service: &Value) -> bool {
    let (Some(namespace), Some(name)) = (service["namespace"].as_str(), service["name"].as_str())
    else {
        return false;
    };
    let slices = api
        .list(&format!(
            "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        ))
        .await;
    let is_serving = |slice: &Value| {
        slice["metadata"]["labels"]["kubernetes.io/service-name"] == name
            && list(&slice["endpoints"])
                .iter()
                .any(|it| it["conditions"]["ready"] != false)
    };
    slices.is_ok_and(|slices| !slices.iter().any(is_serving))
}

/// It passes the strictest Pod Security Standard.
fn harmless_pod() -> Value {
    let context = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    json!({
        "metadata": {"name": "kube-hush-check", "labels": {LABEL: "enabled"}},
        "spec": {"containers": [{"name": "none", "image": "none", "securityContext": context}]},
    })
}
