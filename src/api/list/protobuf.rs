//! Reading a list in protobuf.
//!
//! ```text
//! k8s\0 { 1: type, 2: { 1: { 2: resourceVersion, 3: continue }, 2: item, 2: item, … }, … }
//! ```
//!
//! The whole list is one field of the envelope. The reader takes that field's header alone, and
//! every other field whole. Items name no type, so their shape comes from the list's kind.

use super::{Emit, ListEnd, Listed};
use crate::api::{
    MAX_OBJECT, ResourceVersion, Unreadable,
    buffer::append_within,
    media::Encoding,
    object::{ExpectedForm, Object, Shape},
    protobuf::{self, Envelope, Header, MAGIC, field, find, find_text},
};

// The field numbers of a list's items, and of two fields in its metadata.
const ITEMS: u64 = 2;
const LIST_RESOURCE_VERSION: u64 = 2;
const CONTINUE: u64 = 3;

/// Where in the body the next byte is.
#[derive(Clone, Copy)]
enum Position {
    BeforeMagic,
    /// Among the envelope's fields, before the list. The shape is known once the type is read.
    InEnvelope {
        shape: Option<Shape>,
    },
    /// Among the list's fields, with `remaining` bytes of the list to come.
    InList {
        shape: Shape,
        remaining: usize,
    },
    /// After the list. The rest of the envelope is ignored.
    Ended,
}

/// The outcome of trying to read the next field or header.
enum Step {
    /// It was read, and took this many bytes.
    Used(usize),
    /// It can't be read with fewer bytes than this, which is more than there were.
    Needs(usize),
}

/// The state of reading one list in protobuf.
pub struct ProtobufListReader {
    expected_form: ExpectedForm,
    position: Position,
    /// The list's metadata, which comes first and is emitted last.
    end: ListEnd,
    /// The part of the current field that came in earlier chunks.
    partial: Vec<u8>,
}

impl ProtobufListReader {
    pub(super) fn new(expected_form: ExpectedForm) -> Self {
        Self {
            expected_form,
            position: Position::BeforeMagic,
            end: ListEnd::default(),
            partial: Vec::new(),
        }
    }

    pub(super) fn held(&self) -> usize {
        self.partial.capacity() + self.end.next_page.capacity()
    }

    pub(super) fn feed(&mut self, chunk: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        let mut chunk = self.finish_partial(chunk, emit)?;
        while !chunk.is_empty() {
            match self.step(chunk, emit)? {
                Step::Used(length) => chunk = &chunk[length..],
                Step::Needs(_) => return append_within(&mut self.partial, chunk, MAX_OBJECT),
            }
        }
        Ok(())
    }

    /// Completes the field that an earlier chunk has begun, copying no more of `chunk` than that
    /// takes. Returns the rest of `chunk`, which is empty if the field is still unfinished.
    fn finish_partial<'c>(
        &mut self,
        mut chunk: &'c [u8],
        emit: Emit<'_>,
    ) -> Result<&'c [u8], Unreadable> {
        let mut partial = std::mem::take(&mut self.partial);
        while !partial.is_empty() {
            match self.step(&partial, emit)? {
                // A step can look at more bytes than it uses, and those must stay.
                Step::Used(length) => {
                    partial.drain(..length);
                }
                Step::Needs(_) if chunk.is_empty() => break,
                Step::Needs(length) => {
                    let missing = length - partial.len();
                    let (taken, rest) = chunk.split_at(missing.min(chunk.len()));
                    append_within(&mut partial, taken, MAX_OBJECT)?;
                    chunk = rest;
                }
            }
        }
        self.partial = partial;
        Ok(chunk)
    }

    /// Reads the one thing that `bytes` starts with, if all of it is there.
    fn step(&mut self, bytes: &[u8], emit: Emit<'_>) -> Result<Step, Unreadable> {
        match self.position {
            Position::BeforeMagic => self.read_magic(bytes),
            Position::InEnvelope { shape } => self.read_envelope_field(bytes, shape, emit),
            Position::InList { shape, remaining } => {
                self.read_list_field(bytes, shape, remaining, emit)
            }
            Position::Ended => Ok(Step::Used(bytes.len())),
        }
    }

    fn read_magic(&mut self, bytes: &[u8]) -> Result<Step, Unreadable> {
        if bytes.len() < MAGIC.len() {
            return Ok(Step::Needs(MAGIC.len()));
        }
        if !bytes.starts_with(MAGIC) {
            return Err(Unreadable);
        }
        self.position = Position::InEnvelope { shape: None };
        Ok(Step::Used(MAGIC.len()))
    }

    fn read_envelope_field(
        &mut self,
        bytes: &[u8],
        shape: Option<Shape>,
        emit: Emit<'_>,
    ) -> Result<Step, Unreadable> {
        let Some(header) = protobuf::header(bytes)? else {
            return Ok(Step::Needs(bytes.len() + 1));
        };
        if header.number == Envelope::MESSAGE {
            // Without a shape, the envelope has named no type, or a type that is no list.
            let shape = shape.ok_or(Unreadable)?;
            self.continue_list(shape, header.value_length, emit);
            return Ok(Step::Used(header.length));
        }
        let Some(value) = whole_value(bytes, &header)? else {
            return Ok(Step::Needs(header.field_length()));
        };
        if header.number == Envelope::TYPE {
            let kind = Envelope::of_type(value, &[])?.kind;
            let shape = kind.ends_with("List").then(|| Shape::of_items(kind));
            self.position = Position::InEnvelope { shape };
        }
        Ok(Step::Used(header.field_length()))
    }

    fn read_list_field(
        &mut self,
        bytes: &[u8],
        shape: Shape,
        remaining: usize,
        emit: Emit<'_>,
    ) -> Result<Step, Unreadable> {
        let Some(header) = protobuf::header(bytes)? else {
            return Ok(Step::Needs(bytes.len() + 1));
        };
        let length = header.field_length();
        let Some(value) = whole_value(bytes, &header)? else {
            return Ok(Step::Needs(length));
        };
        match header.number {
            field::METADATA => {
                self.end = ListEnd {
                    version: ResourceVersion::parse(find(value, LIST_RESOURCE_VERSION)?).ok(),
                    next_page: find_text(value, CONTINUE)?.to_owned(),
                };
            }
            ITEMS => {
                let item = Object::item(value, Encoding::Protobuf, shape, &self.expected_form)?;
                emit(Listed::Item(item));
            }
            _ => {}
        }
        let remaining = remaining.checked_sub(length).ok_or(Unreadable)?;
        self.continue_list(shape, remaining, emit);
        Ok(Step::Used(length))
    }

    /// Expects `remaining` more bytes of the list, and ends the list if there are none.
    fn continue_list(&mut self, shape: Shape, remaining: usize, emit: Emit<'_>) {
        if remaining > 0 {
            self.position = Position::InList { shape, remaining };
        } else {
            self.position = Position::Ended;
            emit(Listed::End(std::mem::take(&mut self.end)));
        }
    }
}

/// The value of the field that `bytes` starts with. `None` if a part of it is still to come, and an
/// error if the field is too large to wait for.
fn whole_value<'a>(bytes: &'a [u8], header: &Header) -> Result<Option<&'a [u8]>, Unreadable> {
    let value = bytes.get(header.length..header.field_length());
    if value.is_none() && header.field_length() > MAX_OBJECT {
        return Err(Unreadable);
    }
    Ok(value)
}
