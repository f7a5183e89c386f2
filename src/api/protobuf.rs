//! Reading Kubernetes protobuf without a schema.

use super::Unreadable;

pub const MAGIC: &[u8] = b"k8s\0";
const VARINT: u64 = 0;
const LENGTH_DELIMITED: u64 = 2;

/// Field numbers of an object, its metadata, and a managed-fields entry.
pub mod field {
    pub const METADATA: u64 = 1;
    pub const STATUS: u64 = 3;

    pub const NAME: u64 = 1;
    pub const NAMESPACE: u64 = 3;
    pub const UID: u64 = 5;
    pub const RESOURCE_VERSION: u64 = 6;
    pub const GENERATION: u64 = 7;
    pub const CREATION_TIMESTAMP: u64 = 8;
    pub const DELETION_TIMESTAMP: u64 = 9;
    pub const LABELS: u64 = 11;
    pub const ANNOTATIONS: u64 = 12;
    pub const OWNER_REFERENCES: u64 = 13;
    pub const MANAGED_FIELDS: u64 = 17;

    /// Of a map's entry.
    pub const KEY: u64 = 1;
    pub const VALUE: u64 = 2;

    pub const MANAGER_NAME: u64 = 1;
    pub const MANAGER_TIME: u64 = 4;
    pub const MANAGER_SUBRESOURCE: u64 = 8;
}

pub struct Field<'a> {
    pub number: u64,
    /// The content of a string or message; a number's own bytes.
    pub value: &'a [u8],
    /// The whole field, with its tag.
    pub encoded: &'a [u8],
}

impl Field<'_> {
    /// `None` unless it is a varint.
    pub fn as_number(&self) -> Option<u64> {
        if u64::from(self.encoded.first()? & 7) != VARINT {
            return None;
        }
        let (number, _) = varint(self.value).ok()??;
        Some(number)
    }
}

/// What precedes a field's value.
pub struct Header {
    pub number: u64,
    pub length: usize,
    pub value_length: usize,
}

/// A varint and its length, or `None` if `bytes` ends first.
pub fn varint(bytes: &[u8]) -> Result<Option<(u64, usize)>, Unreadable> {
    let mut value = 0;
    for (index, byte) in bytes.iter().enumerate() {
        if index == 10 {
            return Err(Unreadable);
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return Ok(Some((value, index + 1)));
        }
    }
    Ok(None)
}

/// The header at the start of `bytes`, or `None` if they end first.
pub fn header(bytes: &[u8]) -> Result<Option<Header>, Unreadable> {
    let Some((tag, tag_length)) = varint(bytes)? else {
        return Ok(None);
    };
    let next = || varint(&bytes[tag_length..]);
    let lengths = match tag & 7 {
        VARINT => next()?.map(|(_, length)| (tag_length, length as u64)),
        1 => Some((tag_length, 8)),
        LENGTH_DELIMITED => next()?.map(|(value, length)| (tag_length + length, value)),
        5 => Some((tag_length, 4)),
        _ => return Err(Unreadable),
    };
    let Some((length, value_length)) = lengths else {
        return Ok(None);
    };
    let value_length = usize::try_from(value_length).map_err(|_| Unreadable)?;
    length.checked_add(value_length).ok_or(Unreadable)?;
    Ok(Some(Header {
        number: tag >> 3,
        length,
        value_length,
    }))
}

pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Unreadable>> {
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        let field = header(message).ok().flatten().and_then(|header| {
            let encoded = message.split_off(..header.length + header.value_length)?;
            Some(Field {
                number: header.number,
                value: &encoded[header.length..],
                encoded,
            })
        });
        if field.is_none() {
            message = &[];
        }
        Some(field.ok_or(Unreadable))
    })
}

/// The value of the first field with that number. Protobuf takes an absent field for empty.
pub fn find(message: &[u8], number: u64) -> Result<&[u8], Unreadable> {
    for field in fields(message) {
        let field = field?;
        if field.number == number {
            return Ok(field.value);
        }
    }
    Ok(&[])
}

pub fn find_text(message: &[u8], number: u64) -> Result<&str, Unreadable> {
    str::from_utf8(find(message, number)?).map_err(|_| Unreadable)
}

/// Appends a string or message field.
pub fn put(out: &mut Vec<u8>, number: u64, value: &[u8]) {
    put_varint(out, number << 3 | LENGTH_DELIMITED);
    put_varint(out, value.len() as u64);
    out.extend_from_slice(value);
}

pub fn put_number(out: &mut Vec<u8>, number: u64, value: u64) {
    put_varint(out, number << 3);
    put_varint(out, value);
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The wrapper that names a message's type.
pub struct Envelope<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub message: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub const TYPE: u64 = 1;
    pub const MESSAGE: u64 = 2;

    pub fn open(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let bytes = bytes.strip_prefix(MAGIC).ok_or(Unreadable)?;
        Self::of_type(find(bytes, Self::TYPE)?, find(bytes, Self::MESSAGE)?)
    }

    pub fn of_type(type_meta: &'a [u8], message: &'a [u8]) -> Result<Self, Unreadable> {
        Ok(Self {
            api_version: find_text(type_meta, 1)?,
            kind: find_text(type_meta, 2)?,
            message,
        })
    }

    pub fn seal(&self) -> Vec<u8> {
        let mut type_meta = Vec::new();
        put(&mut type_meta, 1, self.api_version.as_bytes());
        put(&mut type_meta, 2, self.kind.as_bytes());
        let mut out = MAGIC.to_vec();
        put(&mut out, Self::TYPE, &type_meta);
        put(&mut out, Self::MESSAGE, self.message);
        // The apiserver writes its empty content encoding and content type too.
        put(&mut out, 3, b"");
        put(&mut out, 4, b"");
        out
    }
}
