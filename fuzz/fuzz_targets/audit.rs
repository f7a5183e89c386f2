//! Fuzzes the reader of audit logs: no input is fatal, and a byte-order mark changes nothing.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
#[path = "../../src/estimate/read/mod.rs"]
mod read;

/// Reads `input`, checks the counts, and returns each event as text.
fn events(input: &[u8]) -> Vec<String> {
    let mut events = Vec::new();
    let summary = read::read(input, None, &mut |event| {
        assert!(!event.id.is_empty() && !event.user.is_empty());
        events.push(format!("{event:?}"));
    });
    assert_eq!(summary.counts.events, events.len() as u64);
    assert!(summary.counts.rescued <= summary.counts.events);
    events
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let plain = events(input);
    // A mark in front of gzip or of another mark would change what the input is.
    if input.first().is_some_and(u8::is_ascii_graphic) {
        assert_eq!(events(&[b"\xef\xbb\xbf", input].concat()), plain);
    }
});
