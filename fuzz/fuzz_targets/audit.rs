//! The reader of audit logs: nothing is fatal, and a byte-order mark changes nothing.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
#[path = "../../src/estimate/read/mod.rs"]
mod read;

fn events(input: &[u8]) -> Vec<String> {
    let mut events = Vec::new();
    let summary = read::read(input, &mut |event| {
        assert!(!event.id.is_empty() && !event.user.is_empty());
        events.push(format!("{event:?}"));
    });
    assert_eq!(summary.events, events.len() as u64);
    assert!(summary.rescued <= summary.events);
    events
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let plain = events(input);
    if input.first().is_some_and(u8::is_ascii_graphic) {
        assert_eq!(events(&[b"\xef\xbb\xbf", input].concat()), plain);
    }
});
