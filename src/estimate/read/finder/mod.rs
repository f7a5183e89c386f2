//! Searches a JSON value for audit events, through the arrays, objects and strings that wrap them.
//!
//! A string may hold a whole log in base64, which goes through [`stream`] again.

pub mod stream;

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    Event, Origin, Timestamp, gke, legacy,
    locale::TimeProblem,
    origin::QueryResult,
    partial_json::{text_at, text_of, text_of_truncated, value_at},
    record::Record,
    unpack,
    window::{MAX_RECORD_BYTES, Window},
};
use crate::api::json;

/// The deepest export, OTLP, has its events at depth 9.
const MAX_DEPTH: usize = 16;
/// The text of an event contains one of these keys, in each JSON format.
const EVENT_KEYS: [&[u8]; 3] = [b"auditID", b"AuditId", b"protoPayload"];
/// An array's element is checked for a time only if it is shorter than the limit for its type.
const MAX_TIME_OBJECT_BYTES: usize = 128;
const MAX_TIME_STRING_BYTES: usize = 64;

/// How many records of each sort have been found.
#[derive(Clone, Copy, Default)]
pub struct RecordCounts {
    /// Usable events, including the rescued ones.
    pub events: u64,
    /// Events that were truncated, and still said who asked for what.
    pub rescued: u64,
    /// Records that looked like an event, but did not say who asked for what.
    pub unreadable: u64,
}

impl RecordCounts {
    /// Returns the number of records, usable or not.
    pub fn total(self) -> u64 {
        self.events + self.unreadable
    }
}

/// What is known about a value from the wrappers around it.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    depth: usize,
    /// The time in the nearest wrapper that has one. An event's own times are its last fields, so a
    /// truncated event has only this one.
    time: Option<Timestamp>,
}

impl Surroundings {
    /// For a value that has no wrapper, but may have a time in front of it on its line.
    pub fn top_level(time: Option<Timestamp>) -> Self {
        Self { depth: 0, time }
    }

    fn deeper(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }
}

/// Passes each event that it finds to a callback, and counts the records.
pub struct EventFinder<'e> {
    on_event: &'e mut dyn FnMut(&Event<'_>),
    pub counts: RecordCounts,
    /// From the wrappers around the value that is being searched, or the text in front of it.
    pub origin: Origin,
    pub query: QueryResult,
    /// Why the last time that could not be read was refused.
    pub time_problem: Option<TimeProblem>,
    /// Whether the search is inside base64. Base64 within base64 is not decoded.
    is_in_base64: bool,
}

