//! Who a credential says its holder is. Nothing here verifies a credential: the apiserver does.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

/// A hash of the identity that a credential names. It is equal for two credentials only if both
/// name the same identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal(blake3::Hash);

impl Principal {
    /// The identity in a bearer token's claims.
    pub fn of_token(token: &[u8]) -> Self {
        let claims = claims(token);
        if claims["sub"].as_str().is_none_or(str::is_empty) {
            // Without a subject, any other token may be another identity's. So the text counts.
            return Self::hash("opaque token", token);
        }
        let mut groups = claims["groups"].clone();
        if let Some(groups) = groups.as_array_mut() {
            groups.sort_by_key(Value::to_string);
        }
        let identifying_claims = json!([
            claims["iss"],
            claims["sub"],
            // An account that is made again under its name is another account.
            claims["kubernetes.io"]["serviceaccount"]["uid"],
            claims["kubernetes.io/serviceaccount/service-account.uid"],
            // What an OpenID token's user and groups are usually taken from.
            claims["email"],
            groups,
        ]);
        Self::hash("claims", identifying_claims.to_string().as_bytes())
    }

    /// The identity in a client certificate: its issuer and its subject, which holds the user's
    /// name and groups.
    pub fn of_certificate(der: &[u8]) -> Self {
        match x509_parser::parse_x509_certificate(der) {
            Ok((_, parsed)) => {
                let names = [parsed.subject().as_raw(), parsed.issuer().as_raw()];
                Self::hash("names", &names.concat())
            }
            Err(_) => Self::hash("opaque certificate", der),
        }
    }

    fn hash(kind: &str, content: &[u8]) -> Self {
        Self(blake3::derive_key(kind, content).into())
    }
}

/// A JSON Web Token's claims, or null for any other token.
pub fn claims(token: &[u8]) -> Value {
    let parts: Vec<_> = token.split(|byte| *byte == b'.').collect();
    let [_, payload, _] = parts[..] else {
        return Value::Null;
    };
    let json = URL_SAFE_NO_PAD.decode(payload).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

/// An unsigned JSON Web Token with `claims`.
#[cfg(test)]
pub fn jwt(claims: &Value) -> String {
    format!(
        "head.{}.signature",
        URL_SAFE_NO_PAD.encode(claims.to_string())
    )
}
