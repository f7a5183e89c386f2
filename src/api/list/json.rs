//! Reading a list or a table in JSON.
//!
//! The apiserver orders a list's members in two ways:
//!
//! ```text
//! built-in kinds   {"kind":"PodList","apiVersion":…,"metadata":{…},"items":[…]}
//! custom kinds     {"apiVersion":…,"items":[…],"kind":"ThingList","metadata":{…}}
//! ```
//!
//! So the metadata may come last. The items of a custom kind name their own type, and those of a
//! built-in kind don't. A table has `rows` in place of `items`.
//!
//! Each item is cut out and emitted. What remains is the list's outline, such as
//! `{"kind":"PodList","metadata":{…},"items":[]}`. That is small, so it is collected and then
//! parsed.

use serde::Deserialize;

use super::{Emit, ListEnd, Listed};
use crate::api::{
    MAX_OBJECT, ResourceVersion, Unreadable,
    buffer::append_within,
    json::{self, Scanner},
    media::Encoding,
    object::{ExpectedForm, Object, Shape},
};

/// The size in bytes of the largest outline that is read.
const MAX_OUTLINE: usize = 256 * 1024;

/// Where in the list the next byte is.
#[derive(Clone, Copy)]
enum Position {
    /// Outside the array of items.
    InOutline,
    /// In the array of items, before or after an item.
    BetweenItems,
    /// In an item that has begun in an earlier chunk.
    InItem,
    /// After the list's closing brace.
    Ended,
}

/// What the array holds.
#[derive(Clone, Copy)]
enum Elements {
    /// Objects, which have this shape unless they name their own type.
    Items(Shape),
    TableRows,
}

/// The state of reading one list in JSON.
pub struct JsonListReader {
    expected_form: ExpectedForm,
    position: Position,
    outline: Outline,
    elements: Elements,
    /// Finds the end of the current item.
    scanner: Scanner,
    /// The part of the current item that came in earlier chunks.
    partial_item: Vec<u8>,
}

impl JsonListReader {
    pub(super) fn new(expected_form: ExpectedForm) -> Self {
        Self {
            expected_form,
            position: Position::InOutline,
            outline: Outline::default(),
            elements: Elements::Items(Shape::Other),
            scanner: Scanner::default(),
            partial_item: Vec::new(),
        }
    }

    pub(super) fn held(&self) -> usize {
        self.outline.text.capacity() + self.partial_item.capacity()
    }

    pub(super) fn feed(&mut self, mut chunk: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        while let Some(&byte) = chunk.first() {
            let used = match (self.position, byte) {
                (Position::InItem, _) | (Position::BetweenItems, b'{') => {
                    self.read_item(chunk, emit)?
                }
                (Position::InOutline, _) | (Position::BetweenItems, b']') => {
                    self.read_outline(byte, emit)?;
                    1
                }
                (Position::BetweenItems, b',') | (_, b' ' | b'\n' | b'\r' | b'\t') => 1,
                _ => return Err(Unreadable),
            };
            chunk = &chunk[used..];
        }
        Ok(())
    }

    /// Reads the part of `chunk` that belongs to the current item, and returns its length.
    fn read_item(&mut self, chunk: &[u8], emit: Emit<'_>) -> Result<usize, Unreadable> {
        let Some(end) = self.scanner.feed(chunk) else {
            self.position = Position::InItem;
            append_within(&mut self.partial_item, chunk, MAX_OBJECT)?;
            return Ok(chunk.len());
        };
        let text = if self.partial_item.is_empty() {
            &chunk[..end]
        } else {
            append_within(&mut self.partial_item, &chunk[..end], MAX_OBJECT)?;
            &self.partial_item
        };
        let object = match self.elements {
            Elements::Items(shape) => {
                Object::item(text, Encoding::Json, shape, &self.expected_form)?
            }
            Elements::TableRows => Object::row(text, &self.expected_form)?,
        };
        emit(Listed::Item(object));
        self.partial_item.clear();
        self.position = Position::BetweenItems;
        Ok(end)
    }

    fn read_outline(&mut self, byte: u8, emit: Emit<'_>) -> Result<(), Unreadable> {
        match self.outline.push(byte)? {
            OutlineProgress::GoesOn => self.position = Position::InOutline,
            OutlineProgress::ArrayOpened(elements) => {
                self.elements = elements;
                self.position = Position::BetweenItems;
            }
            OutlineProgress::Complete => {
                emit(Listed::End(self.outline.parse()?));
                self.position = Position::Ended;
            }
        }
        Ok(())
    }
}

/// The list without its items and without white space, collected byte by byte.
#[derive(Default)]
struct Outline {
    text: Vec<u8>,
    /// How many brackets are open. The list's own members are at depth 1.
    depth: usize,
    in_string: bool,
    /// The last byte was a backslash that escapes the next.
    escaping: bool,
}

/// What one more byte has done to the outline.
enum OutlineProgress {
    GoesOn,
    /// The byte has opened the array of items or rows.
    ArrayOpened(Elements),
    /// The byte has closed the list.
    Complete,
}

impl Outline {
    fn push(&mut self, byte: u8) -> Result<OutlineProgress, Unreadable> {
        if byte.is_ascii_whitespace() && !self.in_string {
            return Ok(OutlineProgress::GoesOn);
        }
        self.text.push(byte);
        if self.text.len() > MAX_OUTLINE || !self.text.starts_with(b"{") {
            return Err(Unreadable);
        }
        if self.escaping {
            self.escaping = false;
            return Ok(OutlineProgress::GoesOn);
        }
        match byte {
            b'\\' => self.escaping = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                if let Some(elements) = self.opened_array() {
                    return Ok(OutlineProgress::ArrayOpened(elements));
                }
            }
            b'}' | b']' if self.depth > 1 => self.depth -= 1,
            b'}' | b']' => return Ok(OutlineProgress::Complete),
            _ => {}
        }
        Ok(OutlineProgress::GoesOn)
    }

    /// What the array holds, if the last byte has opened the list's own `items` or `rows`.
    fn opened_array(&self) -> Option<Elements> {
        if self.depth != 2 {
            None
        } else if self.text.ends_with(br#""rows":["#) {
            Some(Elements::TableRows)
        } else if self.text.ends_with(br#""items":["#) {
            Some(Elements::Items(self.shape_of_items()))
        } else {
            None
        }
    }

    fn shape_of_items(&self) -> Shape {
        match json::string_member(&self.text, b"kind") {
            Ok(Some(kind)) => Shape::of_items(&kind),
            // A list of a custom kind has not named its kind yet. Each of its items names its own.
            Ok(None) | Err(Unreadable) => Shape::Other,
        }
    }

    /// Reads the complete outline.
    fn parse(&self) -> Result<ListEnd, Unreadable> {
        let list: EmptyList = serde_json::from_slice(&self.text).map_err(|_| Unreadable)?;
        Ok(ListEnd {
            version: ResourceVersion::parse(list.metadata.resource_version.as_bytes()).ok(),
            next_page: list.metadata.r#continue,
        })
    }
}

/// What a complete outline must look like.
#[derive(Deserialize)]
struct EmptyList {
    metadata: ListMetadata,
    /// This must be there, so that no other object passes for an empty list. It may be `null` or
    /// `[]`. Without `deserialize_with`, serde would take a missing field for `None`.
    #[serde(rename = "items", alias = "rows")]
    #[serde(deserialize_with = "Option::deserialize")]
    _items: Option<[(); 0]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: String,
}
