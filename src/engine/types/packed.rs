//! A kept object, compressed against another of its kind. Most of the two is the same text.

use std::sync::Arc;

use bytes::Bytes;

/// A larger object is kept as it is, since each answer would have to unpack it.
pub const LARGEST_PACKED: usize = 16 * 1024;

/// The bytes of one object, which all packed objects of its resource and form share.
pub type Dictionary = Arc<[u8]>;

/// The bytes of an object.
pub enum Packed {
    Plain(Bytes),
    Lz4 { block: Box<[u8]>, length: usize },
}

impl Packed {
    /// Keeps `bytes`, which [`Self::unpack`] gives back for the same dictionary.
    pub fn new(bytes: Vec<u8>, dictionary: &Dictionary) -> Self {
        if bytes.len() > LARGEST_PACKED {
            return Self::Plain(bytes.into_boxed_slice().into());
        }
        let block = lz4_flex::block::compress_with_dict(&bytes, dictionary);
        Self::Lz4 {
            // A copy, since shrinking in place would leave a hole beside each block.
            block: block.as_slice().into(),
            length: bytes.len(),
        }
    }

    /// `None` would mean a fault in the compression.
    pub fn unpack(&self, dictionary: &Dictionary) -> Option<Bytes> {
        match self {
            Self::Plain(bytes) => Some(bytes.clone()),
            Self::Lz4 { block, length } => {
                let bytes = lz4_flex::block::decompress_with_dict(block, *length, dictionary);
                bytes.ok().map(Bytes::from)
            }
        }
    }

    /// The memory that it takes, without the dictionary.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Lz4 { block, .. } => block.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::seeded(200))]

        #[test]
        fn any_bytes_come_back(dictionary in "[ab]{0,300}", text in "[abc]{0,300}", copies in 1..100usize) {
            let (dictionary, bytes) = (dictionary.as_bytes().into(), text.repeat(copies).into_bytes());
            prop_assert_eq!(Packed::new(bytes.clone(), &dictionary).unpack(&dictionary).unwrap(), bytes);
        }
    }
}
