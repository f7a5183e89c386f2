//! An ID token, and the refresh token that gets the next one.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kube::config::AuthProviderConfig;

use crate::upstream::principal::claims;

/// The two tokens, either of which a kubeconfig or an issuer may leave out.
#[derive(Clone, PartialEq, Eq)]
pub struct OidcTokens {
    pub id: Option<String>,
    pub refresh: Option<String>,
}

impl OidcTokens {
    /// The tokens in a kubeconfig's `auth-provider`.
    pub fn of(provider: &AuthProviderConfig) -> Self {
        Self {
            id: provider.config.get("id-token").cloned(),
            refresh: provider.config.get("refresh-token").cloned(),
        }
    }
}

/// When `id_token` expires, if it says so.
pub fn expiry(id_token: &str) -> Option<SystemTime> {
    let seconds = claims(id_token.as_bytes())["exp"].as_f64()?;
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}
