//! Why the apiserver refuses a request. Its message can quote values, so only its sort is kept.

use http::StatusCode;

use crate::{
    api::{media::Framing, route::Verb, status::Status},
    report::Replied,
};

/// The apiserver's own reasons are shorter.
const LONGEST_REASON: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: StatusCode,
    /// Such as `Forbidden`.
    pub reason: Box<str>,
    pub sort: Sort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Unserved,
    Rbac,
    Quota,
    Policy,
    Webhook,
    Other,
}

impl Failure {
    /// `None` for a success, and for the 404s and 409s that are no-ops.
    pub fn of(verb: Verb, reply: &Replied<'_>) -> Option<Self> {
        let code = Some(reply.code).filter(|code| code.as_u16() >= 400)?;
        let status = reply.status();
        let sort = sort(verb, reply, status.as_ref());
        let named = status.as_ref().map(Status::reason).filter(|reason| {
            (1..=LONGEST_REASON).contains(&reason.len())
                && reason.bytes().all(|byte| byte.is_ascii_alphabetic())
        });
        let is_no_op = match (code.as_u16(), verb) {
            (404, Verb::Get | Verb::Delete) => sort == Sort::Other,
            (409, Verb::Create) => named.is_none_or(|reason| reason == "AlreadyExists"),
            _ => false,
        };
        let reason = named.or(code.canonical_reason()).unwrap_or_default().into();
        (!is_no_op).then_some(Self { code, reason, sort })
    }
}

fn sort(verb: Verb, reply: &Replied<'_>, status: Option<&Status>) -> Sort {
    let says = |words| status.is_some_and(|status| status.mentions(words));
    let is_of_collection = matches!(verb, Verb::List | Verb::Watch);
    // An unknown path gets plain text.
    let is_unserved = || {
        is_of_collection
            || Framing::of(reply.headers).is_none()
            || status.is_some_and(Status::says_unserved)
    };
    match reply.code.as_u16() {
        404 if is_unserved() => Sort::Unserved,
        _ if says("admission webhook") || says("failed calling webhook") => Sort::Webhook,
        _ if says("ValidatingAdmissionPolicy") || says("violates PodSecurity") => Sort::Policy,
        403 if says("exceeded quota") || says("failed quota") => Sort::Quota,
        // Reads never reach admission.
        403 if says("forbidden: User ") || !verb.is_write() => Sort::Rbac,
        _ => Sort::Other,
    }
}
