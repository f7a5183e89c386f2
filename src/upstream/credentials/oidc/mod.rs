//! The `oidc` auth provider, which trades a refresh token for ID tokens.
//!
//! kubectl may use the same kubeconfig at the same time, and a refresh token may work only once. So
//! the kubeconfig is read again before each refresh, and a new refresh token is written back to it.
//!
//! Start at [`Oidc::renew`].

mod http_client;
mod issuer;
mod stored_tokens;
mod tokens;

use issuer::{Issuer, IssuerError};
use kube::config::AuthProviderConfig;
use parking_lot::Mutex;
use stored_tokens::StoredTokens;
use tokens::OidcTokens;

use super::expiring::{ExpiringCredential, renewal_time};
use crate::upstream::{headers::bearer_authorization, kubeconfig::UserEntry};

/// The `oidc` auth provider of one user.
pub struct Oidc {
    provider: AuthProviderConfig,
    stored: StoredTokens,
    known: Mutex<KnownTokens>,
}

struct KnownTokens {
    newest: OidcTokens,
    /// What the kubeconfig held when it was last read.
    last_read: OidcTokens,
}

/// Why there is no usable ID token.
#[derive(Debug, thiserror::Error)]
pub enum OidcError {
    #[error(
        "the oidc id-token is missing or has expired, and there is no refresh-token; log in again"
    )]
    NoRefreshToken,
    #[error("cannot refresh the oidc id-token: {0}")]
    Issuer(#[from] IssuerError),
    #[error(
        "cannot refresh the oidc id-token: the issuer gave no id_token; log in again with the scope openid"
    )]
    NoIdToken,
}

impl Oidc {
    /// Starts with the tokens in `provider`, which is the `auth-provider` of `user`.
    pub fn new(provider: &AuthProviderConfig, user: &UserEntry) -> Self {
        Self {
            provider: provider.clone(),
            stored: StoredTokens::new(user),
            known: Mutex::new(KnownTokens {
                newest: OidcTokens::of(provider),
                last_read: OidcTokens::of(provider),
            }),
        }
    }

    /// Gets the credential that follows `old`, which is due or was refused. Calls must not overlap.
    pub async fn renew(&self, old: &ExpiringCredential) -> Result<ExpiringCredential, OidcError> {
        let tokens = self.newest_tokens();
        if let Some(credential) = to_credential(&tokens)
            && !credential.is_due()
        {
            let is_new = credential.authorization != old.authorization;
            // Without a refresh token, even an ID token that was refused is the best there is.
            if is_new || tokens.refresh.is_none() {
                return Ok(credential);
            }
        }
        let refresh_token = tokens.refresh.ok_or(OidcError::NoRefreshToken)?;
        let refreshed = self.refresh(refresh_token).await?;
        to_credential(&refreshed).ok_or(OidcError::NoIdToken)
    }

    /// Asks the issuer for new tokens, and keeps them.
    async fn refresh(&self, refresh_token: String) -> Result<OidcTokens, IssuerError> {
        let mut tokens = Issuer::new(&self.provider)?.refresh(&refresh_token).await?;
        if tokens.refresh.is_none() {
            tokens.refresh = Some(refresh_token.clone());
        }
        self.known.lock().newest = tokens.clone();
        // An issuer that gives a new refresh token has ended the old one, which kubectl still has.
        if tokens.refresh != Some(refresh_token)
            && let Err(error) = self.stored.save(&tokens)
        {
            tracing::warn!(%error, "cannot save the new oidc refresh-token, so the kubeconfig may need a new login");
        }
        Ok(tokens)
    }

    /// The tokens in the kubeconfig if they have changed since it was last read, as when kubectl
    /// has refreshed them. Otherwise those in memory.
    fn newest_tokens(&self) -> OidcTokens {
        let stored = self.stored.load();
        let mut known = self.known.lock();
        if let Some(stored) = stored
            && stored != known.last_read
        {
            known.newest = stored.clone();
            known.last_read = stored;
        }
        known.newest.clone()
    }
}

/// The ID token as a credential. `None` if there is none that a header can hold.
fn to_credential(tokens: &OidcTokens) -> Option<ExpiringCredential> {
    let id_token = tokens.id.as_deref()?;
    Some(ExpiringCredential {
        authorization: Some(bearer_authorization(id_token)?),
        client_certificate: None,
        renew_at: tokens::expiry(id_token).map(renewal_time),
    })
}
