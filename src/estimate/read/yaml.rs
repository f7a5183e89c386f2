//! Reads YAML: a document for each event, as `gcloud logging read` prints, or a list of events.

use std::io::Read;

use serde_json::Value;

use super::{
    finder::{EventFinder, Surroundings},
    window::{MAX_RECORD_BYTES, Window},
};
use crate::api::yaml;

const DOCUMENT_SEPARATOR: &[u8] = b"\n---";
/// The most memory that parsing one document may take.
const MAX_PARSED_BYTES: usize = 4 * MAX_RECORD_BYTES;
/// How much of the start of a text is examined to recognise the format.
const SAMPLE_BYTES: usize = 64 << 10;

/// Whether `text` starts like audit events in YAML.
pub fn has_events(text: &[u8]) -> bool {
    first_event_line(text).is_some()
}

/// Returns the first line with a key that only an event has.
fn first_event_line(text: &[u8]) -> Option<&[u8]> {
    let mut lines = text[..text.len().min(SAMPLE_BYTES)].split(|byte| *byte == b'\n');
    lines.find(|line| {
        let line = line.trim_ascii_start();
        let key = line.strip_prefix(b"- ").unwrap_or(line);
        key.starts_with(b"protoPayload:") || key.starts_with(b"auditID:")
    })
}

/// Converts each event in the rest of the stream to JSON, and searches it.
pub fn read(window: &mut Window<impl Read>, finder: &mut EventFinder<'_>) {
    let is_list = matches!(first_event_line(window.peek()), Some([b' ' | b'-', ..]));
    loop {
        let rest = window.peek();
        if rest.is_empty() {
            return;
        }
        // A list may be longer than the window, so its items are parsed one by one.
        let length = if is_list {
            item_length(rest)
        } else {
            document_length(rest)
        };
        let part = &rest[..length];
        match yaml::read::<Value>(part, MAX_PARSED_BYTES) {
            Ok(value) => finder.search(value.to_string().as_bytes(), Surroundings::default()),
            Err(_) if has_events(part) => finder.counts.unreadable += 1,
            Err(_) => {}
        }
        window.consume(length);
    }
}

fn document_length(text: &[u8]) -> usize {
    memchr::memmem::find(text, DOCUMENT_SEPARATOR).map_or(text.len(), |newline| newline + 1)
}

/// Returns the length of the list item that starts `text`, or else of its first line.
fn item_length(text: &[u8]) -> usize {
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    let mut lines = text.split_inclusive(|byte| *byte == b'\n');
    let first = lines.next().unwrap_or_default();
    if !first.trim_ascii_start().starts_with(b"- ") {
        return first.len();
    }
    let inside =
        lines.take_while(|line| line.trim_ascii().is_empty() || indent(line) > indent(first));
    first.len() + inside.map(<[u8]>::len).sum::<usize>()
}
