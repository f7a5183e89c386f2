//! A credential that lasts for a while, from an exec plugin or an OpenID issuer.

use std::time::{Duration, SystemTime};

use http::HeaderValue;

use crate::upstream::{headers::bearer_token, principal::Principal, tls::ClientCertificate};

/// How long before its expiry a credential is renewed, so that it does not expire while a request
/// is on its way.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// A token, a client certificate or both, and when to replace them.
#[derive(Clone, Default)]
pub struct ExpiringCredential {
    pub authorization: Option<HeaderValue>,
    pub client_certificate: Option<ClientCertificate>,
    /// `None` if the expiry is not known. The credential is then used until it is refused.
    pub renew_at: Option<SystemTime>,
}

impl ExpiringCredential {
    /// Whether it is time to renew the credential.
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= SystemTime::now())
    }

    /// Who the token names, if there is a token.
    pub fn token_principal(&self) -> Option<Principal> {
        let token = bearer_token(self.authorization.as_ref()?)?;
        Some(Principal::of_token(token))
    }
}

/// When to renew a credential that `expires` at that time.
pub fn renewal_time(expires: SystemTime) -> SystemTime {
    let left = expires
        .duration_since(SystemTime::now())
        .unwrap_or_default();
    // A plugin may hand out its cached token until the very end. With the full margin it would be
    // run for every request in the last minute.
    expires - RENEWAL_MARGIN.min(left / 2)
}
