//! Whether an event is a **repeat**: one more turn of a loop or a fight. No other event is held.
//!
//! - An echo is a repeat if each field that it changes has changed in many recent echoes. So a step
//!   of a state machine passes, even on an object that also loops.
//! - Another writer's change is a repeat if that writer has made the very same change twice before,
//!   to fields that the operator keeps changing too. So a user's edit passes.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// A field is part of a loop if it has changed in this many of the last 64 echoes.
const LOOP_ECHOES: u32 = 10;
const MAX_FIELDS: usize = 64;
const REMEMBERED_CHANGES: usize = 12;
const EARLIER_REPEATS: usize = 2;
/// A person's edits are further apart.
const QUICK_CHANGE: Duration = Duration::from_millis(250);

/// How one version of an object differs from the one before.
pub struct FieldChanges {
    /// A hash of the path of each field that was set, changed or removed.
    pub paths: Vec<u32>,
    /// A hash of those paths, their new values, and the writer.
    pub digest: u64,
}

/// What has changed in one object lately.
#[derive(Default)]
pub struct RecentChanges {
    /// For each field's path, a bit for each of the last echoes that changed it.
    by_operator: Vec<(u32, u64)>,
    echoes: u32,
    /// The digests of the last changes by others.
    by_others: VecDeque<u64>,
    last_by_other: Option<Instant>,
}

impl RecentChanges {
    /// Takes in an echo, and says whether it is a repeat.
    pub fn add_echo(&mut self, changes: &FieldChanges) -> bool {
        self.echoes = self.echoes.saturating_add(1);
        for (_, echoes) in &mut self.by_operator {
            *echoes <<= 1;
        }
        self.by_operator.retain(|(_, echoes)| *echoes != 0);
        for path in &changes.paths {
            if let Some((_, echoes)) = self.by_operator.iter_mut().find(|field| field.0 == *path) {
                *echoes |= 1;
            } else if self.by_operator.len() < MAX_FIELDS {
                self.by_operator.push((*path, 1));
            }
        }
        self.are_all_in_loop(changes)
    }

    /// Takes in another writer's change, and says whether it is a repeat.
    pub fn add_other(&mut self, changes: &FieldChanges, now: Instant) -> bool {
        let is_known = self.is_known_from_others(changes);
        // A watch of metadata shows no field of an edit, so that all of one writer's look the same.
        let is_quick = self
            .last_by_other
            .replace(now)
            .is_some_and(|at| now - at < QUICK_CHANGE);
        if is_known || is_quick || !changes.paths.is_empty() {
            self.by_others.truncate(REMEMBERED_CHANGES - 1);
            self.by_others.push_front(changes.digest);
        }
        if is_known {
            return self.are_all_in_loop(changes);
        }
        // What someone else moves is no loop of the operator's. And the few steps that followed an
        // earlier edit must not add up with those that follow this one.
        self.by_operator.retain(|(path, echoes)| {
            !changes.paths.contains(path) && echoes.count_ones() >= LOOP_ECHOES
        });
        false
    }

    /// Whether another writer keeps making this change.
    pub fn is_known_from_others(&self, changes: &FieldChanges) -> bool {
        let same = self
            .by_others
            .iter()
            .filter(|digest| **digest == changes.digest);
        same.count() >= EARLIER_REPEATS
    }

    fn are_all_in_loop(&self, changes: &FieldChanges) -> bool {
        let is_in_loop = |path: &u32| {
            let mut fields = self.by_operator.iter();
            fields.any(|(own, echoes)| own == path && echoes.count_ones() >= LOOP_ECHOES)
        };
        self.echoes >= LOOP_ECHOES && changes.paths.iter().all(is_in_loop)
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        self.by_operator.capacity() * size_of::<(u32, u64)>()
            + self.by_others.capacity() * size_of::<u64>()
    }
}
