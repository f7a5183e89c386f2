//! The JSON list reader.

use serde::Deserialize;

use super::{Emit, ListEnd, Listed, hold};
use crate::api::{
    ResourceVersion, Unreadable,
    json::{
        Scanner, {self},
    },
    media::Encoding,
    object::{Object, Origin, Shape},
};

/// The list without its items is small, so it is collected and parsed as a whole.
const MAX_OUTLINE: usize = 256 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// In the list's own members.
    Outline,
    /// In the array of items or rows, between two of them.
    Between,
    Item,
    Ended,
}

pub struct Reader {
    origin: Origin,
    place: Place,
    outline: Vec<u8>,
    /// Nesting within the outline, which is followed byte by byte.
    depth: usize,
    in_string: bool,
    escaping: bool,
    shape: Shape,
    is_table: bool,
    scanner: Scanner,
    partial_item: Vec<u8>,
}

#[derive(Deserialize)]
struct Outline {
    metadata: Metadata,
    #[serde(alias = "rows", deserialize_with = "Option::deserialize")]
    #[serde(rename = "items")]
    _items: Option<[(); 0]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    r#continue: String,
}

impl Reader {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            place: Place::Outline,
            outline: Vec::new(),
            depth: 0,
            in_string: false,
            escaping: false,
            shape: Shape::Other,
            is_table: false,
            scanner: Scanner::default(),
            partial_item: Vec::new(),
        }
    }

    pub fn held(&self) -> usize {
        self.outline.capacity() + self.partial_item.capacity()
    }

    pub fn feed(&mut self, mut chunk: &[u8], emit: Emit<'_>) -> Result<(), Unreadable> {
        while let Some(&byte) = chunk.first() {
            let mut used = 1;
            match (self.place, byte) {
                (Place::Item, _) | (Place::Between, b'{') => used = self.item(chunk, emit)?,
                (Place::Outline, _) | (Place::Between, b']') => self.outline(byte, emit)?,
                (Place::Between, b',') | (_, b' ' | b'\n' | b'\r' | b'\t') => {}
                _ => return Err(Unreadable),
            }
            chunk = &chunk[used..];
        }
        Ok(())
    }

    /// Returns how much of `chunk` belongs to the current item.
    fn item(&mut self, chunk: &[u8], emit: Emit<'_>) -> Result<usize, Unreadable> {
        let Some(end) = self.scanner.feed(chunk) else {
            self.place = Place::Item;
            return hold(&mut self.partial_item, chunk).map(|()| chunk.len());
        };
        let mut item = &chunk[..end];
        if !self.partial_item.is_empty() {
            hold(&mut self.partial_item, item)?;
            item = &self.partial_item;
        }
        emit(Listed::Item(match self.is_table {
            true => Object::row(item, &self.origin)?,
            false => Object::item(item, Encoding::Json, self.shape, &self.origin)?,
        }));
        self.partial_item.clear();
        self.place = Place::Between;
        Ok(end)
    }

    fn outline(&mut self, byte: u8, emit: Emit<'_>) -> Result<(), Unreadable> {
        self.place = Place::Outline;
        if byte.is_ascii_whitespace() && !self.in_string {
            return Ok(());
        }
        self.outline.push(byte);
        match byte {
            _ if self.outline.len() > MAX_OUTLINE || self.outline[0] != b'{' => {
                return Err(Unreadable);
            }
            _ if self.escaping => self.escaping = false,
            b'\\' => self.escaping = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.open(),
            b'}' | b']' if self.depth > 1 => self.depth -= 1,
            b'}' | b']' => self.end(emit)?,
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self) {
        self.depth += 1;
        let has_rows = self.outline.ends_with(br#""rows":["#);
        if self.depth == 2 && (has_rows || self.outline.ends_with(br#""items":["#)) {
            // Built-in kinds name the list's kind first. Custom ones name each item's.
            let kind = json::Members::find(&self.outline, b"kind").ok().flatten();
            let kind = kind.and_then(|text| json::string(json::value(text).ok()?).ok());
            self.shape = Shape::of_items(&kind.unwrap_or_default());
            self.is_table = has_rows;
            self.place = Place::Between;
        }
    }

    fn end(&mut self, emit: Emit<'_>) -> Result<(), Unreadable> {
        let Outline { metadata, .. } =
            serde_json::from_slice(&self.outline).map_err(|_| Unreadable)?;
        let version = ResourceVersion::parse(metadata.resource_version.as_bytes()).ok();
        emit(Listed::End(ListEnd {
            version,
            next_page: metadata.r#continue,
        }));
        self.place = Place::Ended;
        Ok(())
    }
}
