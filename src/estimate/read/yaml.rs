//! Reads what `gcloud logging read` prints by default: one YAML document for each entry.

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
    text[..text.len().min(SAMPLE_BYTES)]
        .split(|byte| *byte == b'\n')
        .any(|line| line.starts_with(b"protoPayload:") || line.starts_with(b"auditID:"))
}

/// Converts each document in the rest of the stream to JSON, and searches it for events.
pub fn read(window: &mut Window<impl Read>, finder: &mut EventFinder<'_>) {
    loop {
        let rest = window.peek();
        if rest.is_empty() {
            return;
        }
        let length = match memchr::memmem::find(rest, DOCUMENT_SEPARATOR) {
            Some(newline) => newline + 1,
            None => rest.len(),
        };
        let document = &rest[..length];
        match yaml::read::<Value>(document, MAX_PARSED_BYTES) {
            Ok(value) => finder.search(value.to_string().as_bytes(), Surroundings::default()),
            Err(_) if has_events(document) => finder.counts.unreadable += 1,
            Err(_) => {}
        }
        window.consume(length);
    }
}
