//! A short identifier for a value, for where taking two values for one would give a wrong answer.

use std::hash::{Hash, Hasher};

/// 128 bits of a value's BLAKE3 hash.
///
/// The hash is cryptographic, so nobody can pick an object's name to collide with another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id([u8; 16]);

impl Id {
    /// The id of `value`. It depends on Rust's `Hash`, so it must not outlive the process.
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = Blake3(blake3::Hasher::new());
        value.hash(&mut hasher);
        let mut id = [0; 16];
        id.copy_from_slice(&hasher.0.finalize().as_bytes()[..16]);
        Self(id)
    }
}

/// Lets any type that implements `Hash` write itself into BLAKE3.
struct Blake3(blake3::Hasher);

impl Hasher for Blake3 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    // The trait requires this, but 64 bits are too few for an `Id`.
    fn finish(&self) -> u64 {
        let mut start = [0; 8];
        self.0.finalize_xof().fill(&mut start);
        u64::from_le_bytes(start)
    }
}
