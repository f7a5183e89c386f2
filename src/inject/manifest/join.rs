//! Joins several files of manifests into one.

use super::encoding::{self, BOM};

/// Joins the outputs of [`rewrite`](super::rewrite()) into one stream of YAML, in UTF-8.
pub fn join<'a>(files: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut stream = String::new();
    for file in files {
        // A file that does not decode has already failed in `rewrite`.
        let text = encoding::decode(file).map_or_else(|_| String::new(), |decoded| decoded.text);
        stream += "---\n";
        stream += text.trim_start_matches(BOM);
        if !text.ends_with('\n') {
            stream.push('\n');
        }
    }
    stream.into_bytes()
}
