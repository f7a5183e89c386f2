//! The resources that a workload's account may write but not watch. The sidecar needs a watch to
//! save a write, unless it has `--max-stale`.
//!
//! A right to watch is advised only where it would save something. A right to create or delete is
//! no sign of that: OpenShift lets every account delete OAuth tokens. If the operator does repeat
//! such requests, its running sidecar says so.

use std::collections::BTreeSet;

use http::HeaderValue;
use k8s_openapi::api::authorization::v1::{ResourceRule, SelfSubjectRulesReview};
use kube::{Client, Resource as _, api::PostParams, discovery, error::DiscoveryError};
use serde_json::{Value, json};

use super::{findings::SubjectFindings, sidecar_flags, stored_workload::StoredWorkload};
use crate::{
    api::{account::ServiceAccount, resource::Resource},
    client::ApiError,
    engine::is_always_forwarded,
    inject::manifest::service_account_name,
};

/// A resource's group and plural, and the names that a right is limited to.
type Unwatchable<'a> = (&'a str, &'a str, &'a [String]);

/// Reports each such resource. `sidecar` is the container that the pods have, or would have.
pub async fn check(
    client: &Client,
    workload: &StoredWorkload,
    sidecar: Option<&Value>,
    findings: &mut SubjectFindings<'_>,
) {
    let account = ServiceAccount {
        namespace: &workload.namespace,
        name: service_account_name(workload.template()),
    };
    match rules_of(client, &account).await {
        Ok(rules) => {
            for (group, plural, names) in unwatchable(&rules) {
                let resource = Resource { group, plural };
                if is_worth_advising(resource) && may_be_served(client, resource).await {
                    report_unwatchable(resource, names, sidecar, findings);
                }
            }
        }
        Err(error) => findings.note(
            format!("its account's rights could not be checked: {error}"),
            "check again with the right to impersonate it, or see `kube-hush report --rbac` later",
        ),
    }
}

/// A wildcard would let the account read far more than it writes, Secrets included. And OLM gives
/// every operator the right to patch its OperatorCondition, which few ever use.
fn is_worth_advising(resource: Resource<'_>) -> bool {
    let is_from_olm =
        (resource.group, resource.plural) == ("operators.coreos.com", "operatorconditions");
    resource.group != "*" && resource.plural != "*" && !is_from_olm
}

/// Roles often name groups that are long gone, or every pair of several groups and resources.
async fn may_be_served(client: &Client, resource: Resource<'_>) -> bool {
    match discovery::group(client, resource.group).await {
        Ok(group) => group
            .resources_by_stability()
            .iter()
            .any(|(served, capabilities)| {
                served.plural == resource.plural && capabilities.supports_operation("watch")
            }),
        Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => false,
        Err(_) => true,
    }
}

fn report_unwatchable(
    resource: Resource<'_>,
    names: &[String],
    sidecar: Option<&Value>,
    findings: &mut SubjectFindings<'_>,
) {
    let Resource { group, plural } = resource;
    let what = format!("its account may write {resource}, but not list and watch them");
    let limit = match names {
        [] => String::new(),
        names => format!(" resourceNames: {names:?},"),
    };
    let remedy = format!(
        "add the RBAC rule {{apiGroups: [{group:?}], resources: [{plural:?}],{limit} verbs: [list, watch]}}"
    );
    if resource == Resource::LEASES && sidecar.is_some_and(sidecar_flags::stretches_leases) {
        findings.note(format!("{what}, which --stretch-leases needs"), remedy);
        return;
    }
    let is_excluded = sidecar.is_some_and(|sidecar| sidecar_flags::excludes(sidecar, resource));
    if is_excluded || is_always_forwarded(resource) {
        // A watch would save none of these writes.
        return;
    }
    if sidecar.is_some_and(sidecar_flags::has_max_stale) {
        findings.note(
            format!("{what}, so only --max-stale saves those writes"),
            remedy,
        );
    } else {
        findings.problem(
            format!("{what}, so those writes cannot be saved"),
            format!("{remedy}, or set kube-hush/max-stale"),
        );
    }
}

