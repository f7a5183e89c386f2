//! Classifying a request: what it can do, whether it may ever be answered, and what its reply says.

mod evidence;
mod fingerprint;
mod incoming;
mod subject;

use http::{HeaderMap, header};

pub use evidence::Evidence;
pub use fingerprint::{Candidate, Fingerprint, Tolerance};
pub use incoming::{Caller, Incoming};
pub use subject::{Access, Subject};

use super::reason::Reason;
use crate::api::{resource::ResourcePattern, route::Verb};

#[derive(Clone, Default)]
pub struct Policy {
    pub cache_reads: bool,
    pub exclude: Vec<ResourcePattern>,
}

pub struct Request<'a> {
    /// `None` when the request is of no interest to the ledger, or its reply is a stream.
    pub subject: Option<Subject>,
    /// What it also writes, in another resource.
    pub side_effect: Option<Subject>,
    pub candidate: Result<Candidate<'a>, Reason>,
}

impl Policy {
    pub fn classify<'a>(&self, incoming: Incoming<'a>) -> Request<'a> {
        let route = incoming.route;
        let subject = match route.verb {
            _ if !route.is_resource() => Err(Reason::NonResource),
            Verb::List => Err(Reason::List),
            Verb::Watch => Err(Reason::Watch),
            _ if route.resource.is_always_forwarded() => Err(Reason::AlwaysForwarded),
            _ => Ok(Subject::of(&incoming)),
        };
        let access = subject.as_ref().map(|subject| subject.access);
        Request {
            candidate: access
                .map_err(|reason| *reason)
                .and_then(|access| self.admit(incoming, access)),
            side_effect: Subject::side_effect(route),
            subject: subject.ok(),
        }
    }

    fn admit<'a>(&self, incoming: Incoming<'a>, access: Access) -> Result<Candidate<'a>, Reason> {
        let route = incoming.route;
        let is_excluded = self.exclude.iter().any(|name| name.matches(route.resource));
        let is_plain = matches!(route.subresource, "" | "status" | "scale");
        // A read that names a version accepts a stale reply, which proves nothing.
        let is_cacheable = || self.cache_reads && route.query.get("resourceVersion").is_none();
        Err(match access {
            _ if is_excluded => Reason::Excluded,
            Access::WriteAny if route.verb == Verb::Create => Reason::Unexamined,
            Access::StatusCodeOnly | Access::Generate | Access::WriteAny => Reason::AlwaysForwarded,
            Access::Read if !is_plain || !is_cacheable() => Reason::Read,
            _ if !is_plain || incoming.headers.contains_key(header::UPGRADE) => {
                Reason::AlwaysForwarded
            }
            _ if forbids_caching(incoming.headers) => Reason::NoCache,
            _ => return Candidate::new(incoming, access).ok_or(Reason::Unexamined),
        })
    }
}

fn forbids_caching(headers: &HeaderMap) -> bool {
    let values = headers.get_all(header::CACHE_CONTROL).into_iter();
    values
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .any(|directive| directive.trim_ascii().eq_ignore_ascii_case(b"no-cache"))
}
