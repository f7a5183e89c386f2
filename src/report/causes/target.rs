//! The forwards of one verb on one path, counted by cause.

use std::{
    cmp::Reverse,
    time::{Duration, Instant},
};

use super::{failure::Failure, names::truncated};
use crate::{
    api::route::{Route, Verb, decode_path},
    engine::{Incoming, Rate, Reason, Weighed},
    report::{
        amount::Amount,
        remedy::{Remedy, RemedySimulation},
    },
};

const MAX_CAUSES_PER_TARGET: usize = 6;
const RECENT: Duration = Duration::from_mins(5);

/// Why one request was forwarded.
#[derive(Debug, PartialEq, Eq)]
pub enum Cause {
    /// Nothing more is known than the engine's reason.
    Engine(Reason),
    /// A flag that is off would answer its repeats.
    FlagIsOff(Remedy),
    /// The apiserver replied with an error.
    Failed(Box<Failure>),
    /// The write changed nothing. It differs from the last one only in what its sender had read.
    Echo,
    /// The apiserver stores a new version for this write each time, with no other writer between.
    Rewritten,
    /// Another write changed the object back since this one was last sent.
    Undone {
        /// The field manager of that write, if one other than the request's own is known.
        by: Option<Box<str>>,
    },
}

impl Cause {
    /// The bytes that the cause holds on the heap.
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Failed(failure) => size_of::<Failure>() + failure.reason.len(),
            Self::Undone { by: Some(manager) } => manager.len(),
            _ => 0,
        }
    }
}

/// A verb and a request path, with the causes for which its requests were forwarded.
///
/// The path is mostly that of one object. It can also be a collection, or a path such as `/apis`.
pub struct Target {
    verb: Verb,
    path: Box<str>,
    /// How many forwards each cause has had, in all and lately.
    pub causes: Vec<(Cause, Amount, Rate)>,
    /// How the repeats would fare with the flag of a [`Cause::FlagIsOff`].
    pub simulation: RemedySimulation,
    /// How many of the writes differed from all earlier ones.
    pub new_writes: u32,
    /// It is a list, and a later page of it has been asked for.
    pub has_pages: bool,
}

impl Target {
    /// Makes the target of `request`, with nothing counted yet.
    pub fn new(request: &Incoming<'_>) -> Self {
        let path = if request.route.is_resource() {
            canonical_path(request.route).into()
        } else {
            truncated(&decode_path(request.path))
        };
        Self {
            verb: request.route.verb,
            path,
            causes: Vec::new(),
            simulation: RemedySimulation::default(),
            new_writes: 0,
            has_pages: false,
        }
    }

    /// The decoded path, without a query.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The verb, and the parts of the path. Parses the path on each call.
    pub fn route(&self) -> Route<'_> {
        Route {
            verb: self.verb,
            ..Route::parse(&http::Method::GET, &self.path, "")
        }
    }

    /// Counts one forward. If there is no room for a new cause, the rarest one is forgotten.
    pub fn count(&mut self, cause: Cause, audit_bytes: u64, now: Instant) {
        if let Some((_, amount, rate)) = self.causes.iter_mut().find(|(known, ..)| *known == cause)
        {
            rate.add(1.0, now);
            amount.add_request(audit_bytes);
            return;
        }
        self.causes
            .sort_by_key(|(_, amount, _)| Reverse(amount.requests));
        self.causes.truncate(MAX_CAUSES_PER_TARGET - 1);
        // `weight` does not count spare capacity.
        self.causes.reserve_exact(1);
        let amount = Amount {
            requests: 1,
            audit_bytes,
        };
        let mut rate = Rate::new(RECENT, now);
        rate.add(1.0, now);
        self.causes.push((cause, amount, rate));
    }

    /// Whether a forward is counted under `cause`.
    pub fn has_cause(&self, cause: &Cause) -> bool {
        self.causes.iter().any(|(known, ..)| known == cause)
    }
}

impl Weighed for Target {
    fn weight(&self) -> usize {
        let cause_bytes: usize = self
            .causes
            .iter()
            .map(|(cause, ..)| size_of::<(Cause, Amount, Rate)>() + cause.heap_bytes())
            .sum();
        size_of::<Self>() + self.path.len() + cause_bytes
    }
}

/// The usual path for a route to a resource, with each segment cut to the length of a name.
fn canonical_path(route: &Route<'_>) -> String {
    let mut path = String::new();
    let mut push = |segment: &str| {
        if !segment.is_empty() {
            path.push('/');
            path.push_str(&truncated(segment));
        }
    };
    if route.resource.group.is_empty() {
        push("api");
    } else {
        push("apis");
        push(route.resource.group);
    }
    push(route.version);
    if !route.namespace.is_empty() {
        push("namespaces");
        push(route.namespace);
    }
    push(route.resource.plural);
    push(route.name);
    push(route.subresource);
    path
}
