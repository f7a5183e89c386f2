//! Inflating a gzip stream piece by piece, in bounded memory and time.
//!
//! The apiserver gzips a large reply when the client accepts that. A gzip stream may be several
//! members, one after another.

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};

use super::{MAX_OBJECT, Unreadable};

/// The size of gzip's window, as a power of two.
const WINDOW_BITS: u8 = 15;
/// The most output that is handed on at once.
const OUTPUT_SIZE: usize = 32 * 1024;
/// The memory that the decompressor takes for its window and its tables.
const DECOMPRESSOR_SIZE: usize = (1 << WINDOW_BITS) + 16 * 1024;
/// How many bytes of output each byte of input allows. Lists of similar objects shrink about
/// thirtyfold. Far past that, inflating a little input would hold up every other request.
const MAX_RATIO: u64 = 256;

/// Inflates one gzip stream.
pub struct Inflater {
    decompressor: Decompress,
    output: Box<[u8]>,
    /// How many more bytes of output the input so far allows.
    allowance: u64,
}

impl Default for Inflater {
    fn default() -> Self {
        Self {
            decompressor: Decompress::new_gzip(WINDOW_BITS),
            output: vec![0; OUTPUT_SIZE].into(),
            // One object may shrink by any ratio.
            allowance: MAX_OBJECT as u64,
        }
    }
}

impl Inflater {
    /// The bytes of memory that an inflater keeps.
    pub const HELD: usize = OUTPUT_SIZE + DECOMPRESSOR_SIZE;

    /// Inflates the next piece of the stream, and calls `emit` with the output.
    ///
    /// Nothing is held back: `emit` gets all that a client could inflate from the input so far.
    pub fn feed(
        &mut self,
        mut input: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        loop {
            let (read, written) = self.step(input)?;
            let allowance = self.allowance.saturating_add(MAX_RATIO * read as u64);
            self.allowance = allowance.checked_sub(written as u64).ok_or(Unreadable)?;
            input = &input[read..];
            emit(&self.output[..written])?;
            if read == 0 && written == 0 {
                return Ok(());
            }
        }
    }

    /// Takes bytes off the front of `input` until they give some output, which is empty only once
    /// `input` is. The caller sets the pace, so no ratio is too high.
    pub fn pull(&mut self, input: &mut Bytes) -> Result<&[u8], Unreadable> {
        loop {
            let (read, written) = self.step(input)?;
            input.advance(read);
            if written > 0 || input.is_empty() {
                return Ok(&self.output[..written]);
            }
            if read == 0 {
                return Err(Unreadable);
            }
        }
    }

    /// Returns how many bytes it has read of `input`, and written to `self.output`.
    fn step(&mut self, input: &[u8]) -> Result<(usize, usize), Unreadable> {
        let read_before = self.decompressor.total_in();
        let written_before = self.decompressor.total_out();
        let status = self
            .decompressor
            .decompress(input, &mut self.output, FlushDecompress::None)
            .map_err(|_| Unreadable)?;
        let read = self.decompressor.total_in() - read_before;
        let written = self.decompressor.total_out() - written_before;
        if status == Status::StreamEnd {
            // Another member may follow.
            self.decompressor = Decompress::new_gzip(WINDOW_BITS);
        }
        Ok((read as usize, written as usize))
    }
}
