//! Cutting text from the log to a length that is safe to keep.

/// Kubernetes allows a name 253 bytes.
const MAX_NAME_BYTES: usize = 512;
const MAX_URI_BYTES: usize = 8 << 10;

/// For a user's name, an audit id or an object's name.
pub fn truncate_name(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

/// For a request's path and query.
pub fn truncate_uri(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_URI_BYTES)]
}
