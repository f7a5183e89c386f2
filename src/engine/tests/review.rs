//! The model apiservers' replies to a rules review.

use serde_json::{Value, json};

pub fn operator_verbs(may_watch: bool) -> Vec<&'static str> {
    let mut verbs = vec!["get", "list", "create", "update", "patch", "delete"];
    verbs.extend(may_watch.then_some("watch"));
    verbs
}

/// On every resource.
pub fn allowing(verbs: &[&str]) -> Value {
    json!({"status": {
        "resourceRules": [{"verbs": verbs, "apiGroups": ["*"], "resources": ["*"]}],
        "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["*"]}],
        "incomplete": false,
    }})
}

/// The rights come from an authorizer that can't list them.
pub fn incomplete() -> Value {
    json!({"status": {"incomplete": true}})
}
