//! Which requests may ever be answered locally, whatever is known of their objects.

use std::time::Duration;

use http::header;

use super::{
    fingerprint::Candidate,
    request::{Access, Subject},
};
use crate::{
    api::{
        body::WriteTarget,
        media::{ContentType, has_cache_directive},
        resource::{Resource, ResourcePattern},
        route::{Route, Verb},
        values,
    },
    engine::types::{Caller, Incoming, Reason},
};

/// The flags that say which requests may be saved.
#[derive(Clone, Default)]
pub struct Policy {
    /// `--cache-reads`.
    pub cache_reads: bool,
    /// `--exclude`.
    pub exclude: Vec<ResourcePattern>,
    /// `--coalesce`: resources, each with its window.
    pub coalesce: Vec<(ResourcePattern, Duration)>,
}

impl Policy {
    /// Whether a watch, a list, discovery or a Lease's request may be saved.
    pub fn permits(&self, incoming: &Incoming<'_>) -> Result<(), Reason> {
        if self.excludes(incoming.route.resource) {
            return Err(Reason::Excluded);
        }
        if has_cache_directive(incoming.headers, "no-cache") {
            return Err(Reason::NoCache);
        }
        if incoming.caller != Caller::Operator {
            return Err(Reason::OtherCaller);
        }
        if incoming.body.is_none() {
            return Err(Reason::Unexamined);
        }
        Ok(())
    }

    /// Whether a request on one object may make a proof, or be answered from one.
    pub fn candidate<'a>(
        &self,
        incoming: Incoming<'a>,
        access: Access,
    ) -> Result<Candidate<'a>, Reason> {
        if self.excludes(incoming.route.resource) {
            return Err(Reason::Excluded);
        }
        self.can_be_a_no_op(incoming.route, access)?;
        if !incoming.route.is_on_object_status_or_scale()
            || incoming.headers.contains_key(header::UPGRADE)
        {
            return Err(Reason::AlwaysForwarded);
        }
        if has_cache_directive(incoming.headers, "no-cache") {
            return Err(Reason::NoCache);
        }
        let Some(candidate) = Candidate::new(incoming, access) else {
            return Err(Reason::Unexamined);
        };
        // Another caller may have other rights, and admission may treat it differently.
        if incoming.caller != Caller::Operator {
            return Err(Reason::OtherCaller);
        }
        Ok(candidate)
    }

    fn can_be_a_no_op(&self, route: &Route<'_>, access: Access) -> Result<(), Reason> {
        match access {
            Access::Write | Access::BlindWrite | Access::DryRun => Ok(()),
            Access::Read => {
                // A read that names a version accepts a stale reply, which proves nothing.
                let may_be_stale = route.query.get("resourceVersion").is_some();
                if !self.cache_reads || !route.is_on_object_status_or_scale() || may_be_stale {
                    return Err(Reason::Read);
                }
                Ok(())
            }
            // Its body, which has the name, could not be read.
            Access::WriteAny if route.verb == Verb::Create => Err(Reason::Unexamined),
            Access::StatusCodeOnly | Access::Generate | Access::WriteAny => {
                Err(Reason::AlwaysForwarded)
            }
        }
    }

    /// The window of the last `--coalesce` rule that matches.
    pub fn window(&self, resource: Resource<'_>) -> Option<Duration> {
        let (_, window) = self
            .coalesce
            .iter()
            .rfind(|(pattern, _)| pattern.matches(resource))?;
        Some(*window)
    }

    /// Whether `--exclude` names the resource.
    pub fn excludes(&self, resource: Resource<'_>) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(resource))
    }
}

/// Whether a Lease may be stretched for this caller. The proxy hands one back as itself.
pub fn may_stretch_for(incoming: &Incoming<'_>) -> Result<(), Reason> {
    if incoming.impersonation().is_some() {
        return Err(Reason::OtherCaller);
    }
    Ok(())
}

/// The object that a request is about, or why no proof can be about the request.
pub fn subject(incoming: &Incoming<'_>) -> Result<Subject, Reason> {
    let route = incoming.route;
    if !route.is_resource() {
        return Err(Reason::NonResource);
    }
    match route.verb {
        Verb::List => Err(Reason::List),
        Verb::Watch => Err(Reason::Watch),
        _ if is_always_forwarded(route.resource) => Err(Reason::AlwaysForwarded),
        _ => Ok(Subject::of(incoming)),
    }
}

/// Whether a request on this resource matters even when it changes nothing. That holds for Leases,
/// Events, bindings, and the reviews of tokens and of access. No proof ever answers such a request.
/// `--stretch-leases` is asked before this, and has [rules of its own](super::leases).
pub fn is_always_forwarded(resource: Resource<'_>) -> bool {
    match resource.group {
        "coordination.k8s.io" | "events.k8s.io" => true,
        "" => matches!(resource.plural, "events" | "bindings"),
        _ => resource.is_review(),
    }
}

/// Whether the request could be writing a Secret or a ConfigMap back as it is: any PUT or JSON patch,
/// or a patch that names a version or sets no value. `objects/forward.rs` gives these no proof.
///
/// That is how they are moved to a new encryption key, and one that is missed can't be read once
/// the old key is gone. Nothing shows that a key has been reloaded.
pub fn is_rewrite(candidate: &Candidate<'_>) -> bool {
    let route = candidate.incoming.route;
    if !route.resource.is_secret_or_config_map() || route.query.is_dry_run() {
        return false;
    }
    match route.verb {
        Verb::Update => true,
        // A JSON patch can test, copy or replace in ways that set nothing new.
        Verb::Patch if candidate.media == ContentType::JsonPatch => true,
        Verb::Patch => {
            let target = WriteTarget::read(candidate.body, candidate.media);
            let was_read_first = target.is_ok_and(|target| target.is_tied_to_a_version);
            was_read_first || values::sets_any(candidate.body, candidate.media) != Ok(true)
        }
        _ => false,
    }
}
