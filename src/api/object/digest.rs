//! Digests of an object's state: all of it but `resourceVersion` and the managed fields' times.

pub type Digest = blake3::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digests {
    /// Everything but the status and who manages it.
    pub main: Digest,
    pub status: Digest,
}

/// How two versions of an object differ. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Nothing,
    /// The version and the managed fields' times.
    Version,
    Status,
    Other,
}

impl Digests {
    pub fn difference(self, other: Self) -> Difference {
        match (self.main == other.main, self.status == other.status) {
            (true, true) => Difference::Version,
            (true, false) => Difference::Status,
            (false, _) => Difference::Other,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Main,
    Status,
}

/// Short pieces are hashed faster together. Past this, they are not worth a copy.
const COLLECTED: usize = 64 * 1024;

/// Collects an object's pieces, which must be self-delimiting.
pub(super) struct Digester {
    /// What came before `content`, in a large object.
    hashed: [Option<Box<blake3::Hasher>>; 2],
    content: [Vec<u8>; 2],
    managers: [Vec<Vec<u8>>; 2],
}

impl Default for Digester {
    fn default() -> Self {
        // Room for a typical object, so that the buffer seldom grows.
        Self {
            hashed: Default::default(),
            content: [4096, 512].map(Vec::with_capacity),
            managers: Default::default(),
        }
    }
}

impl Digester {
    pub fn add(&mut self, part: Part, pieces: &[&[u8]]) {
        let content = &mut self.content[part as usize];
        for piece in pieces {
            if content.len() + piece.len() <= COLLECTED {
                content.extend_from_slice(piece);
            } else {
                let hasher = self.hashed[part as usize].get_or_insert_default();
                hasher.update(content).update(piece);
                content.clear();
            }
        }
    }

    pub fn add_manager(&mut self, subresource: &str, entry_without_time: Vec<u8>) {
        let part = if subresource == "status" {
            Part::Status
        } else {
            Part::Main
        };
        self.managers[part as usize].push(entry_without_time);
    }

    pub fn finish(mut self) -> Digests {
        Digests {
            main: self.digest(Part::Main),
            status: self.digest(Part::Status),
        }
    }

    fn digest(&mut self, part: Part) -> Digest {
        let mut managers = std::mem::take(&mut self.managers[part as usize]);
        // The apiserver orders the entries by time, which is no part of the state.
        managers.sort_unstable();
        for entry in managers {
            self.add(part, &[&entry.len().to_le_bytes(), &entry]);
        }
        let content = &self.content[part as usize];
        match &mut self.hashed[part as usize] {
            Some(hasher) => hasher.update(content).finalize(),
            None => blake3::hash(content),
        }
    }
}
