//! What `gcloud logging read` prints unless it is told otherwise: one YAML document for each entry.

use std::io::Read;

use serde_json::Value;

use super::{
    window::{LONGEST_RECORD, Window},
    wrapper::{Finder, Place},
};
use crate::api::yaml;

const SEPARATOR: &[u8] = b"\n---";
const ROOM: usize = 4 * LONGEST_RECORD;

pub fn holds_events(ahead: &[u8]) -> bool {
    let mut lines = ahead[..ahead.len().min(64 << 10)].split(|byte| *byte == b'\n');
    lines.any(|line| line.starts_with(b"protoPayload:") || line.starts_with(b"auditID:"))
}

pub fn read(window: &mut Window<impl Read>, finder: &mut Finder<'_>) {
    while let ahead @ [_, ..] = window.ahead() {
        let length = memchr::memmem::find(ahead, SEPARATOR).map_or(ahead.len(), |at| at + 1);
        match yaml::read::<Value>(&ahead[..length], ROOM) {
            Ok(document) => finder.record(document.to_string().as_bytes(), Place::default()),
            Err(_) => finder.unreadable += u64::from(holds_events(&ahead[..length])),
        }
        window.pass(length);
    }
}
