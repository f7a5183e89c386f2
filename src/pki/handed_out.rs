//! The service-account tokens that the operator has been given, remembered across restarts.
//!
//! Being listed grants nothing. It lets a token that has been rotated out get local answers again,
//! once the apiserver has accepted it.
//!
//! The file has no header. It holds the first 16 bytes of each token's BLAKE3 hash, one after the
//! other.

use std::{fs, path::PathBuf};

use parking_lot::Mutex;

use super::{Access, FileError, write_atomically};

/// Enough for over a year of rotations. Beyond it, the token that has gone unused longest is
/// forgotten.
const MAX_TOKENS: usize = 16_384;

type Digest = [u8; 16];

/// The digests of the tokens that have been published to the operator.
pub struct HandedOut {
    path: PathBuf,
    /// In the order of their last use. Searches start at the end, where the tokens in use are.
    digests: Mutex<Vec<Digest>>,
}

impl HandedOut {
    /// Reads the list at `path`. A file that cannot be read counts as empty, which only costs
    /// forwards.
    pub fn open(path: PathBuf) -> Self {
        let stored = fs::read(&path).unwrap_or_default();
        let (digests, _incomplete) = stored.as_chunks();
        Self {
            path,
            digests: Mutex::new(digests.to_vec()),
        }
    }

    /// Adds `token` and stores the list. The token is listed from now on, even if storing fails.
    pub(super) fn add(&self, token: &[u8]) -> Result<(), FileError> {
        let digest = digest(token);
        let mut digests = self.digests.lock();
        if digests.iter().rev().any(|known| *known == digest) {
            return Ok(());
        }
        let excess = (digests.len() + 1).saturating_sub(MAX_TOKENS);
        digests.drain(..excess);
        digests.push(digest);
        write_atomically(&self.path, digests.as_flattened(), Access::Owner)
    }

    /// Whether `token` is listed. If it is, this counts as a use of it.
    pub fn contains(&self, token: &[u8]) -> bool {
        let digest = digest(token);
        let mut digests = self.digests.lock();
        let Some(index) = digests.iter().rposition(|known| *known == digest) else {
            return false;
        };
        // Moves the digest to the end.
        digests[index..].rotate_left(1);
        true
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
        let full: Vec<_> = (0..MAX_TOKENS)
            .map(|number| digest(number.to_string().as_bytes()))
            .collect();
        fs::write(&path, full.as_flattened()).unwrap();
        let tokens = HandedOut::open(path.clone());
        assert!(tokens.contains(b"0") && !tokens.contains(b"new"));
        tokens.add(b"new").unwrap();

        let tokens = HandedOut::open(path);
        assert!(tokens.contains(b"0") && tokens.contains(b"new") && !tokens.contains(b"1"));
    }
}
