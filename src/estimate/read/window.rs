//! Looking ahead in a stream, in a fixed amount of memory.

use std::io::{self, Read};

/// A request and its reply can each be 3 MiB.
pub const LONGEST_RECORD: usize = 8 << 20;

pub struct Window<R> {
    /// `None` after its end.
    input: Option<R>,
    buffer: Vec<u8>,
    start: usize,
    /// There is no newline from `start` up to here. Without it, a file of one line takes square time.
    searched: usize,
    /// How much of the stream lies before `start`.
    pub position: u64,
    /// What ended the stream early. All that came before it is still shown.
    pub failure: Option<io::Error>,
}

impl<R: Read> Window<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: Some(input),
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            position: 0,
            failure: None,
        }
    }

    /// The next [`LONGEST_RECORD`] bytes, or all that are left.
    pub fn ahead(&mut self) -> &[u8] {
        if self.buffer.len() - self.start < LONGEST_RECORD
            && let Some(input) = &mut self.input
        {
            self.buffer.drain(..self.start);
            self.searched -= std::mem::take(&mut self.start);
            let room = 3 * LONGEST_RECORD - self.buffer.len();
            let read = input.take(room as u64).read_to_end(&mut self.buffer);
            if !read.as_ref().is_ok_and(|length| *length == room) {
                (self.input, self.failure) = (None, read.err());
            }
        }
        let rest = &self.buffer[self.start..];
        &rest[..rest.len().min(LONGEST_RECORD)]
    }

    /// What is ahead, and the length of its first line with the newline.
    pub fn line(&mut self) -> (&[u8], usize) {
        let end = self.ahead().len() + self.start;
        let newline = memchr::memchr(b'\n', &self.buffer[self.searched..end]);
        self.searched = newline.map_or(end, |at| self.searched + at);
        let length = self.searched - self.start + usize::from(newline.is_some());
        (&self.buffer[self.start..end], length)
    }

    /// At most what was ahead.
    pub fn pass(&mut self, length: usize) {
        self.start += length;
        self.searched = self.searched.max(self.start);
        self.position += length as u64;
    }

    /// However long it is.
    pub fn pass_line(&mut self) {
        loop {
            let (ahead, length) = self.line();
            let is_last = ahead[..length].last().is_none_or(|byte| *byte == b'\n');
            self.pass(length);
            if is_last {
                return;
            }
        }
    }
}
