//! Reading a list or a table as it streams past, holding at most one item.

mod json;
mod protobuf;

use super::{
    MAX_OBJECT, ResourceVersion, Unreadable, keep,
    media::Encoding,
    object::{Object, Origin},
};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ListEnd {
    pub version: Option<ResourceVersion>,
    /// The token for the next page; empty on the last.
    pub next_page: String,
}

#[derive(Debug)]
pub enum Listed<'a> {
    Item(Object<'a>),
    /// Emitted as soon as a client could tell that no item follows.
    End(ListEnd),
}

type Emit<'e> = &'e mut dyn FnMut(Listed<'_>);

pub enum ListReader {
    Json(json::Reader),
    Protobuf(protobuf::Reader),
}

impl ListReader {
    pub fn new(encoding: Encoding, origin: Origin) -> Result<Self, Unreadable> {
        match encoding {
            Encoding::Json => Ok(Self::json(origin)),
            Encoding::Protobuf => Ok(Self::Protobuf(protobuf::Reader::new(origin))),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    pub fn json(origin: Origin) -> Self {
        Self::Json(json::Reader::new(origin))
    }

    /// The memory that it keeps between two chunks.
    pub fn held(&self) -> usize {
        match self {
            Self::Json(reader) => reader.held(),
            Self::Protobuf(reader) => reader.held(),
        }
    }

    /// After an error the stream's position is lost.
    pub fn feed(&mut self, chunk: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        match self {
            Self::Json(reader) => reader.feed(chunk, emit),
            Self::Protobuf(reader) => reader.feed(chunk, emit),
        }
    }
}

fn hold(partial: &mut Vec<u8>, bytes: &[u8]) -> Result<(), Unreadable> {
    keep(partial, bytes, MAX_OBJECT)
}
