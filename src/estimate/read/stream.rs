//! Cutting a stream into JSON values: one to a line or many, indented, behind a prefix, or broken off.

use std::io::Read;

use super::{
    Timestamp, legacy,
    window::{LONGEST_RECORD, Window},
    wrapper::{Finder, Place, Walked},
};
use crate::api::json::{
    Scanner, {self},
};

/// An object that is longer than the window is opened, and what it holds is read in turn. Finding
/// that out takes a look at the whole window, so it is done only this often for each window's worth.
const MOST_OPENED: usize = 8;

enum Step {
    Pass(usize),
    /// An event that is too long has been read as far as the window shows.
    PassLine,
    Open,
}

pub fn read(window: &mut Window<impl Read>, finder: &mut Finder<'_>) {
    let (mut time, mut opened) = (None, (0, 0));
    loop {
        let line = window.line();
        let step = match start_of_value(line) {
            _ if line.is_empty() => return,
            0 => match value_in_line(line, Place::at(time), finder) {
                Some(length) => Step::Pass(length),
                None => longer_value(window.ahead(), Place::at(time), finder),
            },
            start if read_legacy(line, start, finder) => Step::Pass(line.len()),
            start => {
                let is_prefix = start < line.len();
                let own = is_prefix.then(|| Timestamp::among_words(&line[..start]));
                time = own.and_then(|own| own.or(time));
                Step::Pass(start)
            }
        };
        let stretch = window.position / LONGEST_RECORD as u64;
        match step {
            Step::Pass(length) => window.pass(length),
            Step::PassLine => window.pass_line(),
            Step::Open if opened == (stretch, MOST_OPENED) => {
                finder.unreadable += 1;
                window.pass(LONGEST_RECORD);
            }
            Step::Open => {
                opened = (stretch, if opened.0 == stretch { opened.1 + 1 } else { 1 });
                window.pass(1);
            }
        }
    }
}

/// Where an object begins, or a string that holds one. The line's length if none does.
fn start_of_value(line: &[u8]) -> usize {
    match memchr::memchr(b'{', line) {
        Some(at) if line[..at].ends_with(b"\"") => at - 1,
        at => at.unwrap_or(line.len()),
    }
}

/// Reads the line if it is of the legacy format, whose mark comes before `limit`.
pub fn read_legacy(line: &[u8], limit: usize, finder: &mut Finder<'_>) -> bool {
    let prefix = Some(&line[..limit]).filter(|it| it.len() >= legacy::MARK.len());
    let mark = prefix.and_then(|prefix| memchr::memmem::find(prefix, legacy::MARK));
    if let Some((before, fields)) = mark.map(|at| line.split_at(at)) {
        finder.event(
            &legacy::event(before, fields),
            fields.trim_ascii_end().ends_with(b"\""),
        );
    }
    mark.is_some()
}

/// Nearly every record is whole within its line, and is then walked only once. Returns its length.
fn value_in_line(line: &[u8], place: Place, finder: &mut Finder<'_>) -> Option<usize> {
    if line[0] == b'"' {
        let string = json::value(line).unwrap_or(line.trim_ascii_end());
        finder.record(string, place);
        return Some(string.len());
    }
    let walked = Walked::new(line);
    let length = walked.length?;
    finder.object(walked, place);
    Some(length)
}

fn longer_value(ahead: &[u8], place: Place, finder: &mut Finder<'_>) -> Step {
    match extent(ahead) {
        Some(length) => {
            finder.record(ahead[..length].trim_ascii_end(), place);
            Step::Pass(length)
        }
        None if Walked::new(ahead).is_event() => {
            finder.record(ahead, place);
            Step::PassLine
        }
        None => Step::Open,
    }
}

/// Where the object at the start ends, or breaks off. `None` if it does neither within the window.
fn extent(ahead: &[u8]) -> Option<usize> {
    let (mut scanner, mut passed) = (Scanner::default(), 0);
    loop {
        let rest = &ahead[passed..];
        let line = memchr::memchr(b'\n', rest).map_or(rest, |at| &rest[..=at]);
        if let Some(end) = scanner.feed(line) {
            return Some(passed + end);
        }
        passed += line.len();
        // An indented value goes on like this. A new record, or its prefix, does not.
        match ahead.get(passed) {
            None => return (passed < LONGEST_RECORD).then_some(passed),
            Some(b' ' | b'\t' | b'\r' | b'\n' | b'}' | b']' | b',' | b'"')
                if !scanner.is_in_string() => {}
            Some(_) => return Some(passed),
        }
    }
}
