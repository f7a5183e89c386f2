//! `kube-hush check`: what would go wrong with the sidecar, and what has.
//!
//! A check changes nothing: it reads, and makes dry runs and reviews. It fails only if the namespace
//! is missing, or it cannot read the workloads and their pods. Any other right that the user lacks
//! becomes a note.
//!
//! Start at [`check`], and follow it into `next_pod.rs`.

pub(super) mod admission;
mod findings;
mod injection;
mod labels;
mod namespaces;
mod next_pod;
mod rights;
mod sidecar_flags;
mod sidecars;
mod stored_workload;
mod webhook;
mod workloads;

pub use findings::Findings;
pub(super) use findings::SubjectFindings;
use http::StatusCode;
use kube::Client;
use namespaces::LabelledNamespaces;
use next_pod::SidecarSource;
pub(super) use stored_workload::StoredWorkload;
use webhook::WebhookUse;
use workloads::FindError;

use super::Selection;
use crate::{
    client::ApiError,
    inject::{
        lookup::minor_version,
        pod::{Injector, OLDEST_MINOR_VERSION, Refusal},
    },
};

/// Why a check could not be made at all.
#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    /// The request for the version failed. It is the first one, so the cluster may be out of reach.
    #[error(transparent)]
    Version(ApiError),
    #[error("there is no namespace {0}; `kubectl get namespaces` lists them")]
    NoNamespace(String),
    #[error(transparent)]
    Find(#[from] FindError),
}

/// Checks the cluster, the selected namespaces and workloads, and the webhook.
///
/// `injector` makes the sidecar for the workloads that neither have one nor ask the webhook for one.
/// `own_client` is `client` without any impersonation, so that it can impersonate the pods' accounts.
pub async fn check(
    client: &Client,
    own_client: &Client,
    selection: &Selection,
    injector: &Injector,
) -> Result<Findings, CheckError> {
    let mut findings = Findings::default();
    check_version(client, &mut findings).await?;
    let namespaces = check_namespaces(client, selection, &mut findings).await?;
    let workloads = workloads::find(client, selection, &namespaces).await?;
    findings.workloads = workloads.len();

    let mut sources = Vec::new();
    for workload in &workloads {
        let mut findings = findings.about(workload.title());
        let next_pod =
            next_pod::check(client, workload, &namespaces, injector, &mut findings).await;
        rights::check(
            own_client,
            workload,
            next_pod.sidecar_or_proposed(),
            &mut findings,
        )
        .await;
        sidecars::check(client, workload, next_pod.sidecar.as_ref(), &mut findings).await;
        if next_pod.sidecar_or_proposed().is_some() {
            injection::check_drain(workload, &mut findings);
        }
        sources.push(next_pod.source);
    }

    let webhook_use = if sources.contains(&SidecarSource::SilentWebhook) {
        WebhookUse::MissedAPod
    } else if sources.contains(&SidecarSource::Webhook) || selection.workload.is_none() {
        WebhookUse::NoPodMissed
    } else {
        // The user asked about one workload, which does not depend on the webhook.
        return Ok(findings);
    };
    let namespace = match (workloads.first(), &selection.namespace) {
        (Some(workload), _) => &workload.namespace,
        (None, Some(namespace)) => namespace,
        (None, None) => client.default_namespace(),
    };
    let webhook_answers = webhook::check(
        client,
        namespace,
        webhook_use,
        &mut findings.about("webhook"),
    )
    .await;
    if workloads.is_empty() {
        report_nothing_found(selection, webhook_answers, &mut findings);
    }
    Ok(findings)
}

/// A check of nothing must not pass for a clean one. A webhook that answers has been checked.
fn report_nothing_found(selection: &Selection, webhook_answers: bool, findings: &mut Findings) {
    let what = format!("no workload {selection} has the sidecar or asks for it");
    let namespace = selection.namespace.as_deref().unwrap_or("NAMESPACE");
    let remedy = format!("name the one to check: kube-hush check deployment/NAME -n {namespace}");
    let mut findings = findings.about("cluster");
    if webhook_answers {
        findings.note(format!("the webhook answers, but {what}"), remedy);
    } else {
        findings.problem(what, remedy);
    }
}

async fn check_version(client: &Client, findings: &mut Findings) -> Result<(), CheckError> {
    if let Some(minor) = minor_version(client).await.map_err(CheckError::Version)?
        && minor < OLDEST_MINOR_VERSION
    {
        let refusal = Refusal::OldCluster(minor);
        findings.about("cluster").refusal("", refusal);
    }
    Ok(())
}

/// Checks the labels of the selected namespaces, and returns those that mention the sidecar.
async fn check_namespaces(
    client: &Client,
    selection: &Selection,
    findings: &mut Findings,
) -> Result<LabelledNamespaces, CheckError> {
    match LabelledNamespaces::read(client, selection).await {
        Ok(namespaces) => {
            namespaces.check(findings);
            Ok(namespaces)
        }
        Err(error) => {
            if let Some(name) = &selection.namespace
                && error.code() == Some(StatusCode::NOT_FOUND)
            {
                return Err(CheckError::NoNamespace(name.clone()));
            }
            findings.about("cluster").note(
                format!("namespaces' labels could not be read: {error}"),
                "check again with that right",
            );
            Ok(LabelledNamespaces::default())
        }
    }
}
