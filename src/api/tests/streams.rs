use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::any_json;
use crate::api::{
    MAX_OBJECT, Unreadable,
    frames::Frames,
    gzip::Inflater,
    list::{ListReader, Listed},
    media::Encoding,
    object::ExpectedForm,
    protobuf::{Envelope, put},
};

/// The items' names, then the list's version and its token.
fn listed(bytes: &[u8], encoding: Encoding, piece: usize) -> Result<Vec<String>, Unreadable> {
    let mut reader = ListReader::new(encoding, ExpectedForm::new("v1", ""))?;
    let mut seen = Vec::new();
    for chunk in bytes.chunks(piece) {
        reader.feed(chunk, &mut |listed| match listed {
            Listed::Item(object) => seen.push(object.name.into()),
            Listed::End(end) => seen.push(format!("{:?} {}", end.version, end.next_page)),
        })?;
    }
    Ok(seen)
}

fn expected(count: usize) -> Result<Vec<String>, Unreadable> {
    Ok((0..count)
        .map(|n| n.to_string())
        .chain(["Some(7) next".into()])
        .collect())
}

fn nested(number: u64, value: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    put(&mut out, number, value);
    out
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

proptest! {
    #![proptest_config(crate::seeded::seeded(128))]

    #[test]
    fn a_json_list_reads_the_same_in_any_pieces(contents in prop::collection::vec(any_json(), 0..4), piece in 1..300usize) {
        let items: Vec<_> = contents.iter().enumerate().map(|(n, data)| json!({"data": data, "metadata": {"name": n.to_string()}})).collect();
        let rows: Vec<_> = items.iter().map(|item| json!({"cells": [1], "object": item})).collect();
        let metadata = json!({"resourceVersion": "7", "continue": "next"});
        for text in [
            json!({"kind": "ThingList", "metadata": metadata, "items": items}).to_string(),
            format!("{:#}\n", json!({"items": items, "kind": "ThingList", "metadata": metadata})),
            json!({"kind": "Table", "metadata": metadata, "columnDefinitions": [{"items": contents}], "rows": rows}).to_string(),
        ] {
            prop_assert_eq!(listed(text.as_bytes(), Encoding::Json, piece), expected(items.len()));
        }
    }

    #[test]
    fn a_protobuf_list_reads_the_same_in_any_pieces(sizes in prop::collection::vec(0..400usize, 0..5), piece in 1..300usize) {
        let mut message = nested(1, &[nested(2, b"7"), nested(3, b"next")].concat());
        for (n, size) in sizes.iter().enumerate() {
            put(&mut message, 2, &[nested(1, &nested(1, n.to_string().as_bytes())), nested(2, &vec![0xff; *size])].concat());
        }
        let bytes = Envelope { api_version: "v1", kind: "ThingList", message: &message }.seal();
        prop_assert_eq!(listed(&bytes, Encoding::Protobuf, piece), expected(sizes.len()));
    }

    #[test]
    fn frames_come_out_whole_in_any_pieces(events in prop::collection::vec(any_json(), 0..5), piece in 1..100usize) {
        let line = |event: &Value| format!("{event}\n").into_bytes();
        let prefixed = |event: &Value| [&(line(event).len() as u32).to_be_bytes()[..], &line(event)].concat();
        for (encoding, sent) in [(Encoding::Json, events.iter().map(line).collect::<Vec<_>>()), (Encoding::Protobuf, events.iter().map(prefixed).collect())] {
            let mut frames = Frames::new(encoding);
            let mut received = Vec::new();
            for chunk in sent.concat().chunks(piece) {
                frames.feed(chunk, |frame| {
                    received.push(frame.to_vec());
                    Ok(())
                }).unwrap();
            }
            prop_assert_eq!(received, sent);
        }
    }

    #[test]
    fn gzip_members_inflate_in_any_pieces(tree in any_json(), piece in 1..100usize) {
        let plain = tree.to_string().repeat(100).into_bytes();
        let mut inflater = Inflater::default();
        let mut out = Vec::new();
        for chunk in gzip(&plain).repeat(2).chunks(piece) {
            inflater.feed(chunk, |piece| {
                out.extend_from_slice(piece);
                Ok(())
            }).unwrap();
        }
        prop_assert_eq!(out, plain.repeat(2));
    }
}

#[test]
fn what_is_not_a_list_of_objects_is_unreadable() {
    for text in [
        r#"{"metadata":{}}"#,
        r#"{"metadata":{},"rows":[{"object":null}]}"#,
        r#"{"items":[1]"#,
        "[]",
        "text",
    ] {
        assert_eq!(
            listed(text.as_bytes(), Encoding::Json, 5),
            Err(Unreadable),
            "{text}"
        );
    }
    assert_eq!(
        listed(br#"{"metadata":{},"items":null}"#, Encoding::Json, 5),
        Ok(vec!["None ".into()])
    );
}

#[test]
fn a_byte_that_was_only_looked_at_is_not_lost_between_pieces() {
    // The list is written as a number, whose length shows only in its last byte.
    let bytes = [b"k8s\0", &nested(1, &nested(2, b"AList"))[..], b"\x10\x07"].concat();
    for piece in [1, 100] {
        assert_eq!(listed(&bytes, Encoding::Protobuf, piece), Err(Unreadable));
    }
}

#[test]
fn an_event_is_noticed_before_its_newline() {
    let mut frames = Frames::new(Encoding::Json);
    frames.feed(br#"{"object":{}"#, |_| unreachable!()).unwrap();
    assert_eq!(frames.unterminated(), None);
    frames.feed(b"}", |_| unreachable!()).unwrap();
    assert_eq!(frames.unterminated(), Some(&br#"{"object":{}}"#[..]));
}

#[test]
fn endless_frames_and_bombs_are_given_up_on() {
    let huge = vec![b'x'; 2 * MAX_OBJECT];
    assert!(Frames::new(Encoding::Json).feed(&huge, |_| Ok(())).is_err());
    assert!(
        Frames::new(Encoding::Protobuf)
            .feed(b"xxxx", |_| Ok(()))
            .is_err()
    );
    assert!(Inflater::default().feed(&gzip(&huge), |_| Ok(())).is_err());
    assert!(
        Inflater::default()
            .feed(&gzip(&huge[..MAX_OBJECT / 2]).repeat(4), |_| Ok(()))
            .is_err()
    );
}

#[test]
fn a_skipped_frame_is_never_emitted_and_the_next_one_is() {
    let prefixed = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let line = |text: &str| format!("{text}\n").into_bytes();
    let [large, small] = [r#"{"a":{"b":1},"c":2}"#, "{}"];
    for (encoding, large, small) in [
        (Encoding::Json, line(large), line(small)),
        (Encoding::Protobuf, prefixed(large), prefixed(small)),
    ] {
        for (cut, piece) in (5..large.len()).flat_map(|cut| [(cut, 1), (cut, usize::MAX)]) {
            let mut frames = Frames::new(encoding);
            let mut seen = Vec::new();
            let mut note = |frame: &[u8]| {
                seen.push(frame.to_vec());
                Ok(())
            };
            frames.feed(&large[..cut], &mut note).unwrap();
            assert!(frames.skip() && frames.is_skipping() && !frames.skip());
            for chunk in [&large[cut..], &small].concat().chunks(piece) {
                frames.feed(chunk, &mut note).unwrap();
            }
            assert!(!frames.is_skipping());
            assert_eq!(seen, std::slice::from_ref(&small));
        }
    }
}
