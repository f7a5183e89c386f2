//! The `oidc` auth provider: an ID token, and the refresh token that gets the next one.

mod issuer;
mod store;

use std::time::{Duration, UNIX_EPOCH};

use issuer::{Issuer, Tokens};
use parking_lot::Mutex;
use store::Store;

use super::grant::{Grant, bearer, renewal_time};
use crate::upstream::{
    kubeconfig::{Provider, User},
    principal::claims,
};

pub struct Oidc {
    provider: Provider,
    store: Store,
    /// The newest tokens, and those that the kubeconfig had when it was last read.
    tokens: Mutex<(Tokens, Tokens)>,
}

impl Tokens {
    fn of(provider: &Provider) -> Self {
        Self {
            id: provider.get("id-token").map(Into::into),
            refresh: provider.get("refresh-token").map(Into::into),
        }
    }

    fn grant(&self) -> Option<Grant> {
        let id = self.id.as_deref()?;
        let expires = claims(id.as_bytes())["exp"].as_f64();
        let expires =
            expires.and_then(|it| UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(it).ok()?));
        Some(Grant {
            authorization: Some(bearer(id)?),
            pair: None,
            renew_at: expires.map(renewal_time),
        })
    }
}

impl Oidc {
    pub fn new(provider: &Provider, user: &User) -> Self {
        Self {
            tokens: Mutex::new((Tokens::of(provider), Tokens::of(provider))),
            provider: provider.clone(),
            store: Store::new(user),
        }
    }

    /// `spent` is the last grant, which is due or was refused. Calls must not overlap.
    pub async fn grant(&self, spent: &Grant) -> Result<Grant, String> {
        let tokens = self.newest();
        let usable = tokens.grant().filter(|grant| !grant.is_due());
        let refresh = match (usable, &tokens.refresh) {
            (Some(grant), None) => return Ok(grant),
            (Some(grant), _) if grant.authorization != spent.authorization => return Ok(grant),
            (_, Some(refresh)) => refresh,
            (None, None) => return Err("the oidc id-token is missing or has expired, and there is no refresh-token; log in again".into()),
        };
        let failed = |cause| format!("cannot refresh the oidc id-token: {cause}");
        let issuer = Issuer::new(&self.provider).map_err(failed)?;
        let mut fresh = issuer.refresh(refresh).await.map_err(failed)?;
        fresh.refresh.get_or_insert_with(|| refresh.clone());
        self.tokens.lock().0 = fresh.clone();
        // An issuer that gives a new refresh token has ended the old one, which kubectl still has.
        if fresh.refresh != tokens.refresh
            && let Err(error) = self
                .store
                .save(fresh.id.as_deref(), fresh.refresh.as_deref())
        {
            tracing::warn!(%error, "cannot save the new oidc refresh-token, so the kubeconfig may need a new login");
        }
        fresh.grant().ok_or_else(|| {
            failed("the issuer gave no id_token; log in again with the scope openid".into())
        })
    }

    /// kubectl shares the kubeconfig, and may have refreshed the tokens in it.
    fn newest(&self) -> Tokens {
        let stored = self.store.load().as_ref().map(Tokens::of);
        let mut tokens = self.tokens.lock();
        if let Some(stored) = stored.filter(|stored| *stored != tokens.1) {
            *tokens = (stored.clone(), stored);
        }
        tokens.0.clone()
    }
}
