//! Descending through arrays, objects and strings until something is an event.

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    Event, Timestamp, gke, kubernetes,
    members::{Member, at, cut_text, text, walk},
    stream,
    unpack::unpack,
    window::{LONGEST_RECORD, Window},
};
use crate::api::json;

/// The deepest export, OTLP, has its events at 9.
const DEEPEST: usize = 16;
const TIME_KEYS: [&[u8]; 5] = [
    b"timestamp",
    b"@timestamp",
    b"time",
    b"TimeGenerated",
    b"timeUnixNano",
];
/// What the text of an event holds, in each of its JSON forms.
const SIGNS: [&[u8]; 3] = [b"auditID", b"AuditId", b"protoPayload"];

pub struct Finder<'e> {
    emit: &'e mut dyn FnMut(&Event<'_>),
    pub events: u64,
    pub rescued: u64,
    pub unreadable: u64,
    /// It is inside base64, and opens no more of that.
    is_decoding: bool,
}

/// Where a value stands.
#[derive(Clone, Copy, Default)]
pub struct Place {
    depth: usize,
    /// The nearest that a wrapper gives. An event's own come last, and are lost if it is cut.
    time: Option<Timestamp>,
}

/// An object, walked once.
pub struct Walked<'a> {
    text: &'a [u8],
    event: Event<'a>,
    /// The members that are no Event's. The last may be cut.
    others: Vec<Member<'a>>,
    /// `None` if it is cut.
    pub length: Option<usize>,
}

impl Place {
    pub fn at(time: Option<Timestamp>) -> Self {
        Self { depth: 0, time }
    }

    fn within(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }
}

impl<'a> Walked<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let (mut event, mut others) = (Event::default(), Vec::new());
        let walked = walk(text, |key, value| {
            // Only these can be or hold anything of interest.
            if !kubernetes::take(&mut event, key, value) && (value.len() > 8 || key == b"field") {
                others.push((key, value));
            }
        });
        others.extend(walked.err().flatten());
        Self {
            text: &text[..walked.unwrap_or(text.len())],
            event,
            others,
            length: walked.ok(),
        }
    }

    pub fn is_event(&self) -> bool {
        !self.event.id.is_empty() && !self.event.verb.is_empty() || self.is_from_gke()
    }

    fn is_from_gke(&self) -> bool {
        let is_payload = |key: &[u8]| matches!(key, b"protoPayload" | b"protopayload_auditlog");
        self.others.iter().any(|(key, _)| is_payload(key))
    }
}

impl<'e> Finder<'e> {
    pub fn new(emit: &'e mut dyn FnMut(&Event<'_>)) -> Self {
        Self {
            emit,
            events: 0,
            rescued: 0,
            unreadable: 0,
            is_decoding: false,
        }
    }

    /// A value that may be cut, and that was meant to be or hold events if it shows a sign of one.
    pub fn record(&mut self, text: &[u8], place: Place) {
        let found = self.found();
        self.value(text, place);
        self.expect_more_than(found, text);
    }

    pub fn object(&mut self, object: Walked<'_>, mut place: Place) {
        let times = object
            .others
            .iter()
            .filter(|(key, _)| TIME_KEYS.contains(key));
        let mut times = times.filter_map(|(_, value)| Timestamp::parse(&text(value)));
        place.time = times.next().or(place.time);
        if !object.is_event() {
            let found = self.found();
            for (key, value) in &object.others {
                match *key {
                    b"data" if value.starts_with(b"\"") => self.base64(value, place.within()),
                    _ => self.value(value, place.within()),
                }
            }
            if !object.event.id.is_empty() {
                self.expect_more_than(found, object.text);
            }
            return;
        }
        let event = match object.is_from_gke() {
            true => gke::event(object.text),
            false => Some(object.event),
        };
        if let Some(mut event) = event {
            event.logged = event.logged.or(place.time);
            if event.bytes == 0 {
                event.bytes = stored_length(object.text);
            }
            self.event(&event, object.length.is_some());
        }
    }

    pub fn event(&mut self, event: &Event<'_>, is_whole: bool) {
        if !event.is_usable() {
            self.unreadable += 1;
            return;
        }
        self.events += 1;
        self.rescued += u64::from(!is_whole);
        (self.emit)(event);
    }

    fn value(&mut self, value: &[u8], place: Place) {
        match value.first() {
            _ if place.depth > DEEPEST => {}
            Some(b'{') => self.object(Walked::new(value), place),
            Some(b'[') => self.array(&value[1..], place.within()),
            Some(b'"') if memchr::memchr2(b'{', b'=', value).is_some() => {
                match json::value(value) {
                    Ok(whole) => self.text(text(whole).as_bytes(), place.within()),
                    Err(_) => self.text(cut_text(value).as_bytes(), place.within()),
                }
            }
            _ => {}
        }
    }

    /// Loki and CloudWatch Insights give the time in the element before.
    fn array(&mut self, mut rest: &[u8], mut place: Place) {
        loop {
            rest = rest.trim_ascii_start();
            let element = json::value(rest).unwrap_or(rest);
            let time = match element.first() {
                Some(b'{')
                    if element.len() < 128 && at(element, &["field"]) == b"\"@timestamp\"" =>
                {
                    at(element, &["value"])
                }
                Some(b'"') if element.len() < 64 => element,
                _ => b"",
            };
            place.time = Timestamp::parse(&text(time)).or(place.time);
            self.value(element, place);
            match rest[element.len()..].trim_ascii_start().strip_prefix(b",") {
                Some(next) => rest = next,
                None => return,
            }
        }
    }

    /// A line of a log, as some wrapper holds it.
    fn text(&mut self, line: &[u8], place: Place) {
        let start = memchr::memchr(b'{', line).unwrap_or(line.len());
        if !stream::read_legacy(line, start, self) {
            self.record(line[start..].trim_ascii_end(), place);
        }
    }

    /// Lambda and Pub/Sub deliver a record so.
    fn base64(&mut self, value: &[u8], place: Place) {
        let decoded = STANDARD.decode(text(value).as_bytes()).ok();
        let Some(packed) = decoded.filter(|_| !self.is_decoding) else {
            return self.value(value, place);
        };
        if let Ok(plain) = unpack(&packed[..]) {
            self.is_decoding = true;
            stream::read(&mut Window::new(plain.take(LONGEST_RECORD as u64)), self);
            self.is_decoding = false;
        }
    }

    fn found(&self) -> u64 {
        self.events + self.unreadable
    }

    fn expect_more_than(&mut self, found: u64, text: &[u8]) {
        let is_in_text = |sign: &&[u8]| memchr::memmem::find(text, sign).is_some();
        if self.found() == found && SIGNS.iter().any(is_in_text) && json::value(text).is_err() {
            self.unreadable += 1;
        }
    }
}

/// As one line, however an export has indented it.
fn stored_length(event: &[u8]) -> u64 {
    let is_spaced = event.get(1).is_some_and(u8::is_ascii_whitespace);
    1 + if is_spaced {
        json::compact(event).len()
    } else {
        event.len()
    } as u64
}
