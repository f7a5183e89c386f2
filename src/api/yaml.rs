//! Reading YAML in bounded memory, however far its aliases expand.

use serde::de::DeserializeOwned;

use super::Unreadable;

/// What a node takes in a tree, with its share of its parent's table.
const NODE: usize = 128;
/// A scalar is held by the parser and by the tree, and may then be written out.
const COPIES: usize = 4;

/// Takes about `room` bytes at most. What aliases repeat counts each time.
pub fn read<T: DeserializeOwned>(text: &[u8], room: usize) -> Result<T, Unreadable> {
    let (nodes, bytes) = (room / 2 / NODE, room / COPIES);
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: nodes,
            max_total_scalar_bytes: bytes,
            max_recorded_anchor_events: nodes / COPIES,
            max_recorded_anchor_bytes: bytes / COPIES,
        },
        // An error would copy a part of the text, which nobody reads.
        with_snippet: false,
    };
    serde_saphyr::from_slice_with_options(text, options).map_err(|_| Unreadable)
}
