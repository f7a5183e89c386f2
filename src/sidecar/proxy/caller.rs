//! Gathers the facts about a request's caller. The rule that judges them is in
//! `engine/rules/caller.rs`.

use http::HeaderMap;

use super::Proxy;
use crate::{
    api::{impersonation::Impersonation, route::Verb},
    engine::{
        Caller, CallerClass, CallerFacts, CallerToken, classify_caller, replaced_token_grace,
    },
    pki::has_local_token,
    upstream::{Sender, is_impersonation_hop_by_hop, offered_token},
};

/// Who has sent a request.
pub struct CallerIdentity {
    /// Whether the engine may answer the request locally.
    pub caller: Caller,
    /// Whose credentials the request is forwarded with.
    pub sender: Sender,
}

/// The refusal for [`CallerClass::NestedImpersonation`].
#[derive(Debug, thiserror::Error)]
#[error("the upstream kubeconfig impersonates a user, so a request cannot impersonate another")]
pub struct NestedImpersonation;

impl Proxy {
    /// Identifies the caller. The result holds only until the next `await`.
    pub(super) fn identify(
        &self,
        headers: &HeaderMap,
        verb: Verb,
    ) -> Result<CallerIdentity, NestedImpersonation> {
        let token = self.recognize_token(headers, verb);
        let facts = CallerFacts {
            token,
            impersonation: Impersonation::of(headers),
            is_impersonation_hop_by_hop: is_impersonation_hop_by_hop(headers),
            kubeconfig_impersonates: self.upstream.credentials().impersonate(),
        };
        let caller = match classify_caller(&facts) {
            CallerClass::Operator => Caller::Operator,
            CallerClass::OtherCaller => Caller::Other,
            CallerClass::NestedImpersonation => return Err(NestedImpersonation),
        };
        let sender = match token {
            CallerToken::Local => Sender::Proxy,
            CallerToken::SameIdentity => Sender::SharedToken,
            CallerToken::Other => Sender::OtherCaller,
        };
        Ok(CallerIdentity { caller, sender })
    }

    fn recognize_token(&self, headers: &HeaderMap, verb: Verb) -> CallerToken {
        let Some(token) = offered_token(headers) else {
            return CallerToken::Other;
        };
        if has_local_token(token, &self.token) {
            return CallerToken::Local;
        }
        let grace = replaced_token_grace(verb, self.verify_interval);
        let credentials = self.upstream.credentials();
        if credentials.shares_identity_with(token, self.handed_out.as_deref(), grace) {
            return CallerToken::SameIdentity;
        }
        CallerToken::Other
    }
}
