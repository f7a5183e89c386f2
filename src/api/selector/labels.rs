//! An object's labels, kept in one allocation.
//!
//! The apiserver allows neither `=` nor `,` in a label's key or value, so those can separate them.

/// An object's labels, stored as `key=value,key=value,`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(String);

impl Labels {
    /// Adds a label whose key is not there yet.
    pub fn add(&mut self, key: &str, value: &str) {
        self.0.extend([key, "=", value, ","]);
    }

    /// The bytes of heap memory that the labels take.
    pub fn bytes(&self) -> usize {
        self.0.capacity()
    }

    /// Each label as `key=value`.
    pub fn pairs(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(',')
    }

    /// The value of the label `key`.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.pairs()
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}
