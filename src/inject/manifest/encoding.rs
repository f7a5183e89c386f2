//! Turns a file's bytes into text, and text back into the same encoding.
//!
//! Windows PowerShell saves redirected output as UTF-16, and kubectl reads that.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The character that a byte-order mark decodes to.
pub const BOM: char = '\u{feff}';

/// The text of a file.
pub struct Decoded {
    /// It starts with [`BOM`] if the file does, so that encoding it gives the same bytes again.
    pub text: String,
    pub encoding: &'static Encoding,
}

/// A file is not valid in its encoding.
#[derive(Debug, thiserror::Error)]
#[error("the text is neither UTF-8 nor UTF-16")]
pub struct DecodeError {
    /// The text before the first bad byte.
    pub valid_text: String,
}

/// Decodes `bytes` as their byte-order mark says, or as UTF-8 if they have none.
pub fn decode(bytes: &[u8]) -> Result<Decoded, DecodeError> {
    let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let mut decoder = encoding.new_decoder_without_bom_handling();
    // The decoder fills the string's capacity, and never grows it.
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.unwrap_or_default());
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    if result != DecoderResult::InputEmpty {
        return Err(DecodeError { valid_text: text });
    }
    Ok(Decoded { text, encoding })
}

/// Encodes `text` in an encoding that [`decode`] has returned. `encoding_rs` cannot write UTF-16.
pub fn encode(text: String, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        text.into_bytes()
    }
}
