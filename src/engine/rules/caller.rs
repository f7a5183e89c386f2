//! Who counts as the operator.
//!
//! A local answer skips the apiserver's authentication and authorization. So it may go only to a
//! caller with the identity under which the answer was proved, which is the proxy's own. Being able
//! to connect shows nothing, since a port-forward reaches loopback too.
//!
//! | The caller shows | It goes upstream with | Local answers |
//! |---|---|---|
//! | The local token | The proxy's credentials | Yes |
//! | The current token of the proxy's token file | That token | Yes |
//! | An earlier token of the same identity | That token | For the verify interval after the apiserver accepted it, but no joined watch |
//! | Anything else | What it came with | No |
//!
//! # Impersonation
//!
//! The operator may act as another user. Then all that depends on who asks is kept apart for each
//! set of `Impersonate-` headers:
//!
//! | What | Kept apart by |
//! |---|---|
//! | Proofs, lists, discovery and streams | Their [fingerprint](super::fingerprint) |
//! | Rights | A rules review with the same headers, which fails once the operator may not impersonate |
//! | What admission does | The [`WriteGroup`](super::verification::WriteGroup) of spot checks |
//!
//! The own watches are shared, and run as the operator: a stored object is the same for all who may
//! read it. An impersonated Lease is never stretched, since its hand-back would need those headers.

use std::time::Duration;

use crate::api::{impersonation::Impersonation, route::Verb};

/// Each stream and each rules review keeps a copy of its `Impersonate-` headers.
const MAX_IMPERSONATION_BYTES: usize = 4096;

/// Which bearer token a request carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerToken {
    /// The token in the kubeconfig that the proxy wrote for the operator.
    Local,
    /// A token to which the apiserver gives the proxy's own identity: the current one of the
    /// proxy's token file, or an earlier one within its [`replaced_token_grace`].
    SameIdentity,
    /// Any other token, or none.
    Other,
}

/// What [`classify_caller`] decides on.
#[derive(Clone, Debug)]
pub struct CallerFacts {
    /// The request's bearer token.
    pub token: CallerToken,
    pub impersonation: Impersonation,
    /// `Connection` names an `Impersonate-` header, which the apiserver then never sees.
    pub is_impersonation_hop_by_hop: bool,
    /// The upstream kubeconfig makes the proxy act as another user.
    pub kubeconfig_impersonates: bool,
}

/// Who has sent a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerClass {
    /// The operator, as itself or as another user. No other caller may get a local answer.
    Operator,
    /// A caller that has not shown the proxy's identity, or whose impersonation can't be kept apart.
    OtherCaller,
    /// The operator, asking to impersonate while the kubeconfig already does. The request must be
    /// refused: it would borrow the rights of the user behind the kubeconfig's impersonation.
    NestedImpersonation,
}

/// Decides who has sent a request.
pub fn classify_caller(facts: &CallerFacts) -> CallerClass {
    if facts.token == CallerToken::Other {
        // Such a caller gets none of the proxy's credentials, so it has no rights to borrow.
        return CallerClass::OtherCaller;
    }
    if !facts.impersonation.is_some() {
        return CallerClass::Operator;
    }
    if facts.kubeconfig_impersonates {
        return CallerClass::NestedImpersonation;
    }
    if facts.is_impersonation_hop_by_hop || facts.impersonation.bytes() > MAX_IMPERSONATION_BYTES {
        return CallerClass::OtherCaller;
    }
    CallerClass::Operator
}

/// How long a replaced token counts as [`CallerToken::SameIdentity`] after the apiserver last
/// accepted it. The token may have been revoked since.
pub fn replaced_token_grace(verb: Verb, verify_interval: Duration) -> Duration {
    if verb == Verb::Watch {
        // A joined watch would run on for long after the last sign that its token was good.
        return Duration::ZERO;
    }
    verify_interval
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPERATOR_TOKENS: [CallerToken; 2] = [CallerToken::Local, CallerToken::SameIdentity];

    /// The request impersonates `user`, unless that is empty.
    fn facts(token: CallerToken, user: &str, kubeconfig_impersonates: bool) -> CallerFacts {
        let mut headers = http::HeaderMap::new();
        if !user.is_empty() {
            headers.insert("impersonate-user", user.parse().unwrap());
        }
        CallerFacts {
            token,
            impersonation: Impersonation::of(&headers),
            is_impersonation_hop_by_hop: false,
            kubeconfig_impersonates,
        }
    }

    #[test]
    fn a_token_with_the_proxys_identity_makes_the_operator() {
        for token in OPERATOR_TOKENS {
            for (user, by_kubeconfig) in [("", false), ("", true), ("tenant", false)] {
                let class = classify_caller(&facts(token, user, by_kubeconfig));
                assert_eq!(class, CallerClass::Operator);
            }
        }
    }

    #[test]
    fn any_other_token_makes_another_caller_whoever_impersonates() {
        for user in ["", "tenant"] {
            for by_kubeconfig in [false, true] {
                let class = classify_caller(&facts(CallerToken::Other, user, by_kubeconfig));
                assert_eq!(class, CallerClass::OtherCaller);
            }
        }
    }

    #[test]
    fn an_impersonation_that_is_too_long_to_keep_makes_another_caller() {
        let long = facts(CallerToken::Local, &"x".repeat(4096), false);
        assert_eq!(classify_caller(&long), CallerClass::OtherCaller);
    }

    #[test]
    fn impersonating_on_top_of_the_kubeconfig_is_refused() {
        for token in OPERATOR_TOKENS {
            let class = classify_caller(&facts(token, "tenant", true));
            assert_eq!(class, CallerClass::NestedImpersonation);
        }
    }

    #[test]
    fn a_replaced_token_has_a_grace_for_all_but_a_watch() {
        let interval = Duration::from_secs(60);
        assert_eq!(replaced_token_grace(Verb::List, interval), interval);
        assert_eq!(replaced_token_grace(Verb::Watch, interval), Duration::ZERO);
    }
}
