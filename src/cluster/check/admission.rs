//! What the apiserver would make of a workload's next pod, by dry runs.

use http::Method;
use serde_json::{Value, json};
use tower::BoxError;

use super::{findings::Notes, subjects::Subject};
use crate::{
    client::{Answer, Api, Refused},
    inject::{
        manifest::{account_of, withholds_token},
        pod::{
            Injector, LABEL, TokenMounts, {self},
        },
        survey::survey,
        webhook::NOT_INJECTED,
    },
};

pub async fn dry_run(api: &Api, namespace: &str, pod: &Value) -> Result<Answer, BoxError> {
    let target = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    api.write(Method::POST, &target, pod).await
}

/// The subject's template with the sidecar, unless it cannot have one.
pub async fn inject(
    api: &Api,
    subject: &Subject,
    injector: &Injector,
    notes: &mut Notes<'_>,
) -> Option<Value> {
    let (namespace, template) = (&subject.namespace, subject.template());
    let path = format!(
        "/api/v1/namespaces/{namespace}/serviceaccounts/{}",
        account_of(template)
    );
    let account = api.get(&path).await;
    let account_automounts = !account
        .as_ref()
        .is_ok_and(|it| withholds_token(it, template));
    let (around, failure) =
        survey(api, namespace, TokenMounts::Pending { account_automounts }).await;
    for error in [account.err(), failure].into_iter().flatten() {
        notes.note(
            format!("not all could be checked: {error}"),
            "mend that, and check again",
        );
    }
    let injected =
        pod::check_owner(&subject.owner).and_then(|()| injector.inject(template, &around));
    let refuse =
        |cause: &pod::Refusal| notes.refusal("it cannot have the sidecar: ", &cause.to_string());
    injected.inspect_err(refuse).ok()
}

/// The pod that `template` would become, if the dry run has got that far.
pub async fn admit(
    api: &Api,
    subject: &Subject,
    template: &Value,
    notes: &mut Notes<'_>,
) -> Option<Answer> {
    let pod = subject.pod_of(template);
    let error = match dry_run(api, &subject.namespace, &pod).await {
        Ok(answer) => {
            for warning in &answer.warnings {
                match warning.strip_prefix(NOT_INJECTED) {
                    Some(cause) => {
                        notes.refusal("the webhook leaves its pods as they are: ", cause)
                    }
                    None => notes.note(
                        format!("its pods get a warning: {warning}"),
                        "none, unless that becomes a rule",
                    ),
                }
            }
            return Some(answer);
        }
        Err(error) => error,
    };
    let mut bare = pod::uninject(&pod).unwrap_or(pod);
    json_patch::merge(
        &mut bare,
        &json!({"metadata": {"labels": {LABEL: "disabled"}}}),
    );
    let without = dry_run(api, &subject.namespace, &bare).await.err();
    let (message, without) = (error.to_string(), without.map(|it| it.to_string()));
    // Its running pods count against the quota too, and `inject` has allowed for that.
    let is_full = |message: &str| message.contains("exceeded quota");
    match without {
        _ if Refused::code_of(&error).is_none() || message.contains("cannot create resource") => {
            notes.note(format!("its pods could not be tried: {message}"), "check again with the right to create pods");
        }
        Some(without) if is_full(&without) && is_full(&message) => {
            notes.note(format!("there is no room for one more of its pods: {without}"), "raise the quota if a rollout stalls");
        }
        Some(without) if !is_full(&without) => notes.problem(
            format!("its next pod would be rejected even without the sidecar: {without}"),
            "mend that first, since adding the sidecar replaces the pods",
        ),
        _ => notes.problem(
            format!("its pods would be rejected with the sidecar: {message}"),
            "allow that in the policy or the limit, or adjust the sidecar with the kube-hush/ annotations",
        ),
    }
    None
}
