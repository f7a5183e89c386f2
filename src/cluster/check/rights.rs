//! What an account may write and not watch. None of those writes can be saved.

use std::collections::BTreeSet;

use http::Method;
use serde_json::{Value, json};
use tower::BoxError;

use super::{findings::Notes, subjects::Subject};
use crate::{
    api::{
        account::ServiceAccount,
        resource::{Resource, ResourcePattern},
    },
    client::Api,
    inject::{manifest::account_of, pod::list},
};

const WRITES: [&str; 4] = ["create", "update", "patch", "delete"];

/// `sidecar` is the one that its pods have, or would have.
pub async fn check(api: &Api, subject: &Subject, sidecar: Option<&Value>, notes: &mut Notes<'_>) {
    let (namespace, name) = (&*subject.namespace, account_of(subject.template()));
    let rules = match rules(api, &ServiceAccount { namespace, name }).await {
        Ok(rules) => rules,
        Err(error) => {
            let remedy = "check again with the right to impersonate it, or see `kube-hush report --rbac` later";
            return notes.note(
                format!("its account's rights could not be checked: {error}"),
                remedy,
            );
        }
    };
    for (group, plural) in unwatchable(list(&rules)) {
        let resource = Resource { group, plural };
        let rule =
            format!("{{apiGroups: [{group:?}], resources: [{plural:?}], verbs: [list, watch]}}");
        let remedy = format!("add the RBAC rule {rule}");
        let what = format!("its account may write {resource}, but not list and watch them");
        match resource {
            Resource::LEASES => notes.note(format!("{what}, which --stretch-leases needs"), remedy),
            _ if resource.is_always_forwarded() || is_excluded(sidecar, resource) => {}
            _ if goes_by_age(sidecar) => notes.note(
                format!("{what}, so only --max-stale saves those writes"),
                remedy,
            ),
            _ => notes.problem(
                format!("{what}, so those writes cannot be saved"),
                format!("{remedy}, or set kube-hush/max-stale"),
            ),
        }
    }
}

/// Whether it saves what it may not watch.
pub fn goes_by_age(sidecar: Option<&Value>) -> bool {
    match flag(sidecar, "--max-stale=") {
        Some(age) => humantime::parse_duration(age).is_ok_and(|age| !age.is_zero()),
        None => flag(sidecar, "--preset=").is_some(),
    }
}

fn is_excluded(sidecar: Option<&Value>, resource: Resource<'_>) -> bool {
    let mut patterns = flag(sidecar, "--exclude=").unwrap_or_default().split(',');
    patterns.any(|it| {
        it.parse()
            .is_ok_and(|it: ResourcePattern| it.matches(resource))
    })
}

fn flag<'a>(sidecar: Option<&'a Value>, prefix: &str) -> Option<&'a str> {
    words(sidecar?, "args").find_map(|word| word.strip_prefix(prefix))
}

/// Those that hold in the account's own namespace.
async fn rules(api: &Api, account: &ServiceAccount<'_>) -> Result<Value, BoxError> {
    let target = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
    let mut request = Api::request(
        Method::POST,
        target,
        &json!({"spec": {"namespace": account.namespace}}),
    )?;
    request
        .headers_mut()
        .insert("impersonate-user", account.user().parse()?);
    Ok(api.call(request).await?.object["status"]["resourceRules"].clone())
}

fn unwatchable(rules: &[Value]) -> BTreeSet<(&str, &str)> {
    let allows = |rule: &Value, key: &str, wanted: &str| {
        words(rule, key).any(|it| it == "*" || it == wanted)
    };
    let mut found = BTreeSet::new();
    for write in rules
        .iter()
        .filter(|rule| WRITES.iter().any(|verb| allows(rule, "verbs", verb)))
    {
        let names = list(&write["resourceNames"]);
        let has_names = |rule: &Value| match list(&rule["resourceNames"]) {
            [] => true,
            own => !names.is_empty() && names.iter().all(|name| own.contains(name)),
        };
        // Of the subresources, only these two are ever saved.
        let plurals = words(write, "resources")
            .map(|it| it.trim_end_matches("/status").trim_end_matches("/scale"));
        for plural in plurals.filter(|it| !it.contains('/')) {
            for group in words(write, "apiGroups") {
                let covers = |rule: &&Value| {
                    allows(rule, "apiGroups", group)
                        && allows(rule, "resources", plural)
                        && has_names(rule)
                };
                let may = |verb: &&str| {
                    rules
                        .iter()
                        .filter(covers)
                        .any(|rule| allows(rule, "verbs", verb))
                };
                if !["list", "watch"].iter().all(may) {
                    found.insert((group, plural));
                }
            }
        }
    }
    found
}

fn words<'a>(rule: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    list(&rule[key]).iter().filter_map(Value::as_str)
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
        assert_eq!(
            unwatchable(list(&rules)),
            [("", "secrets"), ("", "services")].into()
        );
    }
}
