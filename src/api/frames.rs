//! Cutting a watch's bytes into frames, each of which holds one event.
//!
//! In JSON a frame is a line. In protobuf it is a big-endian length of four bytes, and then that
//! many bytes. The network cuts the stream anywhere, so a frame can span many chunks.

use super::{MAX_OBJECT, Unreadable, buffer::append_within, json, media::Encoding};

/// The bytes that the length of a protobuf frame takes.
pub(super) const LENGTH_PREFIX: usize = 4;
/// The buffer shrinks to this after a frame, so that a watch does not keep a large event's memory.
const KEPT_CAPACITY: usize = 16 * 1024;

/// Cuts one watch into frames. It copies only a frame that spans chunks.
pub struct Frames {
    encoding: Encoding,
    /// The start of the unfinished frame. Of a skipped frame, only [`LENGTH_PREFIX`] bytes stay.
    partial: Vec<u8>,
    /// How many bytes of the unfinished frame were dropped, after those in `partial`.
    skipped: usize,
}

impl Frames {
    /// For a watch that is at the start of a frame.
    pub fn new(encoding: Encoding) -> Self {
        Self {
            encoding,
            partial: Vec::new(),
            skipped: 0,
        }
    }

    /// Calls `emit` with each frame that `chunk` completes, including its newline or length prefix.
    ///
    /// After an error the position in the stream is lost, and nothing more may be fed.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        while !chunk.is_empty() {
            let Some(end) = self.frame_end(chunk)? else {
                return self.append(chunk);
            };
            let (last_piece, rest) = chunk.split_at(end);
            chunk = rest;
            if self.partial.is_empty() {
                emit(last_piece)?;
            } else if self.is_skipping() {
                self.skipped = 0;
                self.partial.clear();
            } else {
                self.append(last_piece)?;
                emit(&self.partial)?;
                self.partial.clear();
                self.partial.shrink_to(KEPT_CAPACITY);
            }
        }
        Ok(())
    }

    /// The bytes that are kept of the unfinished frame.
    pub fn partial(&self) -> &[u8] {
        &self.partial
    }

    /// The bytes of memory that are kept between two chunks.
    pub fn held(&self) -> usize {
        self.partial.capacity()
    }

    /// Drops the unfinished frame, which is then never emitted. Returns `false`, and drops nothing
    /// more, if that would free no bytes.
    pub fn skip(&mut self) -> bool {
        // The length prefix stays, since it tells where the next frame starts.
        let freed = self.partial.len().saturating_sub(LENGTH_PREFIX);
        self.skipped += freed;
        self.partial.truncate(LENGTH_PREFIX);
        self.partial.shrink_to_fit();
        freed > 0
    }

    /// Whether the next bytes belong to a frame that was dropped.
    pub fn is_skipping(&self) -> bool {
        self.skipped > 0
    }

    /// The unfinished frame, if it is whole JSON and lacks only its newline.
    pub fn unterminated(&self) -> Option<&[u8]> {
        if self.encoding != Encoding::Json || self.is_skipping() {
            return None;
        }
        let text = self.partial.trim_ascii();
        // This saves scanning a large event again after most of its chunks.
        if !text.ends_with(b"}") {
            return None;
        }
        json::value(text).ok()
    }

    /// The position in `chunk` after the current frame. `None` if the frame goes on past `chunk`.
    fn frame_end(&self, chunk: &[u8]) -> Result<Option<usize>, Unreadable> {
        match self.encoding {
            Encoding::Json => Ok(memchr::memchr(b'\n', chunk).map(|newline| newline + 1)),
            Encoding::Protobuf => self.protobuf_frame_end(chunk),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    fn protobuf_frame_end(&self, chunk: &[u8]) -> Result<Option<usize>, Unreadable> {
        if self.partial.len() + chunk.len() < LENGTH_PREFIX {
            return Ok(None);
        }
        // Even the prefix can span chunks.
        let prefix = self.partial.iter().chain(chunk).take(LENGTH_PREFIX);
        let length = prefix.fold(0, |length, byte| length << 8 | usize::from(*byte));
        if length > MAX_OBJECT {
            return Err(Unreadable);
        }
        let received = self.partial.len() + self.skipped;
        let missing = LENGTH_PREFIX + length - received;
        Ok((missing <= chunk.len()).then_some(missing))
    }

    /// Adds bytes to the unfinished frame, or only counts them if that frame was dropped.
    fn append(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        if self.is_skipping() {
            self.skipped = self.skipped.saturating_add(bytes.len());
            return Ok(());
        }
        append_within(&mut self.partial, bytes, MAX_OBJECT + LENGTH_PREFIX)
    }
}
