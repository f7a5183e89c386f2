//! WebSocket frames: where the network cuts them must not matter, and what is put is read back.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;

use api::{
    Unreadable,
    media::Encoding,
    websocket::{Messages, Opcode, Unframer, put},
};

type Read = (Vec<u8>, Result<(), Unreadable>);

fn messages(bytes: &[u8], encoding: Encoding, piece: usize) -> Read {
    let (mut messages, mut plain) = (Messages::new(encoding), Vec::new());
    let result = bytes.chunks(piece).try_for_each(|chunk| {
        messages.feed(chunk, |bytes| {
            plain.extend_from_slice(bytes);
            Ok(())
        })
    });
    (plain, result)
}

/// Each frame's payload, and after it its opcode.
fn frames(bytes: &[u8], piece: usize) -> Read {
    let (mut unframer, mut seen) = (Unframer::default(), Vec::new());
    let result = bytes.chunks(piece).try_for_each(|chunk| {
        unframer.feed(chunk, |piece| {
            seen.extend(piece.unmasked());
            seen.extend(piece.ends_frame().then_some(piece.header.opcode as u8));
            Ok(())
        })
    });
    (seen, result)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((piece, bytes)) = input.split_first() else {
        return;
    };
    let piece = usize::from(*piece) + 1;
    assert_eq!(frames(bytes, piece), frames(bytes, usize::MAX));
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        assert_eq!(
            messages(bytes, encoding, piece),
            messages(bytes, encoding, usize::MAX)
        );
    }
    let mut frame = Vec::new();
    put(&mut frame, Opcode::Text, true, bytes);
    let expected = [bytes, &[Opcode::Text as u8]].concat();
    assert_eq!(frames(&frame, piece), (expected, Ok(())));
});
