//! A buffer for looking ahead in a stream, in a bounded amount of memory.

use std::io::{self, Read};

/// The longest record that is read whole. A request and its reply can each be 3 MiB.
pub const MAX_RECORD_BYTES: usize = 8 << 20;
/// Lines are read in chunks small enough to stay in the processor's cache.
const CHUNK_BYTES: usize = 128 << 10;

/// A sliding window over a stream. Callers peek at the next bytes, and then consume some.
pub struct Window<R> {
    /// `None` once the stream has ended or failed.
    input: Option<R>,
    /// `buffer[start..end]` has been read and not yet consumed.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// `buffer[start..searched]` has no newline. Searching it again after each record would take
    /// quadratic time for a file that is one long line.
    searched: usize,
    /// How many bytes of the stream have been consumed.
    pub position: u64,
    /// The error that ended the stream early. The bytes before the error can still be read.
    pub failure: Option<io::Error>,
}

impl<R: Read> Window<R> {
    /// Creates a window at the start of `input`.
    pub fn new(input: R) -> Self {
        Self {
            input: Some(input),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            searched: 0,
            position: 0,
            failure: None,
        }
    }

    /// Returns the next [`MAX_RECORD_BYTES`] bytes, or all that are left.
    pub fn peek(&mut self) -> &[u8] {
        if self.end - self.start < MAX_RECORD_BYTES {
            // Read twice what is needed, or each record would move the whole buffer.
            self.fill(2 * MAX_RECORD_BYTES);
        }
        &self.buffer[self.start..self.end.min(self.start + MAX_RECORD_BYTES)]
    }

    /// Returns the rest of the current line with its newline, up to [`MAX_RECORD_BYTES`].
    /// The result is empty only at the end of the stream.
    pub fn peek_line(&mut self) -> &[u8] {
        loop {
            let limit = self.end.min(self.start + MAX_RECORD_BYTES);
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..limit]) {
                self.searched += offset;
                return &self.buffer[self.start..=self.searched];
            }
            self.searched = limit;
            let length = limit - self.start;
            if length == MAX_RECORD_BYTES || self.input.is_none() {
                return &self.buffer[self.start..limit];
            }
            self.fill(CHUNK_BYTES.max(2 * length));
        }
    }

    /// Moves past `length` bytes, which must be no more than the last peek returned.
    pub fn consume(&mut self, length: usize) {
        self.start += length;
        self.searched = self.searched.max(self.start);
        self.position += length as u64;
    }

    /// Moves past the next newline, however far away it is.
    pub fn skip_line(&mut self) {
        loop {
            let line = self.peek_line();
            let length = line.len();
            let is_end_of_line = line.is_empty() || line.ends_with(b"\n");
            self.consume(length);
            if is_end_of_line {
                return;
            }
        }
    }

    /// Reads until `wanted` unconsumed bytes are in the buffer, or the stream ends.
    fn fill(&mut self, wanted: usize) {
        let Some(input) = &mut self.input else {
            return;
        };
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.searched -= self.start;
        self.start = 0;
        while self.end < wanted {
            let chunk_end = wanted.min(self.end + CHUNK_BYTES);
            if self.buffer.len() < chunk_end {
                self.buffer.resize(chunk_end, 0);
            }
            match input.read(&mut self.buffer[self.end..chunk_end]) {
                Ok(0) => {
                    self.input = None;
                    return;
                }
                Ok(length) => self.end += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.input = None;
                    self.failure = Some(error);
                    return;
                }
            }
        }
    }
}
