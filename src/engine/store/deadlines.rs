//! A time for each of some objects, namespaces or resources, in bounded memory.

use std::time::Instant;

use foldhash::HashMap;

use crate::engine::types::ScopeHash;

/// Past this many, one deadline covers everything.
const MAX_DEADLINES: usize = 4096;

/// Deadlines by scope. Each only ever moves later.
#[derive(Default)]
pub struct Deadlines {
    by_scope: HashMap<ScopeHash, Instant>,
    /// Most questions are about a later time than this, and so need no hashing.
    latest: Option<Instant>,
}

impl Deadlines {
    /// Whether this many more scopes would each get a deadline of their own.
    pub fn has_room_for(&self, scopes: usize) -> bool {
        self.by_scope.len() + scopes <= MAX_DEADLINES
    }

    /// Moves the scope's deadline to `until`, unless it is later already.
    pub fn extend(&mut self, mut scope: ScopeHash, until: Instant) {
        if !self.has_room_for(1) {
            scope = ScopeHash::EVERYTHING;
        }
        let deadline = self.by_scope.entry(scope).or_insert(until);
        *deadline = until.max(*deadline);
        self.latest = self.latest.max(Some(until));
    }

    /// Whether the deadline of any of `scopes` is after `time`. They must include
    /// [`ScopeHash::EVERYTHING`], which a full table falls back on.
    pub fn is_ahead<I: IntoIterator<Item = ScopeHash>>(
        &self,
        scopes: impl FnOnce() -> I,
        time: Instant,
    ) -> bool {
        let is_ahead = |scope| self.by_scope.get(&scope).is_some_and(|until| time < *until);
        self.latest > Some(time) && scopes().into_iter().any(is_ahead)
    }

    /// Drops the deadlines that no question about `time` or later needs.
    pub fn expire(&mut self, time: Instant) {
        self.by_scope.retain(|_, until| time < *until);
    }
}
