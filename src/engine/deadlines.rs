//! A time for each of some objects, namespaces or resources, in bounded memory.

use std::time::Instant;

use foldhash::HashMap;

use super::key::{Kinds, ScopeHash};

/// Past this many, one deadline covers everything.
const MAX_DEADLINES: usize = 4096;

#[derive(Default)]
pub struct Deadlines {
    by_reach: HashMap<ScopeHash, Instant>,
    /// Most questions are about a later time, and so need no hashing.
    latest: Option<Instant>,
}

impl Deadlines {
    pub fn extend(&mut self, reach: ScopeHash, until: Instant) {
        let is_full = self.by_reach.len() >= MAX_DEADLINES;
        let reach = if is_full { Kinds::All.reach() } else { reach };
        let deadline = self.by_reach.entry(reach).or_insert(until);
        *deadline = until.max(*deadline);
        self.latest = self.latest.max(Some(until));
    }

    /// Whether `time` is before the deadline of any of `reaches`, which must include that of all.
    pub fn is_ahead<I: IntoIterator<Item = ScopeHash>>(
        &self,
        reaches: impl FnOnce() -> I,
        time: Instant,
    ) -> bool {
        let is_ahead = |reach| self.by_reach.get(&reach).is_some_and(|until| time < *until);
        self.latest > Some(time) && reaches().into_iter().any(is_ahead)
    }

    /// Drops those that no question about `time` or later needs.
    pub fn expire(&mut self, time: Instant) {
        self.by_reach.retain(|_, until| time < *until);
    }
}
