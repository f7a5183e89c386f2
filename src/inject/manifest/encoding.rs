//! A file's bytes as text, and back in the same encoding.

/// Windows PowerShell saves redirected output as UTF-16, and kubectl reads that.
#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xff, 0xfe, ..] => Self::Utf16 { big_endian: false },
            [0xfe, 0xff, ..] => Self::Utf16 { big_endian: true },
            _ => Self::Utf8,
        }
    }

    /// The text with its byte-order mark. The error is the text before the first bad byte.
    pub fn decode(self, bytes: &[u8]) -> Result<String, String> {
        let Self::Utf16 { big_endian } = self else {
            return String::from_utf8(bytes.to_vec()).map_err(|error| {
                String::from_utf8_lossy(&bytes[..error.utf8_error().valid_up_to()]).into_owned()
            });
        };
        let (pairs, rest) = bytes.as_chunks();
        let unit = |pair: &[u8; 2]| match big_endian {
            true => u16::from_be_bytes(*pair),
            false => u16::from_le_bytes(*pair),
        };
        let mut text = String::new();
        for decoded in char::decode_utf16(pairs.iter().map(unit)) {
            match decoded {
                Ok(c) => text.push(c),
                Err(_) => return Err(text),
            }
        }
        if rest.is_empty() { Ok(text) } else { Err(text) }
    }

    pub fn encode(self, text: String) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into_bytes(),
            Self::Utf16 { big_endian: true } => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            Self::Utf16 { big_endian: false } => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
        }
    }
}
