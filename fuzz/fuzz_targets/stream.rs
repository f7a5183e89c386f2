//! Watch frames and lists: where the network cuts them must not matter.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
mod facts;

use api::{
    Unreadable,
    event::Decoder,
    list::{ListReader, Listed},
    media::Encoding,
    object::Origin,
};

fn watch(bytes: &[u8], encoding: Encoding, piece: usize) -> (Vec<String>, Result<(), Unreadable>) {
    let (mut decoder, mut seen) = (Decoder::new(encoding, Origin::new("v1", "")), Vec::new());
    let result = bytes.chunks(piece).try_for_each(|chunk| {
        decoder.unterminated();
        decoder.feed(chunk, |frame| {
            let event = frame.event()?;
            seen.push(format!("{:?} {:?}", event.kind, event.version()));
            seen.extend(
                event
                    .shown()?
                    .objects()
                    .iter()
                    .map(facts::read_all),
            );
            Ok(())
        })
    });
    (seen, result)
}

fn list(bytes: &[u8], encoding: Encoding, piece: usize) -> (Vec<String>, Result<(), Unreadable>) {
    let mut seen = Vec::new();
    let mut note = |listed: Listed<'_>| match listed {
        Listed::Item(object) => seen.push(facts::read_all(&object)),
        Listed::End(end) => seen.push(format!("{end:?}")),
    };
    let reader = ListReader::new(encoding, Origin::new("v1", ""));
    let result = reader.and_then(|mut reader| {
        bytes
            .chunks(piece)
            .try_for_each(|chunk| reader.feed(chunk, &mut note))
    });
    (seen, result)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((piece, bytes)) = input.split_first() else {
        return;
    };
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        for read in [watch, list] {
            assert_eq!(
                read(bytes, encoding, usize::from(*piece) + 1),
                read(bytes, encoding, usize::MAX)
            );
        }
    }
});
