//! BLAKE3 for input that comes in many short pieces, which are hashed faster together.

/// Past this many bytes, joining pieces saves less than copying them costs.
const MAX_BUFFERED: usize = 64 * 1024;

/// Gives the hash of all its input joined together, however that input was cut up.
pub(super) struct BufferedHasher {
    /// Has taken all the input before `buffer`. Only a large input needs it.
    hasher: Option<Box<blake3::Hasher>>,
    buffer: Vec<u8>,
}

impl BufferedHasher {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self {
            hasher: None,
            buffer: Vec::with_capacity(capacity),
        }
    }

    #[inline]
    pub(super) fn update(&mut self, piece: &[u8]) {
        if self.buffer.len() + piece.len() <= MAX_BUFFERED {
            self.buffer.extend_from_slice(piece);
            return;
        }
        let hasher = self.hasher.get_or_insert_default();
        hasher.update(&self.buffer).update(piece);
        self.buffer.clear();
    }

    pub(super) fn finalize(self) -> blake3::Hash {
        match self.hasher {
            Some(mut hasher) => hasher.update(&self.buffer).finalize(),
            None => blake3::hash(&self.buffer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_does_not_depend_on_how_the_input_is_cut() {
        let input: Vec<u8> = (0..3 * MAX_BUFFERED).map(|n| (n % 251) as u8).collect();
        for length in [0, 100, MAX_BUFFERED, MAX_BUFFERED + 1, input.len()] {
            for piece in [7, MAX_BUFFERED - 1, MAX_BUFFERED + 1] {
                let mut hasher = BufferedHasher::with_capacity(0);
                for piece in input[..length].chunks(piece) {
                    hasher.update(piece);
                }
                assert_eq!(hasher.finalize(), blake3::hash(&input[..length]));
            }
        }
    }
}
