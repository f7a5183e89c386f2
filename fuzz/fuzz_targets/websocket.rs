//! WebSocket frames: where the network cuts them must not matter, and what is written is read back.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;

use api::{
    Unreadable,
    media::Encoding,
    websocket::{FrameReader, WebSocketDecoder, write_frame},
};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

const TEXT: OpCode = OpCode::Data(Data::Text);

/// The bytes that came out, and whether the input could be read.
type Read = (Vec<u8>, Result<(), Unreadable>);

fn messages(bytes: &[u8], encoding: Encoding, chunk_size: usize) -> Read {
    let mut messages = WebSocketDecoder::new(encoding);
    let mut plain = Vec::new();
    let result = bytes.chunks(chunk_size).try_for_each(|chunk| {
        messages.feed(chunk, |bytes| {
            plain.extend_from_slice(bytes);
            Ok(())
        })
    });
    (plain, result)
}

/// Each frame's payload, and after it its opcode.
fn frames(bytes: &[u8], chunk_size: usize) -> Read {
    let mut reader = FrameReader::default();
    let mut seen = Vec::new();
    let result = bytes.chunks(chunk_size).try_for_each(|chunk| {
        reader.feed(chunk, |part| {
            seen.extend(part.unmasked());
            if part.ends_frame() {
                seen.push(u8::from(part.header.opcode));
            }
            Ok(())
        })
    });
    (seen, result)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((chunk_size, bytes)) = input.split_first() else {
        return;
    };
    let chunk_size = usize::from(*chunk_size) + 1;
    assert_eq!(frames(bytes, chunk_size), frames(bytes, usize::MAX));
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        assert_eq!(
            messages(bytes, encoding, chunk_size),
            messages(bytes, encoding, usize::MAX)
        );
    }
    let mut frame = Vec::new();
    write_frame(&mut frame, TEXT, true, bytes);
    let expected = [bytes, &[u8::from(TEXT)]].concat();
    assert_eq!(frames(&frame, chunk_size), (expected, Ok(())));
});
