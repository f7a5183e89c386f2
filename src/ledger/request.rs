//! Classifying a request: what it can do to which object, and whether it may ever be answered.

use bytes::Bytes;
use http::{HeaderMap, Method, header};

use super::{Reason, fingerprint::Claim, key::Key};
use crate::api::{
    body::Target,
    media::Media,
    object::Origin,
    resource::{Resource, ResourcePattern},
    route::{Route, Verb},
};

#[derive(Default)]
pub struct Policy {
    pub cache_reads: bool,
    pub exclude: Vec<ResourcePattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Has the identity that the proxy's watches run under.
    Own,
    Other,
}

/// A request as it arrived.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub method: &'a Method,
    /// Still escaped.
    pub path: &'a str,
    pub route: &'a Route<'a>,
    pub headers: &'a HeaderMap,
    /// `None` when it was too large to hold.
    pub body: Option<&'a Bytes>,
    pub caller: Caller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Changes nothing, and only the status code tells about the object.
    Glance,
    Read,
    /// Changes nothing. The reply has the object's version with content that was never stored.
    DryRun,
    /// The reply shows the result.
    Write,
    /// The reply does not show the result.
    BlindWrite,
    /// Creates an object whose name only the reply tells.
    Generate,
    /// May change any object of the resource.
    Sweep,
}

#[derive(Clone, Debug)]
pub(super) struct Subject {
    pub key: Key,
    pub verb: Verb,
    pub effect: Effect,
    pub is_status: bool,
    pub origin: Origin,
}

pub struct Request<'a> {
    /// `None` when the request is of no interest to the ledger, or its reply is a stream.
    pub(super) subject: Option<Subject>,
    /// What it also writes, in another resource.
    pub(super) side_effect: Option<Subject>,
    pub(super) claim: Result<Claim<'a>, Reason>,
}

impl Policy {
    pub fn classify<'a>(&self, incoming: Incoming<'a>) -> Request<'a> {
        let route = incoming.route;
        let side_effect = side_effect(route);
        if let Some(reason) = self.bypass(route) {
            return Request {
                subject: None,
                side_effect,
                claim: Err(reason),
            };
        }
        let subject = subject(&incoming);
        let claim = match self.objection(&incoming, subject.effect) {
            Some(reason) => Err(reason),
            None => Claim::new(incoming, subject.effect).ok_or(Reason::Unexamined),
        };
        Request {
            subject: Some(subject),
            side_effect,
            claim,
        }
    }

    fn bypass(&self, route: &Route<'_>) -> Option<Reason> {
        Some(match route.verb {
            _ if !route.is_resource() => Reason::NonResource,
            Verb::List => Reason::List,
            Verb::Watch => Reason::Watch,
            _ if route.resource.is_always_forwarded() => Reason::AlwaysForwarded,
            _ if self
                .exclude
                .iter()
                .any(|pattern| pattern.matches(route.resource)) =>
            {
                Reason::Excluded
            }
            _ => return None,
        })
    }

    fn objection(&self, incoming: &Incoming<'_>, effect: Effect) -> Option<Reason> {
        let route = incoming.route;
        let is_plain = matches!(route.subresource, "" | "status" | "scale");
        // A read that names a version accepts a stale reply, which proves nothing.
        let is_cacheable_read = || {
            self.cache_reads
                && incoming.method == Method::GET
                && route.query.get("resourceVersion").is_none()
        };
        Some(match effect {
            Effect::Sweep if route.verb == Verb::Create => Reason::Unexamined,
            Effect::Glance | Effect::Generate | Effect::Sweep => Reason::AlwaysForwarded,
            Effect::Read if !is_plain || !is_cacheable_read() => Reason::Read,
            _ if !is_plain || incoming.headers.contains_key(header::UPGRADE) => {
                Reason::AlwaysForwarded
            }
            _ if incoming.caller == Caller::Other => Reason::OtherCaller,
            _ if forbids_caching(incoming.headers) => Reason::NoCache,
            _ => return None,
        })
    }
}

fn subject(incoming: &Incoming<'_>) -> Subject {
    let route = incoming.route;
    let mut created = None;
    let effect = match route.verb {
        _ if route.is_stream() => Effect::Glance,
        Verb::Create if route.resource.group.is_empty() && route.subresource == "token" => {
            Effect::Glance
        }
        Verb::Get if incoming.method == Method::GET => Effect::Read,
        verb if !verb.is_write() => Effect::Glance,
        Verb::Create if route.name.is_empty() => match created_name(incoming) {
            Some(name) if name.is_empty() => Effect::Generate,
            Some(name) => {
                created = Some(name);
                if route.query.is_dry_run() {
                    Effect::Glance
                } else {
                    Effect::Write
                }
            }
            None => Effect::Sweep,
        },
        _ if route.name.is_empty() => Effect::Sweep,
        Verb::Update | Verb::Patch if route.query.is_dry_run() => Effect::DryRun,
        Verb::Update | Verb::Patch => Effect::Write,
        // Even with `dryRun` in the query: a DELETE's body overrides it.
        _ => Effect::BlindWrite,
    };
    Subject {
        key: Key::new(
            route.resource,
            route.namespace,
            created.as_deref().unwrap_or(route.name),
        ),
        verb: route.verb,
        effect,
        is_status: route.subresource == "status",
        origin: Origin::new(route.version, route.subresource),
    }
}

/// Empty when the apiserver picks the name.
fn created_name(incoming: &Incoming<'_>) -> Option<String> {
    let target = Target::read(incoming.body?, Media::of(incoming.headers)?).ok()?;
    Some(target.name)
}

/// The few requests for which the apiserver, before it replies, writes another resource.
fn side_effect(route: &Route<'_>) -> Option<Subject> {
    let (plural, name, effect) = match (route.resource.group, route.resource.plural, route.verb) {
        ("", "bindings", Verb::Create) => ("pods", "", Effect::Sweep),
        ("", "services", Verb::DeleteCollection) => ("endpoints", "", Effect::Sweep),
        ("", "services", Verb::Delete) if !route.is_stream() => {
            ("endpoints", route.name, Effect::BlindWrite)
        }
        _ => return None,
    };
    Some(Subject {
        key: Key::new(Resource { group: "", plural }, route.namespace, name),
        verb: route.verb,
        effect,
        is_status: false,
        origin: Origin::new(route.version, ""),
    })
}

fn forbids_caching(headers: &HeaderMap) -> bool {
    let values = headers.get_all(header::CACHE_CONTROL).into_iter();
    values
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .any(|directive| directive.trim_ascii().eq_ignore_ascii_case(b"no-cache"))
}
