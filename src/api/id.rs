//! A short name for a value, where taking two values for one would be a wrong answer.

use std::hash::{Hash, Hasher};

/// A cryptographic hash, so nobody can pick an object's name to collide with another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id([u8; 16]);

impl Id {
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = Blake3(blake3::Hasher::new());
        value.hash(&mut hasher);
        let mut id = [0; 16];
        id.copy_from_slice(&hasher.0.finalize().as_bytes()[..16]);
        Self(id)
    }
}

struct Blake3(blake3::Hasher);

impl Hasher for Blake3 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let mut start = [0; 8];
        self.0.finalize_xof().fill(&mut start);
        u64::from_le_bytes(start)
    }
}
