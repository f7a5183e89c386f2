//! Reading YAML in bounded memory.
//!
//! An apply may be sent as YAML, and a client may ask for YAML replies. Aliases let a short
//! document expand to a huge tree, so the limit is on the tree and not on the text.

use serde::de::DeserializeOwned;

use super::Unreadable;

/// The bytes that one node takes in a tree, with its share of its parent's table.
const NODE_SIZE: usize = 128;
/// How many copies of a scalar to allow for. The parser and the tree each hold one, and the tree
/// may then be written out.
const COPIES: usize = 4;

/// Parses `text` in about `room` bytes of memory at most. What an alias repeats counts each time.
pub fn read<T: DeserializeOwned>(text: &[u8], room: usize) -> Result<T, Unreadable> {
    let max_nodes = room / 2 / NODE_SIZE;
    let max_scalar_bytes = room / COPIES;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: max_nodes,
            max_total_scalar_bytes: max_scalar_bytes,
            max_recorded_anchor_events: max_nodes / COPIES,
            max_recorded_anchor_bytes: max_scalar_bytes / COPIES,
        },
        // An error would copy a part of the text, which nobody reads.
        with_snippet: false,
    };
    serde_saphyr::from_slice_with_options(text, options).map_err(|_| Unreadable)
}

/// Converts `text` to compact JSON, within the same limit as [`read`].
pub(super) fn to_json(text: &[u8], room: usize) -> Result<Vec<u8>, Unreadable> {
    let tree: serde_json::Value = read(text, room)?;
    Ok(tree.to_string().into_bytes())
}
