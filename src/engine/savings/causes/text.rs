//! Bounding the names that the network supplies.

/// The longest valid name.
const LONGEST: usize = 253;

pub fn clipped(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(LONGEST)].into()
}
