//! One forwarded write speaks for others of its sort.
//!
//! A proof that is older than the interval is used only if a spot check speaks for it. If none
//! does, its request is forwarded. When that gets the same reply as before, it is both a new proof
//! and a spot check. When it doesn't, all proofs of the resource are invalidated.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::api::{ResourceVersion, id::Id, route::Route};

/// An operator that visits its oldest object first needs one. In a random order, a thousand
/// objects need about seven.
const MOST_IN_A_GROUP: usize = 8;

/// The writes that admission can tell apart only by their objects: a webhook or a policy selects
/// by resource, API version, operation and namespace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WriteGroup(Id);

impl WriteGroup {
    pub fn of(route: &Route<'_>) -> Self {
        Self(Id::of((
            route.resource,
            route.version,
            route.subresource,
            route.verb,
            route.namespace,
        )))
    }
}

/// A proven request was forwarded, and got the reply of its proof.
#[derive(Clone, Copy)]
pub struct SpotCheck {
    pub sent: Instant,
    /// That of its object. `None` for a create that fails, which never reaches storage.
    pub version: Option<ResourceVersion>,
}

impl SpotCheck {
    /// An object that was written after a new key or webhook no longer shows that change, while an
    /// older one would. So a check speaks only for objects that are no older than its own.
    fn speaks_for(&self, version: Option<ResourceVersion>) -> bool {
        self.version <= version
    }
}

pub struct SpotChecks {
    groups: HashMap<WriteGroup, Vec<SpotCheck>>,
    interval: Duration,
    room: usize,
}

impl SpotChecks {
    const GROUP_BYTES: usize =
        2 * size_of::<(WriteGroup, Vec<SpotCheck>)>() + MOST_IN_A_GROUP * size_of::<SpotCheck>();

    pub fn new(interval: Duration, room: usize) -> Self {
        Self {
            groups: HashMap::default(),
            interval,
            room,
        }
    }

    /// Whether a check within the interval speaks for a proof on an object at `version`.
    pub fn speak_for(
        &self,
        group: WriteGroup,
        version: Option<ResourceVersion>,
        now: Instant,
    ) -> bool {
        let mut checks = self.groups.get(&group).into_iter().flatten();
        checks.any(|check| now - check.sent < self.interval && check.speaks_for(version))
    }

    /// Without room for it, each write of the group is its own check.
    pub fn add(&mut self, group: WriteGroup, check: SpotCheck) {
        if !self.groups.contains_key(&group) && self.bytes() + Self::GROUP_BYTES > self.room {
            return;
        }
        let checks = self.groups.entry(group).or_default();
        checks.retain(|old| !(old.sent <= check.sent && check.speaks_for(old.version)));
        if checks.len() >= MOST_IN_A_GROUP {
            // The one on the youngest object speaks for the fewest others.
            checks.sort_by_key(|check| check.version);
            checks.pop();
        }
        checks.push(check);
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.groups.retain(|_, checks| {
            checks.retain(|check| now - check.sent < self.interval);
            !checks.is_empty()
        });
    }

    pub(super) fn bytes(&self) -> usize {
        self.groups.len() * Self::GROUP_BYTES
    }
}