impl<'e> EventFinder<'e> {
    /// Creates a finder that has counted nothing yet.
    pub fn new(on_event: &'e mut dyn FnMut(&Event<'_>)) -> Self {
        Self {
            on_event,
            counts: RecordCounts::default(),
            origin: Origin::default(),
            query: QueryResult::default(),
            time_problem: None,
            is_in_base64: false,
        }
    }

    /// Searches a JSON value, which may be truncated.
    pub fn search(&mut self, text: &[u8], around: Surroundings) {
        let total_before = self.counts.total();
        self.search_value(text, around);
        self.count_if_damaged(text, total_before);
    }

    /// Reports a parsed object if it is an event, and otherwise searches its members.
    pub fn search_record(&mut self, record: Record<'_>, around: Surroundings) {
        let outer_origin = self.origin.clone();
        for member in &record.other_members {
            self.origin.read_member(member.key, member.value);
            self.query.read_member(member.key, member.value);
        }
        self.report_or_descend(record, around);
        self.origin = outer_origin;
    }

    fn report_or_descend(&mut self, record: Record<'_>, mut around: Surroundings) {
        around.time = record.export_time().or(around.time);
        if !record.is_event() {
            self.search_members(&record, around);
            return;
        }
        let mut event = if record.is_gke_entry() {
            let Some(event) = gke::parse(record.text) else {
                return;
            };
            event
        } else {
            record.event
        };
        event.logged = event.logged.or(around.time);
        event.bytes = event
            .stated_bytes
            .unwrap_or_else(|| length_as_one_line(record.text));
        self.report(&mut event, record.is_truncated);
    }

    /// Reports a line of the legacy format.
    pub fn report_legacy(&mut self, line: &legacy::Line<'_>) {
        self.report(&mut line.parse(), line.is_truncated());
    }

    fn report(&mut self, event: &mut Event<'_>, is_truncated: bool) {
        if !event.is_usable() {
            self.counts.unreadable += 1;
            return;
        }
        self.counts.events += 1;
        if is_truncated {
            self.counts.rescued += 1;
        }
        self.query.bytes = self.query.bytes.saturating_add(event.bytes);
        event.origin.clone_from(&self.origin);
        (self.on_event)(event);
    }

    fn search_value(&mut self, value: &[u8], around: Surroundings) {
        if around.depth > MAX_DEPTH {
            return;
        }
        match value {
            [b'{', ..] => self.search_record(Record::parse(value), around),
            [b'[', elements @ ..] => self.search_array(elements, around.deeper()),
            [b'"', ..] => self.search_string(value, around.deeper()),
            _ => {}
        }
    }

    fn search_members(&mut self, record: &Record<'_>, around: Surroundings) {
        let total_before = self.counts.total();
        for member in &record.other_members {
            // Lambda and Pub/Sub deliver their records as base64 under this key.
            if member.key == b"data" && member.value.starts_with(b"\"") {
                self.search_base64(member.value, around.deeper());
            } else {
                self.search_value(member.value, around.deeper());
            }
        }
        // An object with an audit id and no verb may be an event that was truncated between them.
        if !record.event.id.is_empty() {
            self.count_if_damaged(record.text, total_before);
        }
    }

    /// `rest` is the text after the opening bracket.
    fn search_array(&mut self, mut rest: &[u8], mut around: Surroundings) {
        self.read_insights_row(rest);
        loop {
            rest = rest.trim_ascii_start();
            // A truncated element takes all the remaining text.
            let element = json::value(rest).unwrap_or(rest);
            // Loki and CloudWatch Insights put the time in the element before the event.
            around.time = time_in_element(element).or(around.time);
            self.search_value(element, around);
            match rest[element.len()..].trim_ascii_start().strip_prefix(b",") {
                Some(next) => rest = next,
                None => return,
            }
        }
    }

    /// Logs Insights gives a row as an array of `{"field": …, "value": …}`, in any order.
    fn read_insights_row(&mut self, mut rest: &[u8]) {
        while value_at(rest.trim_ascii_start(), &["field"]).is_some()
            && let Ok(cell) = json::value(rest.trim_ascii_start())
        {
            let field = text_at(cell, &["field"]);
            let value = value_at(cell, &["value"]).unwrap_or_default();
            self.origin.read_member(field.as_bytes(), value);
            self.query.read_member(field.as_bytes(), value);
            let after = rest.trim_ascii_start()[cell.len()..].trim_ascii_start();
            rest = after.strip_prefix(b",").unwrap_or_default();
        }
    }

    /// Searches a string, in which a wrapper may have put one line of the log.
    fn search_string(&mut self, value: &[u8], around: Surroundings) {
        // An event in JSON has a `{`, and an event in the legacy format has a `=`.
        if memchr::memchr2(b'{', b'=', value).is_none() {
            return;
        }
        let content = match json::value(value) {
            Ok(complete) => text_of(complete),
            Err(_) => text_of_truncated(value).into(),
        };
        let line = content.as_bytes();
        let json_start = memchr::memchr(b'{', line).unwrap_or(line.len());
        match legacy::Line::recognise(line, json_start) {
            Some(legacy) => self.report_legacy(&legacy),
            None => self.search(line[json_start..].trim_ascii_end(), around),
        }
    }

    /// Searches a string as base64, or as an ordinary string if it is not base64.
    fn search_base64(&mut self, value: &[u8], around: Surroundings) {
        if self.is_in_base64 {
            return self.search_value(value, around);
        }
        let Ok(decoded) = STANDARD.decode(text_of(value).as_bytes()) else {
            return self.search_value(value, around);
        };
        let Ok(text) = unpack::to_utf8(&decoded[..]) else {
            return;
        };
        self.is_in_base64 = true;
        stream::read(&mut Window::new(text.take(MAX_RECORD_BYTES as u64)), self);
        self.is_in_base64 = false;
    }

    /// Counts `text` as unreadable if it is the damaged start of an event, and searching it has
    /// counted nothing since `total_before`.
    fn count_if_damaged(&mut self, text: &[u8], total_before: u64) {
        if self.counts.total() != total_before {
            return;
        }
        let has_event_key = EVENT_KEYS
            .iter()
            .any(|key| memchr::memmem::find(text, key).is_some());
        if has_event_key && json::value(text).is_err() {
            self.counts.unreadable += 1;
        }
    }
}

/// Reads a time from a string (Loki), or from `{"field": "@timestamp", "value": …}` (Insights).
fn time_in_element(element: &[u8]) -> Option<Timestamp> {
    match element {
        [b'"', ..] if element.len() < MAX_TIME_STRING_BYTES => Timestamp::parse(&text_of(element)),
        [b'{', ..]
            if element.len() < MAX_TIME_OBJECT_BYTES
                && matches!(value_at(element, &["field"]), Some(b"\"@timestamp\"")) =>
        {
            Timestamp::parse(&text_at(element, &["value"]))
        }
        _ => None,
    }
}

/// Returns the size of an event as one line with its newline, however an export has indented it.
fn length_as_one_line(event: &[u8]) -> u64 {
    let is_indented = event.get(1).is_some_and(u8::is_ascii_whitespace);
    let length = if is_indented {
        json::compact(event).len()
    } else {
        event.len()
    };
    length as u64 + 1
}
