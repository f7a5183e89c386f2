//! Watch frames and lists: where the network cuts them must not matter.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
mod facts;

use api::{
    Unreadable,
    event::EventDecoder,
    list::{ListReader, Listed},
    media::Encoding,
    object::ExpectedForm,
};

/// What a reader found, and whether it then failed.
#[derive(Debug, PartialEq)]
struct Outcome {
    seen: Vec<String>,
    result: Result<(), Unreadable>,
}

/// Reads `bytes` as a watch, in chunks of `chunk_size`.
fn watch(bytes: &[u8], encoding: Encoding, chunk_size: usize) -> Outcome {
    let mut decoder = EventDecoder::new(encoding, ExpectedForm::new("v1", ""));
    let mut seen = Vec::new();
    let result = bytes.chunks(chunk_size).try_for_each(|chunk| {
        // Its result depends on the cuts, so it is called only to see that it does not panic.
        decoder.unterminated();
        decoder.feed(chunk, |frame| {
            let event = frame.event()?;
            seen.push(format!("{:?} {:?}", event.kind, event.version()));
            for object in event.shown()?.objects() {
                seen.push(facts::read_all(object));
            }
            Ok(())
        })
    });
    Outcome { seen, result }
}

/// Reads `bytes` as a list, in chunks of `chunk_size`.
fn list(bytes: &[u8], encoding: Encoding, chunk_size: usize) -> Outcome {
    let mut reader = ListReader::new(encoding, ExpectedForm::new("v1", "")).unwrap();
    let mut seen = Vec::new();
    let mut note = |listed: Listed<'_>| match listed {
        Listed::Item(object) => seen.push(facts::read_all(&object)),
        Listed::End(end) => seen.push(format!("{end:?}")),
    };
    let result = bytes
        .chunks(chunk_size)
        .try_for_each(|chunk| reader.feed(chunk, &mut note));
    Outcome { seen, result }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The first byte picks the size of the chunks.
    let Some((size, bytes)) = input.split_first() else {
        return;
    };
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        for read in [watch, list] {
            assert_eq!(
                read(bytes, encoding, usize::from(*size) + 1),
                read(bytes, encoding, usize::MAX)
            );
        }
    }
});
