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
//! | One of those, and an `Impersonate-*` header | As above | No |
//! | Anything else | What it came with | No |

use std::time::Duration;

use crate::api::route::Verb;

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
#[derive(Clone, Copy, Debug)]
pub struct CallerFacts {
    /// The request's bearer token.
    pub token: CallerToken,
    /// The request has an `Impersonate-*` header.
    pub request_impersonates: bool,
    /// The upstream kubeconfig makes the proxy act as another user.
    pub kubeconfig_impersonates: bool,
}

/// Who has sent a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerClass {
    /// The operator, acting as itself. No other caller may get a local answer.
    Operator,
    /// The operator, acting as another user, whose rights only the apiserver knows.
    Impersonator,
    /// A caller that has not shown the proxy's identity.
    OtherCaller,
    /// The operator, asking to impersonate while the kubeconfig already does. The request must be
    /// refused: it would borrow the rights of the user behind the kubeconfig's impersonation.
    NestedImpersonation,
}

/// Decides who has sent a request.
pub fn classify_caller(facts: CallerFacts) -> CallerClass {
    if facts.token == CallerToken::Other {
        // Such a caller gets none of the proxy's credentials, so it has no rights to borrow.
        return CallerClass::OtherCaller;
    }
    if !facts.request_impersonates {
        return CallerClass::Operator;
    }
    if facts.kubeconfig_impersonates {
        return CallerClass::NestedImpersonation;
    }
    CallerClass::Impersonator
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

    fn plain(token: CallerToken) -> CallerFacts {
        CallerFacts {
            token,
            request_impersonates: false,
            kubeconfig_impersonates: false,
        }
    }

    #[test]
    fn a_token_with_the_proxys_identity_makes_the_operator() {
        for token in OPERATOR_TOKENS {
            assert_eq!(classify_caller(plain(token)), CallerClass::Operator);
        }
    }

    #[test]
    fn a_kubeconfig_that_impersonates_still_has_an_operator() {
        let facts = CallerFacts {
            kubeconfig_impersonates: true,
            ..plain(CallerToken::Local)
        };
        assert_eq!(classify_caller(facts), CallerClass::Operator);
    }

    #[test]
    fn any_other_token_makes_another_caller_whoever_impersonates() {
        for request_impersonates in [false, true] {
            for kubeconfig_impersonates in [false, true] {
                let facts = CallerFacts {
                    token: CallerToken::Other,
                    request_impersonates,
                    kubeconfig_impersonates,
                };
                assert_eq!(
                    classify_caller(facts),
                    CallerClass::OtherCaller,
                    "{facts:?}"
                );
            }
        }
    }

    #[test]
    fn a_request_that_impersonates_is_not_the_operators() {
        for token in OPERATOR_TOKENS {
            let facts = CallerFacts {
                request_impersonates: true,
                ..plain(token)
            };
            assert_eq!(classify_caller(facts), CallerClass::Impersonator);
        }
    }

    #[test]
    fn impersonating_on_top_of_the_kubeconfig_is_refused() {
        for token in OPERATOR_TOKENS {
            let facts = CallerFacts {
                token,
                request_impersonates: true,
                kubeconfig_impersonates: true,
            };
            assert_eq!(classify_caller(facts), CallerClass::NestedImpersonation);
        }
    }

    #[test]
    fn a_replaced_token_has_a_grace_for_all_but_a_watch() {
        let interval = Duration::from_secs(60);
        assert_eq!(replaced_token_grace(Verb::List, interval), interval);
        assert_eq!(replaced_token_grace(Verb::Watch, interval), Duration::ZERO);
    }
}
