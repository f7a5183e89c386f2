//! From a file's bytes to its text: gzip, byte-order marks and UTF-16.

use std::{
    cell::Cell,
    io::{
        Read, {self},
    },
    rc::Rc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP: &[u8] = b"\x1f\x8b";
/// Firehose packs twice, and an archive of that once more.
const MOST_LAYERS: usize = 3;
/// One layer never reaches this.
const MOST_INFLATION: u64 = 2000;

pub fn unpack<'a>(input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let allowed = Rc::new(Cell::new(0u64));
    let earned = allowed.clone();
    let earn = move |length| {
        earned.set(earned.get() + length * MOST_INFLATION);
        Ok(())
    };
    let spend = move |length| {
        let error = || io::Error::other(format!("it inflates more than {MOST_INFLATION} times"));
        allowed.set(allowed.get().checked_sub(length).ok_or_else(error)?);
        Ok(())
    };
    let mut input: Box<dyn Read + 'a> = Box::new(Metered(input, earn));
    for layer in 0.. {
        let mut magic = Vec::new();
        input
            .by_ref()
            .take(GZIP.len() as u64)
            .read_to_end(&mut magic)?;
        let is_packed = magic == GZIP;
        input = Box::new(io::Cursor::new(magic).chain(input));
        match is_packed {
            false => break,
            true if layer < MOST_LAYERS => input = Box::new(MultiGzDecoder::new(input)),
            true => {
                return Err(io::Error::other(format!(
                    "it is gzipped more than {MOST_LAYERS} times"
                )));
            }
        }
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(decoder
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Metered(input, spend)))
}

/// Tells of each read's length.
struct Metered<R, F>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1(length as u64).map(|()| length)
    }
}
