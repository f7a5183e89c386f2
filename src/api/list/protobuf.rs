//! The protobuf list reader.

use super::{Emit, ListEnd, Listed, hold};
use crate::api::{
    MAX_OBJECT, ResourceVersion, Unreadable,
    media::Encoding,
    object::{Object, Origin, Shape},
    protobuf::{
        Envelope, MAGIC, find, find_text, {self},
    },
};

const LIST_METADATA: u64 = 1;
const LIST_ITEM: u64 = 2;

#[derive(Clone, Copy)]
enum Place {
    Magic,
    Envelope,
    /// In the list message, with this many bytes of it to come.
    List(usize),
    Ended,
}

enum Step {
    Used(usize),
    /// Nothing can be done with fewer bytes than this.
    Needs(usize),
}

pub struct Reader {
    origin: Origin,
    place: Place,
    shape: Option<Shape>,
    end: ListEnd,
    partial: Vec<u8>,
}

impl Reader {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            place: Place::Magic,
            shape: None,
            end: ListEnd::default(),
            partial: Vec::new(),
        }
    }

    pub fn held(&self) -> usize {
        self.partial.capacity() + self.end.next_page.capacity()
    }

    pub fn feed(&mut self, mut chunk: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        let mut partial = std::mem::take(&mut self.partial);
        while !partial.is_empty() {
            match self.step(&partial, emit)? {
                Step::Used(length) => drop(partial.drain(..length)),
                Step::Needs(_) if chunk.is_empty() => break,
                Step::Needs(length) => {
                    let (taken, rest) = chunk.split_at(chunk.len().min(length - partial.len()));
                    hold(&mut partial, taken)?;
                    chunk = rest;
                }
            }
        }
        while !chunk.is_empty() {
            match self.step(chunk, emit)? {
                Step::Used(length) => chunk = &chunk[length..],
                Step::Needs(_) => hold(&mut partial, std::mem::take(&mut chunk))?,
            }
        }
        self.partial = partial;
        Ok(())
    }

    fn step(&mut self, bytes: &[u8], emit: Emit<'_>) -> Result<Step, Unreadable> {
        let remaining = match self.place {
            Place::Ended => return Ok(Step::Used(bytes.len())),
            Place::Magic if bytes.len() < MAGIC.len() => return Ok(Step::Needs(MAGIC.len())),
            Place::Magic => {
                bytes.strip_prefix(MAGIC).ok_or(Unreadable)?;
                self.place = Place::Envelope;
                return Ok(Step::Used(MAGIC.len()));
            }
            Place::Envelope => None,
            Place::List(remaining) => Some(remaining),
        };
        let Some(header) = protobuf::header(bytes)? else {
            return Ok(Step::Needs(bytes.len() + 1));
        };
        if remaining.is_none() && header.number == Envelope::MESSAGE {
            self.shape.ok_or(Unreadable)?;
            self.expect(header.value_length, emit);
            return Ok(Step::Used(header.length));
        }
        let length = header.length + header.value_length;
        let Some(value) = bytes.get(header.length..length) else {
            return if length > MAX_OBJECT {
                Err(Unreadable)
            } else {
                Ok(Step::Needs(length))
            };
        };
        self.field(header.number, value, emit)?;
        if let Some(remaining) = remaining {
            self.expect(remaining.checked_sub(length).ok_or(Unreadable)?, emit);
        }
        Ok(Step::Used(length))
    }

    fn field(&mut self, number: u64, value: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        match (self.place, number) {
            (Place::Envelope, Envelope::TYPE) => {
                let kind = Envelope::of_type(value, &[])?.kind;
                self.shape = kind.ends_with("List").then(|| Shape::of_items(kind));
            }
            (Place::List(_), LIST_METADATA) => {
                let version = ResourceVersion::parse(find(value, 2)?).ok();
                self.end = ListEnd {
                    version,
                    next_page: find_text(value, 3)?.to_owned(),
                };
            }
            (Place::List(_), LIST_ITEM) => {
                let shape = self.shape.ok_or(Unreadable)?;
                emit(Listed::Item(Object::item(
                    value,
                    Encoding::Protobuf,
                    shape,
                    &self.origin,
                )?));
            }
            _ => {}
        }
        Ok(())
    }

    fn expect(&mut self, remaining: usize, emit: Emit<'_>) {
        self.place = Place::List(remaining);
        if remaining == 0 {
            self.place = Place::Ended;
            emit(Listed::End(std::mem::take(&mut self.end)));
        }
    }
}
