//! An entry of `metadata.managedFields`, which says who last wrote some of an object's fields.
//!
//! A write to `/status` gets an entry of its own, with `subresource: status`. An entry's time has a
//! resolution of one second. Both encodings spell the owned fields as JSON, such as `"f:metadata"`.

use std::hash::BuildHasher;

/// One entry of `managedFields`. It serves to explain a change, and no proof rests on it.
#[derive(Debug)]
pub struct Manager {
    /// The field manager's name, such as `kubectl-edit`.
    pub name: String,
    /// The entry is for writes through `/status`.
    pub is_for_status: bool,
    /// The entry is for `/status`, and yet owns a field of the metadata. A write to `/status` can
    /// set annotations, as the Deployment controller's does.
    pub owns_metadata: bool,
    /// The entry's time in seconds since 1970, or 0 if it has none.
    pub written_at: u64,
    /// A short hash of the whole entry, with its time.
    pub digest: u32,
}

impl Manager {
    /// `entry` is the whole entry, in either encoding.
    pub(super) fn new(name: &str, subresource: &[u8], written_at: u64, entry: &[u8]) -> Self {
        let is_for_status = subresource == b"status";
        Self {
            name: name.into(),
            is_for_status,
            owns_metadata: is_for_status && memchr::memmem::find(entry, b"f:metadata").is_some(),
            written_at,
            digest: foldhash::quality::FixedState::default().hash_one(entry) as u32,
        }
    }
}

/// The field managers that have provably written between two versions of an object, in the order of
/// `later`. It misses one that only removed fields, or that wrote twice within a second.
pub fn writers_since(earlier: &[Manager], later: &[Manager]) -> Vec<String> {
    let mut writers = Vec::new();
    for entry in later {
        let was_there = earlier.iter().any(|old| {
            old.name == entry.name
                && old.is_for_status == entry.is_for_status
                && old.written_at >= entry.written_at
        });
        if !was_there {
            writers.push(entry.name.clone());
        }
    }
    writers
}
