//! The rights that a proxy lacks, as roles and bindings that can be applied.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    api::{account::ServiceAccount, resource::is_dns_name},
    engine::MissingRight,
    report::summary::Report,
};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The resources that one role grants, by their API group.
type ResourcesByGroup<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Rights are missing, but the report does not say whom to bind them to.
#[derive(Debug, thiserror::Error)]
#[error(
    "this sidecar does not say which account it uses: name its workload instead, as in `kube-hush report deployment/NAME --rbac`"
)]
pub struct UnknownAccount;

impl Report {
    /// A role and its binding for each namespace where rights are missing, and for the cluster if
    /// any are missing there. They grant no more than the proxy has needed.
    pub fn missing_roles(&self) -> Result<Vec<Value>, UnknownAccount> {
        let mut by_namespace = BTreeMap::<&str, ResourcesByGroup<'_>>::new();
        for right in &self.causes.missing_rights {
            if has_valid_names(right) {
                let groups = by_namespace.entry(&right.namespace).or_default();
                groups
                    .entry(&right.group)
                    .or_default()
                    .insert(&right.resource);
            }
        }
        if by_namespace.is_empty() {
            return Ok(Vec::new());
        }
        let account = self.account.as_deref().ok_or(UnknownAccount)?;
        let mut objects = Vec::new();
        for (namespace, groups) in by_namespace {
            objects.extend(role_and_binding(account, namespace, watch_rules(groups)));
        }
        Ok(objects)
    }
}

/// The names come from a request's path, which can say anything, and `*` would grant everything.
fn has_valid_names(right: &MissingRight) -> bool {
    let is_empty_or_valid = |name: &str| name.is_empty() || is_dns_name(name);
    is_empty_or_valid(&right.namespace)
        && is_empty_or_valid(&right.group)
        && is_dns_name(&right.resource)
}

fn watch_rules(groups: ResourcesByGroup<'_>) -> Value {
    groups
        .into_iter()
        .map(|(group, resources)| {
            json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]})
        })
        .collect()
}

/// An empty `namespace` gives a ClusterRole and a ClusterRoleBinding.
fn role_and_binding(account: &str, namespace: &str, rules: Value) -> [Value; 2] {
    // The name depends on what is granted, so that applying a later role never replaces this one.
    let digest = blake3::hash(format!("{account} {rules}").as_bytes());
    let name = format!("kube-hush-watch-{:.8}", digest.to_hex());
    let (kind, metadata) = match namespace {
        "" => ("ClusterRole", json!({"name": name})),
        _ => ("Role", json!({"name": name, "namespace": namespace})),
    };
    let subject = match ServiceAccount::of(account) {
        Some(ServiceAccount { namespace, name }) => {
            json!({"kind": "ServiceAccount", "name": name, "namespace": namespace})
        }
        None => json!({"apiGroup": RBAC_GROUP, "kind": "User", "name": account}),
    };
    let api_version = format!("{RBAC_GROUP}/v1");
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name},
            "subjects": [subject],
        }),
    ]
}
