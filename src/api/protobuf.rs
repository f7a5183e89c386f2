//! Reading and writing Kubernetes protobuf without a schema.
//!
//! Typed Go clients use protobuf for built-in kinds. A body is the four bytes [`MAGIC`] and then an
//! [`Envelope`], which names the type and holds the object's own message:
//!
//! ```text
//! k8s\0 { 1: { 1: apiVersion, 2: kind }, 2: { 1: metadata, 2: …, 3: … } }
//! ```
//!
//! The metadata is field 1 of every kind, and its own fields have the same numbers everywhere.
//!
//! A message is a sequence of fields. Each field starts with a tag: a varint that holds the field's
//! number and, in its lowest three bits, a wire type that says how to find the field's end.
//! Strings, bytes and nested messages share one wire type, so only a schema can tell them apart.

use super::Unreadable;

/// The bytes that every body in protobuf starts with.
pub const MAGIC: &[u8] = b"k8s\0";

/// The most bytes that a varint of 64 bits takes.
const MAX_VARINT_LENGTH: usize = 10;

mod wire_type {
    /// How many of a tag's lowest bits hold the wire type.
    pub const BITS: u32 = 3;
    pub const MASK: u64 = 0b111;

    pub const VARINT: u64 = 0;
    pub const FIXED_64: u64 = 1;
    pub const LENGTH_DELIMITED: u64 = 2;
    pub const FIXED_32: u64 = 5;
}

/// The field numbers that all kinds share.
pub mod field {
    /// An object's or a list's `metadata`.
    pub const METADATA: u64 = 1;
    /// An object's `spec`, in a kind that has one.
    pub const SPEC: u64 = 2;
    /// An object's `status`, in a kind that has just metadata, spec and status.
    pub const STATUS: u64 = 3;

    /// `metadata.name`.
    pub const NAME: u64 = 1;
    /// `metadata.namespace`.
    pub const NAMESPACE: u64 = 3;
    /// `metadata.uid`.
    pub const UID: u64 = 5;
    /// `metadata.resourceVersion`.
    pub const RESOURCE_VERSION: u64 = 6;
    /// `metadata.generation`.
    pub const GENERATION: u64 = 7;
    /// `metadata.creationTimestamp`.
    pub const CREATION_TIMESTAMP: u64 = 8;
    /// `metadata.deletionTimestamp`.
    pub const DELETION_TIMESTAMP: u64 = 9;
    /// `metadata.deletionGracePeriodSeconds`.
    pub const DELETION_GRACE_PERIOD: u64 = 10;
    /// One entry of the map `metadata.labels`.
    pub const LABELS: u64 = 11;
    /// One entry of the map `metadata.annotations`.
    pub const ANNOTATIONS: u64 = 12;
    /// One element of `metadata.ownerReferences`.
    pub const OWNER_REFERENCES: u64 = 13;
    /// One element of `metadata.finalizers`.
    pub const FINALIZERS: u64 = 14;
    /// One element of `metadata.managedFields`.
    pub const MANAGED_FIELDS: u64 = 17;

    /// `name` in an element of `ownerReferences`.
    pub const OWNER_NAME: u64 = 3;
    /// One element of `dryRun` in `DeleteOptions`.
    pub const DRY_RUN: u64 = 5;

    /// The key in a map's entry.
    pub const KEY: u64 = 1;
    /// The value in a map's entry.
    pub const VALUE: u64 = 2;

    /// `manager` in an element of `managedFields`.
    pub const MANAGER_NAME: u64 = 1;
    /// `time` in an element of `managedFields`.
    pub const MANAGER_TIME: u64 = 4;
    /// `subresource` in an element of `managedFields`.
    pub const MANAGER_SUBRESOURCE: u64 = 8;

    /// The seconds since 1970 in a timestamp.
    pub const SECONDS: u64 = 1;
    /// The nanoseconds beyond those.
    pub const NANOS: u64 = 2;
}

/// One field of a message.
pub struct Field<'a> {
    pub number: u64,
    /// The content of a string or a nested message, or the bytes that encode a number.
    pub value: &'a [u8],
    /// The whole field, from its tag to its end.
    pub encoded: &'a [u8],
}

impl Field<'_> {
    /// The field's value, if its wire type is varint.
    pub fn as_number(&self) -> Option<u64> {
        let first_byte_of_tag = u64::from(*self.encoded.first()?);
        if first_byte_of_tag & wire_type::MASK != wire_type::VARINT {
            return None;
        }
        let varint = varint(self.value).ok()??;
        Some(varint.value)
    }
}

/// What precedes a field's value: its tag and, for a string or a message, its length.
pub struct Header {
    /// The field's number.
    pub number: u64,
    /// The bytes that the header itself takes.
    pub length: usize,
    /// The bytes that the value takes.
    pub value_length: usize,
}

impl Header {
    /// The bytes that the whole field takes. [`header`] has checked that this does not overflow.
    pub fn field_length(&self) -> usize {
        self.length + self.value_length
    }
}

/// A decoded variable-length integer.
pub struct Varint {
    pub value: u64,
    /// The bytes that it took.
    pub length: usize,
}