/// The account's rules in its own namespace. Only a caller's own rules can be listed, so the
/// request impersonates the account.
async fn rules_of(
    client: &Client,
    account: &ServiceAccount<'_>,
) -> Result<Vec<ResourceRule>, ApiError> {
    let reviews = kube::core::Request::new(SelfSubjectRulesReview::url_path(&(), None));
    let body = json!({"spec": {"namespace": account.namespace}}).to_string();
    let mut request = reviews.create(&PostParams::default(), body.into())?;
    let user = HeaderValue::try_from(account.user());
    let user = user.map_err(|error| kube::Error::HttpError(error.into()))?;
    request.headers_mut().insert("impersonate-user", user);

    let review: SelfSubjectRulesReview = client.request(request).await?;
    Ok(review.status.unwrap_or_default().resource_rules)
}

/// What `rules` allow to update or patch, but not to list and watch.
fn unwatchable(rules: &[ResourceRule]) -> BTreeSet<Unwatchable<'_>> {
    let mut found = BTreeSet::new();
    for rule in rules {
        let names = entries(&rule.resource_names);
        for (group, plural) in resources_with_savings(rule) {
            // A PUT of a Secret or a ConfigMap is always forwarded.
            let saves_updates = !Resource { group, plural }.is_secret_or_config_map();
            if !(allows(&rule.verbs, "patch") || saves_updates && allows(&rule.verbs, "update")) {
                continue;
            }
            let is_granted = |verb| {
                rules
                    .iter()
                    .any(|other| grants(other, verb, group, plural, names))
            };
            if !is_granted("list") || !is_granted("watch") {
                found.insert((group, plural, names));
            }
        }
    }
    found
}

/// The group and plural of each resource in `rule`. A subresource counts as its resource if the
/// sidecar can save writes to it, and is left out otherwise.
fn resources_with_savings(rule: &ResourceRule) -> Vec<(&str, &str)> {
    let mut resources = Vec::new();
    for resource in entries(&rule.resources) {
        let plural = match resource.split_once('/') {
            None => resource,
            Some((plural, "status" | "scale")) => plural,
            Some(_) => continue,
        };
        for group in entries(&rule.api_groups) {
            resources.push((group.as_str(), plural));
        }
    }
    resources
}

/// Whether `rule` allows `verb` on the objects `names`, or on all objects if `names` is empty.
fn grants(rule: &ResourceRule, verb: &str, group: &str, plural: &str, names: &[String]) -> bool {
    let allowed_names = entries(&rule.resource_names);
    let covers_names = allowed_names.is_empty()
        || (!names.is_empty() && names.iter().all(|name| allowed_names.contains(name)));
    covers_names
        && allows(&rule.verbs, verb)
        && allows(entries(&rule.api_groups), group)
        && allows(entries(&rule.resources), plural)
}

fn allows(entries: &[String], wanted: &str) -> bool {
    entries.iter().any(|entry| entry == "*" || entry == wanted)
}

fn entries(list: &Option<Vec<String>>) -> &[String] {
    list.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_needs_both_list_and_watch_on_at_least_its_names() {
        let rules = json!([
            {"apiGroups": [""], "resources": ["secrets", "services/status", "pods/exec"], "verbs": ["patch"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]},
            {"apiGroups": [""], "resources": ["services", "configmaps"], "resourceNames": ["a"], "verbs": ["*"]},
            {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["update"]},
            {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["list", "watch"]},
        ]);
        let rules: Vec<ResourceRule> = serde_json::from_value(rules).unwrap();
        assert_eq!(
            unwatchable(&rules),
            [("", "secrets", &[][..]), ("", "services", &[])].into()
        );
    }
}
