use super::*;

const M: &str = "MODIFIED";

#[test]
fn the_first_change_passes_and_the_last_arrives_when_the_window_ends() {
    let script = [
        (0, "ADDED", "a"),
        (0, M, "a"),
        (10, M, "a"),
        (20, M, "a"),
        (500, M, "a"),
    ];
    assert_eq!(played(&script), [(1, 0), (2, 0), (4, 100), (5, 500)]);
}

#[test]
fn an_object_that_never_rests_gets_one_event_a_window() {
    let script: Vec<_> = (0..30).map(|n| (n * 10, M, "a")).collect();
    assert_eq!(played(&script), [(1, 0), (10, 100), (20, 200), (30, 300)]);
}

#[test]
fn a_replacement_goes_to_the_tail_and_namespaces_keep_objects_apart() {
    let script = [
        (0, M, "x/a"),
        (5, M, "y/a"),
        (10, M, "x/a"),
        (20, M, "y/a"),
        (30, M, "x/a"),
    ];
    assert_eq!(played(&script), [(1, 0), (2, 5), (4, 100), (5, 100)]);
}

#[test]
fn what_passes_at_once_takes_the_delayed_events_along() {
    for (kind, object) in [("ADDED", "b"), ("DELETED", "a"), ("ERROR", ""), (M, "b")] {
        let script = [(0, M, "a"), (10, M, "a"), (20, kind, object)];
        assert_eq!(played(&script), [(1, 0), (2, 20), (3, 20)], "{kind}");
    }
}

#[test]
fn a_bookmark_waits_only_behind_a_delayed_event() {
    let script = [
        (0, M, "a"),
        (5, "BOOKMARK", ""),
        (10, M, "a"),
        (20, "BOOKMARK", ""),
    ];
    assert_eq!(played(&script), [(1, 0), (2, 5), (3, 100), (4, 100)]);
}

#[test]
fn a_recreated_object_starts_quiet() {
    let script = [
        (0, M, "a"),
        (1, "DELETED", "a"),
        (2, "ADDED", "a"),
        (3, M, "a"),
    ];
    assert_eq!(played(&script)[3], (4, 3));
}

#[test]
fn a_full_buffer_flushes() {
    let limits = QueueLimits {
        delayed_bytes: 400,
        ..LIMITS
    };
    let script = [
        (0, M, "a"),
        (0, M, "b"),
        (10, M, "a"),
        (15, M, "a"),
        (20, M, "b"),
    ];
    assert_eq!(
        play(Encoding::Json, limits, 50, &script)[2..],
        [(4, 20), (5, 20)]
    );
}

#[test]
fn a_full_table_keeps_the_windows_that_are_open() {
    let limits = QueueLimits {
        windows: 2,
        ..LIMITS
    };
    let script = [
        (0, M, "a"),
        (1, M, "b"),
        (2, M, "c"),
        (3, M, "c"),
        (4, M, "a"),
    ];
    assert_eq!(
        play(Encoding::Json, limits, 50, &script)[3..],
        [(4, 3), (5, 100)]
    );
}

#[test]
fn an_unreadable_stream_loses_no_byte_wherever_it_is_cut() {
    let oversized = b"\xff\xff\xff\xffrest".as_slice();
    for (encoding, junk) in [
        (
            Encoding::Json,
            b"{\n  \"type\": \"MODIFIED\"\n}\n".as_slice(),
        ),
        (Encoding::Protobuf, b"\0\0\0\x02\xff\xff"),
        (Encoding::Protobuf, oversized),
        (Encoding::Yaml, b"type: MODIFIED\n"),
    ] {
        let event = |version| frame(encoding, M, "a", version);
        let stream = [
            event(1),
            event(2),
            junk.into(),
            event(3),
            event(4),
            event(5),
        ]
        .concat();
        for piece in 1..=stream.len() {
            let (mut coalescer, mut out, now) =
                (coalescer(encoding, LIMITS), Vec::new(), Instant::now());
            stream
                .chunks(piece)
                .for_each(|piece| coalescer.feed(piece, now, &mut out));
            assert_eq!(out, stream, "{encoding:?} in pieces of {piece}");
        }
    }
}

#[test]
fn a_line_too_long_to_read_passes_whole() {
    let event = |version| frame(Encoding::Json, M, "a", version);
    let stream = [event(1), event(2), vec![b'x'; 9 << 20], event(3)].concat();
    let (mut coalescer, mut out) = (coalescer(Encoding::Json, LIMITS), Vec::new());
    let now = Instant::now();
    stream
        .chunks(1 << 20)
        .for_each(|piece| coalescer.feed(piece, now, &mut out));
    assert!(out == stream);
}