/// Decodes the varint at the start of `bytes`. `None` if they end before the varint does.
pub fn varint(bytes: &[u8]) -> Result<Option<Varint>, Unreadable> {
    let mut value = 0;
    for (index, byte) in bytes.iter().enumerate() {
        if index == MAX_VARINT_LENGTH {
            return Err(Unreadable);
        }
        // Each byte holds seven bits, lowest first. Its top bit says that another byte follows.
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            let length = index + 1;
            return Ok(Some(Varint { value, length }));
        }
    }
    Ok(None)
}

/// Decodes the header at the start of `bytes`. `None` if they end before the field's size is known.
pub fn header(bytes: &[u8]) -> Result<Option<Header>, Unreadable> {
    let Some(tag) = varint(bytes)? else {
        return Ok(None);
    };
    let after_tag = &bytes[tag.length..];
    let mut length = tag.length;
    let value_length = match tag.value & wire_type::MASK {
        wire_type::VARINT => {
            let Some(number) = varint(after_tag)? else {
                return Ok(None);
            };
            number.length
        }
        wire_type::LENGTH_DELIMITED => {
            let Some(prefix) = varint(after_tag)? else {
                return Ok(None);
            };
            length += prefix.length;
            usize::try_from(prefix.value).map_err(|_| Unreadable)?
        }
        wire_type::FIXED_64 => 8,
        wire_type::FIXED_32 => 4,
        _ => return Err(Unreadable),
    };
    if length.checked_add(value_length).is_none() {
        return Err(Unreadable);
    }
    Ok(Some(Header {
        number: tag.value >> wire_type::BITS,
        length,
        value_length,
    }))
}

/// The fields of `message`, in order. A malformed field gives an error, which is the last item.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Unreadable>> {
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        let field = first_field(message);
        message = match &field {
            Ok(field) => &message[field.encoded.len()..],
            Err(Unreadable) => &[],
        };
        Some(field)
    })
}

#[inline]
fn first_field(message: &[u8]) -> Result<Field<'_>, Unreadable> {
    let header = header(message)?.ok_or(Unreadable)?;
    let encoded = message.get(..header.field_length()).ok_or(Unreadable)?;
    Ok(Field {
        number: header.number,
        value: &encoded[header.length..],
        encoded,
    })
}

/// The value of the first field with that number. An absent field is empty, as protobuf defines.
pub fn find(message: &[u8], number: u64) -> Result<&[u8], Unreadable> {
    for field in fields(message) {
        let field = field?;
        if field.number == number {
            return Ok(field.value);
        }
    }
    Ok(&[])
}

/// As [`find`], for a string.
pub fn find_text(message: &[u8], number: u64) -> Result<&str, Unreadable> {
    str::from_utf8(find(message, number)?).map_err(|_| Unreadable)
}

/// As [`find`], for an integer. `None` if the field is absent.
pub fn find_number(message: &[u8], number: u64) -> Result<Option<u64>, Unreadable> {
    let varint = varint(find(message, number)?)?;
    Ok(varint.map(|varint| varint.value))
}

/// Appends a field that holds a string or a nested message.
pub fn put(out: &mut Vec<u8>, number: u64, value: &[u8]) {
    put_varint(out, number << wire_type::BITS | wire_type::LENGTH_DELIMITED);
    put_varint(out, value.len() as u64);
    out.extend_from_slice(value);
}

/// Appends a field that holds an integer.
pub fn put_number(out: &mut Vec<u8>, number: u64, value: u64) {
    put_varint(out, number << wire_type::BITS | wire_type::VARINT);
    put_varint(out, value);
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The wrapper that names a message's type. Kubernetes calls it `runtime.Unknown`.
pub struct Envelope<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    /// The object or the list itself.
    pub message: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// The number of the field that holds the API version and the kind.
    pub const TYPE: u64 = 1;
    /// The number of the field that holds the message.
    pub const MESSAGE: u64 = 2;
    const CONTENT_ENCODING: u64 = 3;
    const CONTENT_TYPE: u64 = 4;

    // The fields inside `TYPE`.
    const API_VERSION: u64 = 1;
    const KIND: u64 = 2;

    /// Reads a whole body, which starts with [`MAGIC`].
    pub fn open(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let bytes = bytes.strip_prefix(MAGIC).ok_or(Unreadable)?;
        Self::of_type(find(bytes, Self::TYPE)?, find(bytes, Self::MESSAGE)?)
    }

    /// Makes an envelope from the values of its fields [`TYPE`](Self::TYPE) and
    /// [`MESSAGE`](Self::MESSAGE).
    pub fn of_type(type_meta: &'a [u8], message: &'a [u8]) -> Result<Self, Unreadable> {
        Ok(Self {
            api_version: find_text(type_meta, Self::API_VERSION)?,
            kind: find_text(type_meta, Self::KIND)?,
            message,
        })
    }

    /// Writes a whole body, as the apiserver would.
    pub fn seal(&self) -> Vec<u8> {
        let mut type_meta = Vec::new();
        put(
            &mut type_meta,
            Self::API_VERSION,
            self.api_version.as_bytes(),
        );
        put(&mut type_meta, Self::KIND, self.kind.as_bytes());
        let mut out = MAGIC.to_vec();
        put(&mut out, Self::TYPE, &type_meta);
        put(&mut out, Self::MESSAGE, self.message);
        // The apiserver writes these two although they are empty.
        put(&mut out, Self::CONTENT_ENCODING, b"");
        put(&mut out, Self::CONTENT_TYPE, b"");
        out
    }
}
