//! The service-account tokens that the operator has been given, remembered across restarts.
//!
//! Being listed grants nothing. It lets a token that has been rotated out get local answers again,
//! once the apiserver has accepted it.

use std::{fs, path::PathBuf};

use parking_lot::Mutex;

use super::{Access, FileError, write_atomically};

/// Over a year of rotations. Past it, the one that has gone unused longest is forgotten.
const REMEMBERED: usize = 16_384;

type Digest = [u8; 16];

pub struct HandedOut {
    /// The digests one after the other, so that they outlast a restart.
    path: PathBuf,
    /// The last to be used comes last, and so is found first.
    digests: Mutex<Vec<Digest>>,
}

impl HandedOut {
    pub fn open(path: PathBuf) -> Self {
        let stored = fs::read(&path).unwrap_or_default();
        let digests = Mutex::new(stored.as_chunks().0.to_vec());
        Self { path, digests }
    }

    /// It counts from now on, even if it cannot be stored.
    pub(super) fn add(&self, token: &[u8]) -> Result<(), FileError> {
        let (digest, mut digests) = (digest(token), self.digests.lock());
        if digests.iter().rev().any(|known| *known == digest) {
            return Ok(());
        }
        let excess = (digests.len() + 1).saturating_sub(REMEMBERED);
        digests.drain(..excess);
        digests.push(digest);
        write_atomically(&self.path, digests.as_flattened(), Access::Owner)
    }

    pub fn contains(&self, token: &[u8]) -> bool {
        let (digest, mut digests) = (digest(token), self.digests.lock());
        let found = digests.iter().rposition(|known| *known == digest);
        found.inspect(|at| digests[*at..].rotate_left(1)).is_some()
    }
}

fn digest(token: &[u8]) -> Digest {
    let mut digest = Digest::default();
    blake3::Hasher::new()
        .update(token)
        .finalize_xof()
        .fill(&mut digest);
    digest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_in_use_outlasts_a_restart_and_any_number_of_later_ones() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("tokens");
        let full: Vec<_> = (0..REMEMBERED)
            .map(|it| digest(it.to_string().as_bytes()))
            .collect();
        fs::write(&path, full.as_flattened()).unwrap();
        let tokens = HandedOut::open(path.clone());
        assert!(tokens.contains(b"0") && !tokens.contains(b"new"));
        tokens.add(b"new").unwrap();

        let tokens = HandedOut::open(path);
        assert!(tokens.contains(b"0") && tokens.contains(b"new") && !tokens.contains(b"1"));
    }
}
