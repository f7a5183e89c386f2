//! Looking ahead in a stream, in a fixed amount of memory.

use std::io::{
    Read, {self},
};

/// A request and its reply can each be 3 MiB.
pub const LONGEST_RECORD: usize = 8 << 20;
/// Lines are read in pieces that stay in the processor's cache.
const PIECE: usize = 128 << 10;

pub struct Window<R> {
    /// `None` after its end.
    input: Option<R>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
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
            end: 0,
            searched: 0,
            position: 0,
            failure: None,
        }
    }

    /// The next [`LONGEST_RECORD`] bytes, or all that are left.
    pub fn ahead(&mut self) -> &[u8] {
        if self.end - self.start < LONGEST_RECORD {
            // Twice that, or each record would move the whole window.
            self.fill(2 * LONGEST_RECORD);
        }
        &self.buffer[self.start..self.end.min(self.start + LONGEST_RECORD)]
    }

    /// The next line with its newline, as far as it is [`Self::ahead`]. Empty at the end.
    pub fn line(&mut self) -> &[u8] {
        loop {
            let end = self.end.min(self.start + LONGEST_RECORD);
            let newline = memchr::memchr(b'\n', &self.buffer[self.searched..end]);
            self.searched = newline.map_or(end, |at| self.searched + at);
            let length = self.searched - self.start + usize::from(newline.is_some());
            if newline.is_some() || length == LONGEST_RECORD || self.input.is_none() {
                return &self.buffer[self.start..][..length];
            }
            self.fill(PIECE.max(2 * length));
        }
    }

    /// Until this much is ahead, or the stream ends.
    fn fill(&mut self, length: usize) {
        let Some(input) = &mut self.input else {
            return;
        };
        self.buffer.copy_within(self.start..self.end, 0);
        (self.end, self.searched, self.start) =
            (self.end - self.start, self.searched - self.start, 0);
        while self.end < length {
            let end = length.min(self.end + PIECE);
            self.buffer.resize(self.buffer.len().max(end), 0);
            match input.read(&mut self.buffer[self.end..end]) {
                Ok(read @ 1..) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                ended => {
                    (self.input, self.failure) = (None, ended.err());
                    return;
                }
            }
        }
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
            let line = self.line();
            let (length, is_last) = (line.len(), line.last().is_none_or(|byte| *byte == b'\n'));
            self.pass(length);
            if is_last {
                return;
            }
        }
    }
}
