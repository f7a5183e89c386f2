//! How much of each audit record goes to saying who asked, and why they were allowed to.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

/// A user with a short name and one group, allowed by a role binding.
const PLAIN_USER: usize = 190;

/// The length of the `user` and of the authorizer's reason, for requests made with `token`.
///
/// A service account's token tells what the apiserver will log, which for a pod's token is a
/// third of the record. The token is not verified: it only feeds an estimate.
pub fn audit_bytes(token: Option<&str>) -> usize {
    token.and_then(service_account).unwrap_or(PLAIN_USER)
}

fn service_account(token: &str) -> Option<usize> {
    let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    let bound = claims.get("kubernetes.io")?;
    let account = &bound["serviceaccount"];
    let (namespace, name) = (bound["namespace"].as_str()?, account["name"].as_str()?);
    let credential = claims["jti"].as_str().map(|id| format!("JTI={id}"));
    let extra = [
        ("credential-id", credential.as_deref()),
        ("node-name", bound["node"]["name"].as_str()),
        ("node-uid", bound["node"]["uid"].as_str()),
        ("pod-name", bound["pod"]["name"].as_str()),
        ("pod-uid", bound["pod"]["uid"].as_str()),
    ];
    let extra = extra.into_iter().filter_map(|(key, value)| {
        Some((
            format!("authentication.kubernetes.io/{key}"),
            json!([value?]),
        ))
    });
    let user = json!({
        "username": claims["sub"],
        "uid": account["uid"],
        "groups": [
            "system:serviceaccounts",
            format!("system:serviceaccounts:{namespace}"),
            "system:authenticated",
        ],
        "extra": Value::Object(extra.collect()),
    });
    // Charts commonly name the role and its binding after the account.
    let reason = format!(
        r#"RBAC: allowed by ClusterRoleBinding \"{name}\" of ClusterRole \"{name}\" to ServiceAccount \"{name}/{namespace}\""#
    );
    Some(user.to_string().len() + reason.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_is_no_service_accounts_counts_as_a_plain_user() {
        let jwt = |claims: &str| format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        for token in [
            "",
            "opaque",
            "a.!.c",
            &jwt("[]"),
            &jwt(r#"{"kubernetes.io":1}"#),
        ] {
            assert_eq!(audit_bytes(Some(token)), PLAIN_USER, "{token}");
        }
    }
}
