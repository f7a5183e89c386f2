//! Splits a stream of text into JSON values and lines of the legacy format.
//!
//! A line may have one value or many, and text such as a time in front of them. A value may be
//! indented over many lines, be truncated, or be longer than the window.

use std::io::Read;

use super::{
    super::{
        Timestamp, legacy,
        record::Record,
        window::{MAX_RECORD_BYTES, Window},
    },
    EventFinder, Surroundings,
};
use crate::api::{
    json::{self, Scanner},
    resource::is_dns_name,
};

/// How many oversized wrappers may be entered in each [`MAX_RECORD_BYTES`] of the stream. Finding
/// that a wrapper is oversized takes a scan of the whole window, so the number has to be limited.
const MAX_ENTERED_PER_BLOCK: usize = 8;

/// How to move on after looking at the start of the window.
enum Advance {
    /// Consume this many bytes.
    By(usize),
    /// Skip the rest of an event that is longer than the window. Its start has been reported.
    ToNextLine,
    /// Step into a wrapper that is longer than the window, and read the values inside one by one.
    IntoWrapper,
}

/// Enforces [`MAX_ENTERED_PER_BLOCK`].
#[derive(Default)]
struct WrapperLimit {
    block: u64,
    entered: usize,
}

impl WrapperLimit {
    /// Counts a wrapper at `position` in the stream, and returns whether it may be entered.
    fn try_enter(&mut self, position: u64) -> bool {
        let block = position / MAX_RECORD_BYTES as u64;
        if block != self.block {
            *self = Self { block, entered: 0 };
        }
        self.entered += 1;
        self.entered <= MAX_ENTERED_PER_BLOCK
    }
}

/// Searches the rest of the stream for events.
pub fn read(window: &mut Window<impl Read>, finder: &mut EventFinder<'_>) {
    // The time in the text before the first value on the current line.
    let mut line_time = None;
    let mut wrapper_limit = WrapperLimit::default();
    loop {
        let line = window.peek_line();
        if line.is_empty() {
            return;
        }
        let json_start = find_json_start(line);
        let advance = if json_start == 0 {
            let around = Surroundings::top_level(line_time);
            match read_value_within_line(line, around, finder) {
                Some(length) => Advance::By(length),
                None => read_value_across_lines(window.peek(), around, finder),
            }
        } else if let Some(legacy) = legacy::Line::recognise(line, json_start) {
            finder.report_legacy(&legacy);
            Advance::By(line.len())
        } else if json_start < line.len() {
            line_time = Timestamp::find_in_prefix(&line[..json_start]).or(line_time);
            if let Some(name) = apiserver_in_prefix(&line[..json_start]) {
                name.clone_into(&mut finder.origin.apiserver);
            }
            Advance::By(json_start)
        } else {
            // The line has no further value, and its time does not apply to the next line.
            line_time = None;
            Advance::By(line.len())
        };
        match advance {
            Advance::By(length) => window.consume(length),
            Advance::ToNextLine => window.skip_line(),
            Advance::IntoWrapper => {
                if wrapper_limit.try_enter(window.position) {
                    window.consume(1);
                } else {
                    finder.counts.unreadable += 1;
                    window.consume(MAX_RECORD_BYTES);
                }
            }
        }
    }
}

/// Returns the node that `oc adm node-logs` puts before a record, or the stream of `aws logs tail`.
fn apiserver_in_prefix(prefix: &[u8]) -> Option<&str> {
    let prefix = str::from_utf8(prefix).ok()?;
    let word = prefix.split_ascii_whitespace().next_back()?;
    let is_name = word.starts_with(|c: char| c.is_ascii_lowercase()) && is_dns_name(word);
    is_name.then_some(word)
}

/// Returns the length of the text before the first object, or before a string that starts with one.
/// That is the whole line if it has neither.
fn find_json_start(line: &[u8]) -> usize {
    match memchr::memchr(b'{', line) {
        Some(brace) if line[..brace].ends_with(b"\"") => brace - 1,
        Some(brace) => brace,
        None => line.len(),
    }
}

/// Searches the value that starts the line, and returns its length. If it is an object that does
/// not end within the line, this reports nothing and returns `None`.
///
/// Nearly every record ends within its line, and is then parsed only once.
fn read_value_within_line(
    line: &[u8],
    around: Surroundings,
    finder: &mut EventFinder<'_>,
) -> Option<usize> {
    if line[0] == b'"' {
        // A string cannot span lines, so one without its closing quote is truncated.
        let string = json::value(line).unwrap_or(line.trim_ascii_end());
        finder.search(string, around);
        return Some(string.len());
    }
    let record = Record::parse(line);
    if record.is_truncated {
        return None;
    }
    let length = record.text.len();
    finder.search_record(record, around);
    Some(length)
}

/// Searches an object that is indented, truncated, or longer than the window.
fn read_value_across_lines(
    window: &[u8],
    around: Surroundings,
    finder: &mut EventFinder<'_>,
) -> Advance {
    if let Some(length) = object_length(window) {
        finder.search(window[..length].trim_ascii_end(), around);
        return Advance::By(length);
    }
    if Record::parse(window).is_event() {
        finder.search(window, around);
        return Advance::ToNextLine;
    }
    Advance::IntoWrapper
}

/// Returns the offset at which the object that starts the window ends or breaks off, or `None` if
/// it goes on beyond the window.
fn object_length(window: &[u8]) -> Option<usize> {
    let mut scanner = Scanner::default();
    let mut scanned = 0;
    loop {
        let rest = &window[scanned..];
        let line = memchr::memchr(b'\n', rest).map_or(rest, |newline| &rest[..=newline]);
        if let Some(end) = scanner.feed(line) {
            return Some(scanned + end);
        }
        scanned += line.len();
        if scanned == MAX_RECORD_BYTES {
            return None;
        }
        // The next line of an indented value starts with one of these bytes. A new record, or the
        // text in front of one, does not.
        let continues = matches!(
            window.get(scanned),
            Some(b' ' | b'\t' | b'\r' | b'\n' | b'}' | b']' | b',' | b'"')
        );
        if !continues || scanner.is_in_string() {
            return Some(scanned);
        }
    }
}
