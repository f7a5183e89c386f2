//! Tells whether a file of JSON was cut off before its end.

use std::io::{self, Read};

use crate::api::json::Scanner;

/// How a file begins, which says how it must end.
#[derive(Clone, Copy)]
pub enum Opening {
    Array,
    IndentedObject,
    /// An object that begins on its first line. That is either the whole export, or the first of many lines.
    CompactObject,
    Other,
}

impl Opening {
    /// `start` is the first bytes of the file.
    pub fn of(start: &[u8]) -> Self {
        match start.trim_ascii_start() {
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Self::Array,
            [b'{', b'\r' | b'\n', ..] => Self::IndentedObject,
            [b'{', ..] => Self::CompactObject,
            _ => Self::Other,
        }
    }
}

/// Passes a file on, and notes how it ends.
pub struct Ending<R> {
    input: R,
    /// Follows the first object or array. `None` once that has closed.
    first_value: Option<Scanner>,
    has_newline: bool,
    /// The last byte that is not white space.
    last_byte: Option<u8>,
}

impl<R> Ending<R> {
    /// `input` must be at the start of the file.
    pub fn new(input: R) -> Self {
        Self {
            input,
            first_value: Some(Scanner::default()),
            has_newline: false,
            last_byte: None,
        }
    }

    /// Whether the file, which has been read to its end, stops inside its outermost value.
    ///
    /// A file of lines never does: without its end it is just a shorter log.
    pub fn is_unfinished(&self, opening: Opening) -> bool {
        let is_first_open = self.first_value.is_some();
        match opening {
            Opening::Array => is_first_open || self.last_byte != Some(b']'),
            Opening::IndentedObject => is_first_open || self.last_byte != Some(b'}'),
            Opening::CompactObject => is_first_open && !self.has_newline,
            Opening::Other => false,
        }
    }
}

impl<R: Read> Read for Ending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let piece = &buffer[..length];
        self.first_value
            .take_if(|scanner| scanner.feed(piece).is_some());
        self.has_newline = self.has_newline || piece.contains(&b'\n');
        self.last_byte = piece.trim_ascii_end().last().copied().or(self.last_byte);
        Ok(length)
    }
}
