//! Turns the bytes of a file into UTF-8 text, whether or not they are gzipped or in UTF-16.

use std::{
    cell::Cell,
    io::{self, Cursor, Read},
    rc::Rc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// Firehose gzips twice, and an archive of its output adds a third layer.
const MAX_GZIP_LAYERS: usize = 3;
/// The most output for each byte of input. A single layer of gzip never reaches this ratio.
const MAX_INFLATION: u64 = 2000;

#[derive(Debug, thiserror::Error)]
enum GzipLimitError {
    #[error("it is gzipped more than {MAX_GZIP_LAYERS} times")]
    Layers,
    #[error("it inflates more than {MAX_INFLATION} times")]
    Inflation,
}

/// Returns a reader of the text in `input`, without its byte-order mark.
///
/// Invalid UTF-8 is passed through as it is.
pub fn to_utf8<'a>(input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let bytes = gunzip(input)?;
    Ok(DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes))
}

/// Removes each layer of gzip that `input` has, which may be none.
fn gunzip<'a>(input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let compressed_bytes = Rc::new(Cell::new(0));
    let mut reader: Box<dyn Read + 'a> = Box::new(CountingReader {
        inner: input,
        bytes_read: compressed_bytes.clone(),
    });
    let mut layers = 0;
    loop {
        let mut magic = Vec::new();
        reader
            .by_ref()
            .take(GZIP_MAGIC.len() as u64)
            .read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        // Put back the bytes that were just read.
        reader = Box::new(Cursor::new(magic).chain(reader));
        if !is_gzip {
            return Ok(InflationLimiter {
                inner: reader,
                compressed_bytes,
                inflated_bytes: 0,
            });
        }
        if layers == MAX_GZIP_LAYERS {
            return Err(io::Error::other(GzipLimitError::Layers));
        }
        reader = Box::new(MultiGzDecoder::new(reader));
        layers += 1;
    }
}

/// Counts the bytes that go into the gzip decoders.
struct CountingReader<R> {
    inner: R,
    bytes_read: Rc<Cell<u64>>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.bytes_read.update(|count| count + length as u64);
        Ok(length)
    }
}

/// Fails once the gzip decoders have produced more than [`MAX_INFLATION`] times their input.
struct InflationLimiter<R> {
    inner: R,
    /// Shared with the [`CountingReader`] underneath the decoders.
    compressed_bytes: Rc<Cell<u64>>,
    inflated_bytes: u64,
}

impl<R: Read> Read for InflationLimiter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.inflated_bytes += length as u64;
        if self.inflated_bytes > self.compressed_bytes.get().saturating_mul(MAX_INFLATION) {
            return Err(io::Error::other(GzipLimitError::Inflation));
        }
        Ok(length)
    }
}
