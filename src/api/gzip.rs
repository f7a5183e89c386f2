//! Inflating a gzip stream piece by piece, in bounded memory and time.

use flate2::{Decompress, FlushDecompress, Status};

use super::Unreadable;

const WINDOW_BITS: u8 = 15;
const PIECE: usize = 32 * 1024;
/// The decompressor's window and tables.
const STATE: usize = (1 << WINDOW_BITS) + 16 * 1024;
/// Lists of similar objects shrink about thirtyfold. Far past that, inflating a little input
/// would hold up every other request.
const MAX_RATIO: u64 = 256;
const GRACE: u64 = super::MAX_OBJECT as u64;

pub struct Inflater {
    stream: Decompress,
    piece: Box<[u8]>,
    /// How much more output the input so far has earned.
    allowance: u64,
}

impl Default for Inflater {
    fn default() -> Self {
        Self {
            stream: Decompress::new_gzip(WINDOW_BITS),
            piece: vec![0; PIECE].into(),
            allowance: GRACE,
        }
    }
}

impl Inflater {
    /// The memory that one keeps.
    pub const HELD: usize = PIECE + STATE;

    /// Hands on all that a client could inflate from the input so far.
    pub fn feed(
        &mut self,
        mut input: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        loop {
            let (read, written) = (self.stream.total_in(), self.stream.total_out());
            let status = self
                .stream
                .decompress(input, &mut self.piece, FlushDecompress::None);
            let status = status.map_err(|_| Unreadable)?;
            let read = (self.stream.total_in() - read) as usize;
            let written = (self.stream.total_out() - written) as usize;
            let earned = self.allowance.saturating_add(MAX_RATIO * read as u64);
            self.allowance = earned.checked_sub(written as u64).ok_or(Unreadable)?;
            input = &input[read..];
            emit(&self.piece[..written])?;
            match status {
                // Members may follow one another.
                Status::StreamEnd => self.stream = Decompress::new_gzip(WINDOW_BITS),
                _ if read == 0 && written == 0 => return Ok(()),
                _ => {}
            }
        }
    }
}
