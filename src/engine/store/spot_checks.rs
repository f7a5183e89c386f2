//! The spot checks of the last `--verify-interval`. `rules/verification.rs` says what they are for.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::{
    api::ResourceVersion,
    engine::rules::verification::{SpotCheck, WriteGroup},
};

/// An operator that visits its oldest object first needs one. In a random order, a thousand objects
/// need about seven.
const MOST_IN_A_GROUP: usize = 8;
const GROUP_BYTES: usize =
    2 * size_of::<(WriteGroup, Vec<SpotCheck>)>() + MOST_IN_A_GROUP * size_of::<SpotCheck>();

/// The recent spot checks of each group of writes.
pub struct SpotChecks {
    groups: HashMap<WriteGroup, Vec<SpotCheck>>,
    interval: Duration,
    budget: usize,
}

impl SpotChecks {
    pub(super) fn new(interval: Duration, budget: usize) -> Self {
        Self {
            groups: HashMap::default(),
            interval,
            budget,
        }
    }

    /// Whether a check within the interval covers a proof on an object at `version`.
    pub fn cover(&self, group: WriteGroup, version: Option<ResourceVersion>, now: Instant) -> bool {
        let mut checks = self.groups.get(&group).into_iter().flatten();
        checks.any(|check| now - check.sent < self.interval && check.covers(version))
    }

    /// Keeps a check. Without room for it, each write of the group is its own check.
    pub fn add(&mut self, group: WriteGroup, check: SpotCheck) {
        if !self.groups.contains_key(&group) && self.bytes() + GROUP_BYTES > self.budget {
            return;
        }
        let checks = self.groups.entry(group).or_default();
        let is_superseded = |old: &SpotCheck| old.sent <= check.sent && check.covers(old.version);
        checks.retain(|old| !is_superseded(old));
        if checks.len() >= MOST_IN_A_GROUP {
            // The one on the youngest object covers the fewest others.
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
        self.groups.len() * GROUP_BYTES
    }
}
