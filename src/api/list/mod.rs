//! Reading a list or a table while it streams past.
//!
//! A list can be far larger than the sidecar's memory. Its metadata holds the list's version and,
//! if the list is paged, a `continue` token for the next page.
//!
//! # Invariants
//!
//! - At most one item is kept in memory, and only if it spans chunks.
//! - The result does not depend on where the network has cut the chunks.
//! - Each item, and the list's end, is emitted by the call that is fed its last byte. So a caller
//!   can take it in before the client could act on it.
//!
//! Start with [`ListReader`]. `json.rs` and `protobuf.rs` each have a state machine behind it.

mod json;
mod protobuf;

use json::JsonListReader;
use protobuf::ProtobufListReader;

use super::{
    ResourceVersion, Unreadable,
    media::Encoding,
    object::{ExpectedForm, Object},
};

/// What a list's metadata says.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ListEnd {
    /// The list's `resourceVersion`, if it is there and numeric.
    pub version: Option<ResourceVersion>,
    /// The `continue` token that asks for the next page. Empty on the last page.
    pub next_page: String,
}

/// What a [`ListReader`] has found.
#[derive(Debug)]
pub enum Listed<'a> {
    /// An item of a list, or the object in a table's row.
    Item(Object<'a>),
    /// The list's end, emitted as soon as a client could tell that no item follows.
    End(ListEnd),
}

/// Takes what a reader finds.
type Emit<'e> = &'e mut dyn FnMut(Listed<'_>);

/// Reads one list, or one page of a list, from a body that is not compressed.
pub enum ListReader {
    Json(JsonListReader),
    Protobuf(ProtobufListReader),
}

impl ListReader {
    /// A reader for `encoding`. Fails for YAML, which can't be read in pieces.
    pub fn new(encoding: Encoding, expected_form: ExpectedForm) -> Result<Self, Unreadable> {
        match encoding {
            Encoding::Json => Ok(Self::json(expected_form)),
            Encoding::Protobuf => Ok(Self::Protobuf(ProtobufListReader::new(expected_form))),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    /// A reader for JSON.
    pub fn json(expected_form: ExpectedForm) -> Self {
        Self::Json(JsonListReader::new(expected_form))
    }

    /// The bytes of memory that are kept between two chunks.
    pub fn held(&self) -> usize {
        match self {
            Self::Json(reader) => reader.held(),
            Self::Protobuf(reader) => reader.held(),
        }
    }

    /// Calls `emit` with each item that `chunk` completes, and at last with the list's end.
    ///
    /// After an error the position in the list is lost, and nothing more may be fed.
    pub fn feed(&mut self, chunk: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        match self {
            Self::Json(reader) => reader.feed(chunk, emit),
            Self::Protobuf(reader) => reader.feed(chunk, emit),
        }
    }
}
