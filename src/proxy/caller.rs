//! Who is calling. A port-forward reaches loopback too, so being able to connect means nothing.

use http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use super::Proxy;
use crate::{
    engine::Caller,
    upstream::{Sender, bearer_token, impersonates},
};

#[derive(Debug, thiserror::Error)]
#[error("the upstream kubeconfig impersonates a user, so a request cannot impersonate another")]
pub struct NestedImpersonation;

impl Proxy {
    pub(super) fn identify(
        &self,
        headers: &HeaderMap,
    ) -> Result<(Sender, Caller), NestedImpersonation> {
        let credentials = self.upstream.credentials();
        let is_local = |token: &[u8]| {
            token.ct_eq(self.token.as_bytes()).into()
                || self
                    .handed_out
                    .as_ref()
                    .is_some_and(|it| it.contains(token))
        };
        let mut offered = headers.get_all(header::AUTHORIZATION).into_iter();
        let sender = match (offered.next(), offered.next()) {
            (Some(value), None) if bearer_token(value.as_bytes()).is_some_and(is_local) => {
                Sender::Proxy
            }
            (Some(value), None) if credentials.share_identity_with(value) => Sender::SharedToken,
            _ => return Ok((Sender::Stranger, Caller::Other)),
        };
        match impersonates(headers) {
            // It would borrow the rights of the user behind the kubeconfig's impersonation.
            true if credentials.impersonate() => Err(NestedImpersonation),
            true => Ok((sender, Caller::Other)),
            false => Ok((sender, Caller::Own)),
        }
    }
}
