//! Which objects have had a child changed by someone else, which gives the operator a reason to write.
//!
//! During a rollout an operator copies each step of a Deployment's status into that of its owner.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// Names that share a counter only make a loop take longer to find.
const COUNTERS: usize = 8192;

/// Counts the changes of children by their owner's name. An owner reference or a label gives that,
/// and no resource.
pub struct ChildChanges(Box<[u8]>);

impl ChildChanges {
    pub fn new() -> Self {
        Self(vec![0; COUNTERS].into())
    }

    /// A child of `owner` has changed.
    pub fn add(&mut self, owner: &str) {
        let counter = &mut self.0[index(owner)];
        *counter = counter.wrapping_add(1);
    }

    /// A number that differs after each such change.
    pub fn count(&self, owner: &str) -> u8 {
        self.0[index(owner)]
    }
}

fn index(name: &str) -> usize {
    FixedState::default().hash_one(name) as usize % COUNTERS
}
