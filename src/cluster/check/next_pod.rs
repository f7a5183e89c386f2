//! Whether a workload's next pod would be admitted, and which sidecar it would have.

use kube::Client;
use serde_json::Value;

use super::{
    admission, findings::SubjectFindings, injection, labels, namespaces::LabelledNamespaces,
    stored_workload::StoredWorkload, webhook,
};
use crate::{
    cluster::pods::sidecar_of,
    inject::pod::{self, Injector},
};

/// The pod that the workload's controller would create now.
pub struct NextPod {
    pub source: SidecarSource,
    /// The pod's sidecar container.
    pub sidecar: Option<Value>,
    /// The container that injection would add, if the workload neither has nor asks for one.
    proposed_sidecar: Option<Value>,
}

/// Where a workload's pods get the sidecar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SidecarSource {
    /// The pod template has the sidecar, or would have it after injection.
    Template,
    /// The pods ask the webhook.
    Webhook,
    /// The pods ask the webhook, and a dry run was admitted without its answer.
    SilentWebhook,
}

impl NextPod {
    /// The sidecar that the pod has, or would have after injection.
    pub fn sidecar_or_proposed(&self) -> Option<&Value> {
        self.proposed_sidecar.as_ref().or(self.sidecar.as_ref())
    }
}

/// Tries the workload's next pod by a dry run, and reports what stands in its way.
pub async fn check(
    client: &Client,
    workload: &StoredWorkload,
    namespaces: &LabelledNamespaces,
    injector: &Injector,
    findings: &mut SubjectFindings<'_>,
) -> NextPod {
    let mut template = workload.template().clone();
    labels::check(&template, findings);
    let asks_webhook = match pod::wants_sidecar(&template) {
        Ok(Some(choice)) => choice,
        Ok(None) => namespaces.opts_in(&workload.namespace),
        Err(_) => false,
    };
    if asks_webhook && workload.object.is_none() {
        // A pod stands in for its template, and may have had its sidecar from the webhook.
        template = pod::uninject(&template).unwrap_or(template);
    }

    if let Some(sidecar) = sidecar_of(&template) {
        injection::check_annotations(&template, sidecar, findings);
        injection::check_requests(&template, sidecar, findings);
        injection::check_memory_limit(sidecar, findings);
        check_injected(client, workload, &template, findings).await
    } else if asks_webhook {
        check_asking_webhook(client, workload, &template, findings).await
    } else {
        check_before_injection(client, workload, injector, findings).await
    }
}

/// For a template that has the sidecar.
async fn check_injected(
    client: &Client,
    workload: &StoredWorkload,
    template: &Value,
    findings: &mut SubjectFindings<'_>,
) -> NextPod {
    // Admission may change the sidecar, so the template counts only if the dry run fails.
    let sidecar = match admission::admit(client, workload, template, findings).await {
        Some(admitted) => sidecar_of(&admitted.object).cloned(),
        None => sidecar_of(template).cloned(),
    };
    NextPod {
        source: SidecarSource::Template,
        sidecar,
        proposed_sidecar: None,
    }
}

/// For a template that asks the webhook for the sidecar.
async fn check_asking_webhook(
    client: &Client,
    workload: &StoredWorkload,
    template: &Value,
    findings: &mut SubjectFindings<'_>,
) -> NextPod {
    let mut next_pod = NextPod {
        source: SidecarSource::Webhook,
        sidecar: None,
        proposed_sidecar: None,
    };
    let Some(admitted) = admission::admit(client, workload, template, findings).await else {
        return next_pod;
    };
    next_pod.sidecar = sidecar_of(&admitted.object).cloned();
    if !webhook::has_answered(&admitted) {
        findings.problem(
            "its pods ask for the sidecar, and get none",
            "mend the webhook, and then replace the pods",
        );
        next_pod.source = SidecarSource::SilentWebhook;
    }
    next_pod
}

/// For a template that neither has the sidecar nor asks for it. It is tried with one.
async fn check_before_injection(
    client: &Client,
    workload: &StoredWorkload,
    injector: &Injector,
    findings: &mut SubjectFindings<'_>,
) -> NextPod {
    if let Some(object) = &workload.object {
        labels::check(object, findings);
        if labels::opts_in(object) {
            findings.problem(
                "kube-hush/inject is on the workload, where it does nothing",
                "move it to the pod template's labels",
            );
        }
    }
    let mut proposed_sidecar = None;
    if let Some(injected) = admission::inject(client, workload, injector, findings).await {
        admission::admit(client, workload, &injected, findings).await;
        proposed_sidecar = sidecar_of(&injected).cloned();
    }
    NextPod {
        source: SidecarSource::Template,
        sidecar: None,
        proposed_sidecar,
    }
}
