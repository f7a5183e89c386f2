//! Classifying a request: what it can do, whether it may ever be answered, and what its reply says.

mod evidence;
mod fingerprint;
mod incoming;
mod subject;

pub use evidence::Evidence;
pub use fingerprint::{Candidate, Fingerprint, Tolerance, fingerprint};
use http::header;
pub use incoming::{Caller, Incoming};
pub use subject::{Access, Subject};

use super::reason::Reason;
use crate::api::{media::has_cache_directive, resource::ResourcePattern, route::Verb};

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

    /// What every saving but the ledger's asks of a request first.
    pub fn permits(&self, incoming: &Incoming<'_>) -> Result<(), Reason> {
        Err(match incoming.caller {
            _ if self.excludes(incoming) => Reason::Excluded,
            _ if has_cache_directive(incoming.headers, "no-cache") => Reason::NoCache,
            Caller::Other => Reason::OtherCaller,
            Caller::Own if incoming.body.is_none() => Reason::Unexamined,
            Caller::Own => return Ok(()),
        })
    }

    fn excludes(&self, incoming: &Incoming<'_>) -> bool {
        let mut names = self.exclude.iter();
        names.any(|name| name.matches(incoming.route.resource))
    }

    fn admit<'a>(&self, incoming: Incoming<'a>, access: Access) -> Result<Candidate<'a>, Reason> {
        let route = incoming.route;
        let is_plain = route.is_plain();
        // A read that names a version accepts a stale reply, which proves nothing.
        let is_cacheable = || self.cache_reads && route.query.get("resourceVersion").is_none();
        Err(match access {
            _ if self.excludes(&incoming) => Reason::Excluded,
            Access::WriteAny if route.verb == Verb::Create => Reason::Unexamined,
            Access::StatusCodeOnly | Access::Generate | Access::WriteAny => Reason::AlwaysForwarded,
            Access::Read if !is_plain || !is_cacheable() => Reason::Read,
            _ if !is_plain || incoming.headers.contains_key(header::UPGRADE) => {
                Reason::AlwaysForwarded
            }
            _ if has_cache_directive(incoming.headers, "no-cache") => Reason::NoCache,
            _ => return Candidate::new(incoming, access).ok_or(Reason::Unexamined),
        })
    }
}
