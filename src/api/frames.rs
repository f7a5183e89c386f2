//! Cutting a watch's bytes into frames: lines of JSON, or length-prefixed protobuf.

use super::{MAX_OBJECT, Unreadable, json, keep, media::Encoding};

pub(super) const LENGTH_PREFIX: usize = 4;
/// A buffer that a large event grew is not kept for the life of the watch.
const KEPT_CAPACITY: usize = 16 * 1024;

pub struct Frames {
    encoding: Encoding,
    partial: Vec<u8>,
    /// How much of the current frame was let go, after its first bytes.
    skipped: usize,
}

impl Frames {
    pub fn new(encoding: Encoding) -> Self {
        Self {
            encoding,
            partial: Vec::new(),
            skipped: 0,
        }
    }

    /// Emits each frame that `chunk` completes, with its newline or length prefix. After an error
    /// the stream's position is lost.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        while !chunk.is_empty() {
            let missing = self.missing(chunk)?;
            let Some(end) = missing.and_then(|missing| chunk.split_off(..missing)) else {
                return self.keep(chunk);
            };
            if self.partial.is_empty() {
                emit(end)?;
            } else if std::mem::take(&mut self.skipped) > 0 {
                self.partial.clear();
            } else {
                self.keep(end)?;
                emit(&self.partial)?;
                self.partial.clear();
                self.partial.shrink_to(KEPT_CAPACITY);
            }
        }
        Ok(())
    }

    pub fn partial(&self) -> &[u8] {
        &self.partial
    }

    pub fn held(&self) -> usize {
        self.partial.capacity()
    }

    /// Lets go of the current frame, which is then never emitted. `false` if that frees nothing.
    pub fn skip(&mut self) -> bool {
        let freed = self.partial.len().saturating_sub(LENGTH_PREFIX);
        self.skipped += freed;
        self.partial.truncate(LENGTH_PREFIX);
        self.partial.shrink_to_fit();
        freed > 0
    }

    pub fn is_skipping(&self) -> bool {
        self.skipped > 0
    }

    pub fn unterminated(&self) -> Option<&[u8]> {
        let text = self.partial.trim_ascii();
        let may_be_whole =
            self.encoding == Encoding::Json && text.ends_with(b"}") && !self.is_skipping();
        may_be_whole.then(|| json::value(text).ok()).flatten()
    }

    /// How many more bytes the current frame needs, if `chunk` tells.
    fn missing(&self, chunk: &[u8]) -> Result<Option<usize>, Unreadable> {
        match self.encoding {
            Encoding::Json => Ok(memchr::memchr(b'\n', chunk).map(|at| at + 1)),
            Encoding::Protobuf if self.partial.len() + chunk.len() < LENGTH_PREFIX => Ok(None),
            Encoding::Protobuf => {
                let prefix = self.partial.iter().chain(chunk).take(LENGTH_PREFIX);
                match prefix.fold(0, |length, byte| length << 8 | usize::from(*byte)) {
                    length if length > MAX_OBJECT => Err(Unreadable),
                    length => Ok(Some(
                        LENGTH_PREFIX + length - self.partial.len() - self.skipped,
                    )),
                }
            }
            Encoding::Yaml => Err(Unreadable),
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        if self.is_skipping() {
            self.skipped = self.skipped.saturating_add(bytes.len());
            return Ok(());
        }
        keep(&mut self.partial, bytes, MAX_OBJECT + LENGTH_PREFIX)
    }
}
