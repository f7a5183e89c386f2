//! The rights that a proxy lacks, as roles and bindings that can be applied.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Report;
use crate::api::{account::ServiceAccount, resource::is_dns_name};

const API_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Debug, thiserror::Error)]
#[error(
    "this sidecar does not say which account it uses: name its workload instead, as in `kube-hush report deployment/NAME --rbac`"
)]
pub struct UnknownAccount;

impl Report {
    /// A role and its binding for each namespace, and for the cluster. No wider than was needed.
    pub fn missing_roles(&self) -> Result<Vec<Value>, UnknownAccount> {
        let mut scopes = BTreeMap::<&str, BTreeMap<&str, BTreeSet<&str>>>::new();
        for right in &self.causes.missing_rights {
            // A path can say anything, and `*` would grant everything.
            let is_name = |text: &str| text.is_empty() || is_dns_name(text);
            if is_name(&right.namespace) && is_name(&right.group) && is_dns_name(&right.resource) {
                let groups = scopes.entry(&right.namespace).or_default();
                groups
                    .entry(&right.group)
                    .or_default()
                    .insert(&right.resource);
            }
        }
        let mut objects = Vec::new();
        for (namespace, groups) in scopes {
            let rule = |(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]});
            let account = self.account.as_deref().ok_or(UnknownAccount)?;
            objects.extend(grant(
                account,
                namespace,
                groups.into_iter().map(rule).collect(),
            ));
        }
        Ok(objects)
    }
}

fn grant(account: &str, namespace: &str, rules: Value) -> [Value; 2] {
    // Named after what it grants, so that a later one never replaces it.
    let digest = blake3::hash(format!("{account} {rules}").as_bytes());
    let name = format!("kube-hush-watch-{:.8}", digest.to_hex());
    let (kind, metadata) = match namespace {
        "" => ("ClusterRole", json!({"name": name})),
        _ => ("Role", json!({"name": name, "namespace": namespace})),
    };
    let subject = match ServiceAccount::of(account) {
        Some(it) => json!({"kind": "ServiceAccount", "name": it.name, "namespace": it.namespace}),
        None => json!({"apiGroup": API_GROUP, "kind": "User", "name": account}),
    };
    let api_version = format!("{API_GROUP}/v1");
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": API_GROUP, "kind": kind, "name": name},
            "subjects": [subject],
        }),
    ]
}
