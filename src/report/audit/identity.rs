//! Estimating the part of an audit record that says who asked, and why they were allowed to.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Map, Value, json};

/// The size for a user with a short name and one group, whom a role binding allows.
const PLAIN_USER_BYTES: usize = 190;

/// The length of a record's `user` and of the authorizer's reason, for requests made with `token`.
///
/// A service account's token tells what the apiserver will log, which for a pod's token is a
/// third of the record. The token is not verified: it only feeds an estimate.
pub fn audit_bytes(token: Option<&str>) -> usize {
    let Some(claims) = token.and_then(jwt_claims) else {
        return PLAIN_USER_BYTES;
    };
    service_account_bytes(&claims).unwrap_or(PLAIN_USER_BYTES)
}

/// `None` if the token is not a JWT.
fn jwt_claims(token: &str) -> Option<Value> {
    let payload = token.split('.').nth(1)?;
    let json = URL_SAFE_NO_PAD.decode(payload).ok()?;
    serde_json::from_slice(&json).ok()
}

/// `None` if the claims are not those of a service account.
fn service_account_bytes(claims: &Value) -> Option<usize> {
    let kubernetes = &claims["kubernetes.io"];
    let account = &kubernetes["serviceaccount"];
    let namespace = kubernetes["namespace"].as_str()?;
    let name = account["name"].as_str()?;
    let user = json!({
        "username": claims["sub"],
        "uid": account["uid"],
        "groups": [
            "system:serviceaccounts",
            format!("system:serviceaccounts:{namespace}"),
            "system:authenticated",
        ],
        "extra": user_extra(claims),
    });
    // Charts commonly name the role and its binding after the account.
    let reason = format!(
        r#"RBAC: allowed by ClusterRoleBinding \"{name}\" of ClusterRole \"{name}\" to ServiceAccount \"{name}/{namespace}\""#
    );
    Some(user.to_string().len() + reason.len())
}

/// The record's `user.extra`: the token's id, and the pod and node that the token is bound to.
fn user_extra(claims: &Value) -> Map<String, Value> {
    let kubernetes = &claims["kubernetes.io"];
    let credential_id = claims["jti"].as_str().map(|id| format!("JTI={id}"));
    let mut extra = Map::new();
    for (key, value) in [
        ("credential-id", credential_id.as_deref()),
        ("node-name", kubernetes["node"]["name"].as_str()),
        ("node-uid", kubernetes["node"]["uid"].as_str()),
        ("pod-name", kubernetes["pod"]["name"].as_str()),
        ("pod-uid", kubernetes["pod"]["uid"].as_str()),
    ] {
        if let Some(value) = value {
            extra.insert(
                format!("authentication.kubernetes.io/{key}"),
                json!([value]),
            );
        }
    }
    extra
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
            assert_eq!(audit_bytes(Some(token)), PLAIN_USER_BYTES, "{token}");
        }
    }
}
