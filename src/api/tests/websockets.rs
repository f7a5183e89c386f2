use proptest::prelude::*;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::api::{
    Unreadable,
    media::Encoding,
    websocket::{FrameReader, WebSocketDecoder, write_frame},
};

const FINAL: u8 = 0x80;

/// A header as RFC 6455 lays it out, with the length in `digits` bytes of its own.
fn header(first: u8, length: u64, digits: usize, mask: Option<[u8; 4]>) -> Vec<u8> {
    let short = match digits {
        0 => length as u8,
        2 => 126,
        _ => 127,
    };
    let mut header = vec![first, short | if mask.is_some() { 0x80 } else { 0 }];
    header.extend(&length.to_be_bytes()[8 - digits..]);
    header.extend(mask.iter().flatten());
    header
}

fn frame(first: u8, payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
    let digits = match payload.len() {
        ..126 => 0,
        126..65_536 => 2,
        _ => 8,
    };
    let key = mask.unwrap_or_default();
    let mut frame = header(first, payload.len() as u64, digits, mask);
    frame.extend(payload.iter().zip(key.iter().cycle()).map(|(a, b)| a ^ b));
    frame
}

/// Cuts `bytes` into pieces of these sizes, over and over.
fn pieces<'a>(mut bytes: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes.iter().cycle().map_while(move |size| {
        let piece = bytes.split_off(..bytes.len().min(*size))?;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

fn read(bytes: &[u8], encoding: Encoding, sizes: &[usize]) -> (Vec<u8>, Result<(), Unreadable>) {
    let (mut messages, mut plain) = (WebSocketDecoder::new(encoding), Vec::new());
    let result = pieces(bytes, sizes).try_for_each(|piece| {
        messages.feed(piece, |bytes| {
            plain.extend_from_slice(bytes);
            Ok(())
        })
    });
    (plain, result)
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..20usize, 1..100_000usize], 1..5)
}

/// Its length is often where the header changes its form.
fn payload() -> impl Strategy<Value = Vec<u8>> {
    let length = prop_oneof![4 => 0..4usize, 4 => 124..129usize, 1 => 65_534..65_538usize];
    (length, any::<u8>()).prop_map(|(length, seed)| (0..length).map(|at| at as u8 ^ seed).collect())
}

/// None, or a close, a ping or a pong.
fn control() -> impl Strategy<Value = Vec<u8>> {
    let payload = prop::collection::vec(any::<u8>(), 0..=125);
    let control = (8..=10u8, payload).prop_map(|(opcode, it)| frame(FINAL | opcode, &it, None));
    prop_oneof![Just(Vec::new()), control]
}

proptest! {
    #![proptest_config(crate::seeded::seeded(128))]

    #[test]
    fn frames_come_apart_the_same_in_any_pieces(
        frames in prop::collection::vec((0..3u8, any::<bool>(), payload(), any::<Option<[u8; 4]>>()), 0..5),
        sizes in sizes(),
    ) {
        let first = |opcode: u8, is_final: bool| opcode | if is_final { FINAL } else { 0 };
        let wire: Vec<_> = frames.iter().flat_map(|(opcode, is_final, it, mask)| frame(first(*opcode, *is_final), it, *mask)).collect();
        let (mut reader, mut seen, mut payload) = (FrameReader::default(), Vec::new(), Vec::new());
        for piece in pieces(&wire, &sizes) {
            reader.feed(piece, |piece| {
                assert_eq!(piece.offset, payload.len() as u64);
                payload.extend(piece.unmasked());
                if piece.ends_frame() {
                    let header = piece.header;
                    seen.push((u8::from(header.opcode), header.is_final, std::mem::take(&mut payload), header.mask));
                }
                Ok(())
            }).unwrap();
        }
        prop_assert!(seen == frames);
    }

    #[test]
    fn a_text_message_is_one_line_whatever_its_fragments_and_the_controls_between(
        messages in prop::collection::vec((prop::collection::vec(("[a-z{}é]{0,200}", control()), 1..4), any::<bool>()), 0..4),
        sizes in sizes(),
    ) {
        let (mut wire, mut lines) = (Vec::new(), String::new());
        for (fragments, has_newline) in &messages {
            for (at, (text, control)) in fragments.iter().enumerate() {
                let is_last = at + 1 == fragments.len();
                let text = format!("{text}{}", if is_last && *has_newline { "\n" } else { "" });
                let first = u8::from(at == 0) | if is_last { FINAL } else { 0 };
                wire.extend(frame(first, text.as_bytes(), None).iter().chain(control));
                lines += &text;
            }
            if !lines.is_empty() && !lines.ends_with('\n') {
                lines.push('\n');
            }
        }
        prop_assert_eq!(read(&wire, Encoding::Json, &sizes), (lines.into_bytes(), Ok(())));
    }

    #[test]
    fn a_binary_message_gets_its_length(messages in prop::collection::vec((payload(), control()), 0..4), sizes in sizes()) {
        let (mut wire, mut plain) = (Vec::new(), Vec::new());
        for (event, control) in &messages {
            wire.extend(frame(FINAL | 2, event, None).iter().chain(control));
            plain.extend((event.len() as u32).to_be_bytes().iter().chain(event));
        }
        prop_assert!(read(&wire, Encoding::Protobuf, &sizes) == (plain, Ok(())));
    }

    #[test]
    fn a_written_frame_has_the_shortest_header(payload in payload(), is_final in any::<bool>()) {
        let mut out = Vec::new();
        write_frame(&mut out, OpCode::Data(Data::Text), is_final, &payload);
        let first = if is_final { FINAL | 1 } else { 1 };
        prop_assert!(out == frame(first, &payload, None));
    }

    #[test]
    fn junk_gives_the_same_result_in_any_pieces(
        junk in prop::collection::vec(prop_oneof![0..11u8, 0x7d..0x8bu8, any::<u8>()], 0..80),
        sizes in sizes(),
    ) {
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            prop_assert_eq!(read(&junk, encoding, &sizes), read(&junk, encoding, &[usize::MAX]));
        }
    }

    #[test]
    fn a_huge_length_is_streamed_or_refused(length in prop_oneof![1u64 << 32.., Just(u64::MAX)], sizes in sizes()) {
        let begun = |opcode| [header(FINAL | opcode, length, 8, None), b"start".into()].concat();
        prop_assert_eq!(read(&begun(1), Encoding::Json, &sizes), (b"start".into(), Ok(())));
        prop_assert_eq!(read(&begun(2), Encoding::Protobuf, &sizes), (Vec::new(), Err(Unreadable)));
    }
}

#[test]
fn a_frame_that_could_hide_an_event_is_unreadable() {
    use Encoding::{Json, Protobuf};
    for (what, wire, encoding) in [
        (
            "CBOR in place of JSON",
            frame(FINAL | 2, b"\xd9\xd9\xf7", None),
            Json,
        ),
        (
            "JSON in place of protobuf",
            frame(FINAL | 1, b"{}", None),
            Protobuf,
        ),
        ("compressed", frame(FINAL | 0x40 | 1, b"{}", None), Json),
        ("an unknown opcode", frame(FINAL | 3, b"{}", None), Json),
        ("masked", frame(FINAL | 1, b"{}", Some([1; 4])), Json),
        ("protobuf in fragments", frame(2, b"k8s", None), Protobuf),
        ("a long pong", frame(FINAL | 10, &[0; 126], None), Json),
        ("a ping in fragments", frame(9, b"", None), Json),
    ] {
        assert_eq!(
            read(&wire, encoding, &[1]),
            (Vec::new(), Err(Unreadable)),
            "{what}"
        );
    }
}
