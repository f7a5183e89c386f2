//! What would go wrong with the sidecar, and what has. It only reads, and makes dry runs and reviews.

pub(super) mod admission;
mod findings;
mod rights;
mod sidecars;
mod subjects;
mod webhook;

pub use findings::{Findings, Notes};
use serde_json::Value;
use subjects::Namespaces;
pub(super) use subjects::Subject;
use tower::BoxError;

use super::{Selection, pods::sidecar_of};
use crate::{
    client::Api,
    inject::{
        pod::{
            Injector, LABEL, OLDEST_MINOR_VERSION, Refusal, {self},
        },
        survey::minor_version,
    },
};

pub async fn check(
    api: &Api,
    selection: &Selection,
    injector: &Injector,
) -> Result<Findings, BoxError> {
    let mut findings = Findings::default();
    if let Some(minor @ ..OLDEST_MINOR_VERSION) = minor_version(api).await? {
        findings
            .on("cluster")
            .refusal("", &Refusal::OldCluster(minor).to_string());
    }
    let namespaces = subjects::namespaces(api, selection)
        .await
        .unwrap_or_else(|error| {
            let what = format!("namespaces' labels could not be read: {error}");
            findings
                .on("cluster")
                .note(what, "check again with that right");
            Namespaces::new()
        });
    for (name, namespace) in &namespaces {
        let mut notes = findings.on(format!("namespace/{name}"));
        check_labels(namespace, &mut notes);
        if namespace["metadata"]["labels"][LABEL].is_null()
            && matches!(pod::wants_sidecar(namespace), Ok(Some(true)))
        {
            notes.problem(
                "kube-hush/inject is an annotation, which selects no namespace",
                "make it a label",
            );
        }
    }
    let subjects = subjects::find(api, selection, &namespaces).await?;
    let (mut needs_webhook, mut is_missed) = (selection.workload.is_none(), false);
    for subject in &subjects {
        let is_namespace_in = namespaces
            .get(&subject.namespace)
            .is_some_and(subjects::says_yes);
        let route = examine(
            api,
            subject,
            is_namespace_in,
            injector,
            &mut findings.on(subject.title()),
        )
        .await;
        needs_webhook |= route != Route::Template;
        is_missed |= route == Route::SilentWebhook;
    }
    if needs_webhook {
        let namespace = subjects
            .first()
            .map(|it| &it.namespace)
            .or(selection.namespace.as_ref());
        let namespace = namespace.unwrap_or(&api.namespace);
        webhook::check(api, namespace, is_missed, &mut findings.on("webhook")).await;
    }
    findings.workloads = subjects.len();
    Ok(findings)
}

/// How a workload's pods get the sidecar, or would.
#[derive(PartialEq)]
enum Route {
    Template,
    Webhook,
    SilentWebhook,
}

async fn examine(
    api: &Api,
    subject: &Subject,
    is_namespace_in: bool,
    injector: &Injector,
    notes: &mut Notes<'_>,
) -> Route {
    let is_asking = |pod| pod::wants_sidecar(pod).is_ok_and(|wish| wish.unwrap_or(is_namespace_in));
    let (mut template, mut route) = (subject.template().clone(), Route::Template);
    check_labels(&template, notes);
    if is_asking(subject.template()) && subject.owner.is_null() {
        // A pod stands in for its template, and may have had its sidecar from the webhook.
        template = pod::uninject(&template).unwrap_or(template);
    }
    let mut planned = None;
    let admitted = match (
        sidecar_of(&template).is_some(),
        is_asking(subject.template()),
    ) {
        (true, _) => admission::admit(api, subject, &template, notes).await,
        (false, true) => {
            let admitted = admission::admit(api, subject, &template, notes).await;
            route = Route::Webhook;
            if admitted
                .as_ref()
                .is_some_and(|it| !webhook::has_answered(it))
            {
                let what = "its pods ask for the sidecar, and get none";
                notes.problem(what, "mend the webhook, and then replace the pods");
                route = Route::SilentWebhook;
            }
            admitted
        }
        (false, false) => {
            check_labels(&subject.owner, notes);
            if matches!(pod::wants_sidecar(&subject.owner), Ok(Some(true))) {
                notes.problem(
                    "kube-hush/inject is on the workload, where it does nothing",
                    "move it to the pod template's labels",
                );
            }
            planned = admission::inject(api, subject, injector, notes).await;
            if let Some(injected) = &planned {
                admission::admit(api, subject, injected, notes).await;
            }
            None
        }
    };
    let next_pod = admitted.as_ref().map_or(&template, |it| &it.object);
    rights::check(
        api,
        subject,
        sidecar_of(planned.as_ref().unwrap_or(next_pod)),
        notes,
    )
    .await;
    sidecars::check(api, subject, sidecar_of(next_pod), notes).await;
    route
}

fn check_labels(object: &Value, notes: &mut Notes<'_>) {
    let stray = pod::stray_label(object).map(|key| Refusal::NotTheLabel(key.into()));
    for slip in [pod::wants_sidecar(object).err(), stray]
        .into_iter()
        .flatten()
    {
        notes.refusal("", &slip.to_string());
    }
}
