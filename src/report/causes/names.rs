//! Bounding the length of names that come from a request.

/// The length of the longest valid name of a Kubernetes object.
const MAX_NAME_BYTES: usize = 253;

/// Copies as much of `name` as a valid name can have, so that a client cannot make the proxy keep more.
pub fn truncated(name: &str) -> Box<str> {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()
}
