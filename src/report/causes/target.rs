//! What is kept of one object whose requests are forwarded.

use std::time::{Duration, Instant};

use super::{failure::Failure, text::clipped};
use crate::{
    api::route::{Route, Verb, decode_path},
    engine::{Incoming, Reason, Weighed},
    report::{
        remedy::{Outlook, Remedy},
        tally::Volume,
    },
};

const CAUSES_A_TARGET: usize = 6;

#[derive(Debug, PartialEq, Eq)]
pub enum Cause {
    Forwarded(Reason),
    /// A flag that is off would answer it.
    Repeated(Remedy),
    Failed(Box<Failure>),
    /// It changed nothing, and differs from the last only in what its sender has read.
    Echo,
    Rewritten,
    /// By this field manager, if another one than the request's own is known.
    Undone(Option<Box<str>>),
}

pub struct Target {
    verb: Verb,
    path: Box<str>,
    pub causes: Vec<(Cause, Volume)>,
    pub outlook: Outlook,
    /// How many of its requests differed from all earlier ones.
    pub variants: u32,
    first: Instant,
    last: Instant,
}

impl Target {
    pub fn of(request: &Incoming<'_>, now: Instant) -> Self {
        let path = decode_path(request.path);
        Self {
            verb: request.route.verb,
            path: match request.route.is_resource() {
                true => path_of(request.route).into(),
                false => clipped(&path),
            },
            causes: Vec::new(),
            outlook: Outlook::default(),
            variants: 0,
            first: now,
            last: now,
        }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn route(&self) -> Route<'_> {
        Route {
            verb: self.verb,
            ..Route::parse(&http::Method::GET, &self.path, "")
        }
    }

    /// The rarest cause makes room for a new one.
    pub fn count(&mut self, cause: Cause, audit_bytes: u64, now: Instant) {
        let at = self.causes.iter().position(|(own, _)| *own == cause);
        let at = at.unwrap_or_else(|| {
            self.causes
                .sort_by_key(|(_, volume)| std::cmp::Reverse(volume.requests));
            self.causes.truncate(CAUSES_A_TARGET - 1);
            self.causes.reserve_exact(1);
            self.causes.push((cause, Volume::default()));
            self.causes.len() - 1
        });
        self.causes[at].1.add_request(audit_bytes);
        self.last = now;
    }

    pub fn has_had(&self, cause: &Cause) -> bool {
        self.causes.iter().any(|(own, _)| own == cause)
    }

    /// The mean time from one request to the next.
    pub fn pace(&self) -> Duration {
        let requests: u64 = self.causes.iter().map(|(_, it)| it.requests).sum();
        (self.last - self.first).div_f64(requests.saturating_sub(1).max(1) as f64)
    }
}

/// In its plainest spelling, and with each part bounded.
fn path_of(route: &Route<'_>) -> String {
    let (group, namespace) = (route.resource.group, route.namespace);
    let parts = [
        if group.is_empty() { "api" } else { "apis" },
        group,
        route.version,
        if namespace.is_empty() {
            ""
        } else {
            "namespaces"
        },
        namespace,
        route.resource.plural,
        route.name,
        route.subresource,
    ];
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    parts.flat_map(|part| ["/".into(), clipped(part)]).collect()
}

impl Weighed for Target {
    fn weight(&self) -> usize {
        let causes = self.causes.iter().map(|entry| match &entry.0 {
            Cause::Undone(Some(rival)) => size_of_val(entry) + rival.len(),
            Cause::Failed(it) => size_of_val(entry) + size_of::<Failure>() + it.reason.len(),
            _ => size_of_val(entry),
        });
        size_of::<Self>() + self.path.len() + causes.sum::<usize>()
    }
}
