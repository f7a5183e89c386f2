//! Who is calling. A port-forward reaches loopback too, so being able to connect means nothing.
//!
//! | The caller shows | It goes upstream with | Local answers |
//! |---|---|---|
//! | The local token | The proxy's credentials | Yes |
//! | The current token of the proxy's token file | That token | Yes |
//! | An earlier token of the same identity | That token | For the verify interval after the apiserver accepted it, but no joined watch |
//! | Anything else | What it came with | No |

use std::time::Duration;

use http::HeaderMap;

use super::Proxy;
use crate::{
    api::route::Verb,
    engine::Caller,
    pki::has_local_token,
    upstream::{Sender, impersonates, offered_token},
};

#[derive(Debug, thiserror::Error)]
#[error("the upstream kubeconfig impersonates a user, so a request cannot impersonate another")]
pub struct NestedImpersonation;

impl Proxy {
    pub(super) fn identify(
        &self,
        headers: &HeaderMap,
        verb: Verb,
    ) -> Result<(Sender, Caller), NestedImpersonation> {
        let credentials = self.upstream.credentials();
        let handed_out = self.handed_out.as_deref();
        // A joined watch would run on for long after the last sign that its token was good.
        let trust = match verb {
            Verb::Watch => Duration::ZERO,
            _ => self.verify_interval,
        };
        let sender = match offered_token(headers) {
            Some(token) if has_local_token(token, &self.token) => Sender::Proxy,
            Some(token) if credentials.share_identity_with(token, handed_out, trust) => {
                Sender::SharedToken
            }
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
