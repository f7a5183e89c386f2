//! Hashes with a fixed seed, so that one log always gives one result.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

/// Returns a hash that serves as a map's key in place of `value`.
pub fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Returns a shorter hash, for what is stored with every request.
pub fn digest(value: impl Hash) -> u32 {
    hash(value) as u32
}
