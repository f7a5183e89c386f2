//! One spelling for JSON documents that differ only in key order and white space.
//!
//! Strings and numbers stay as written: `1.0` can be a write where `1` is a no-op.

use std::ops::Range;

use super::{members::after, value};
use crate::api::Unreadable;

const MAX_DEPTH: usize = 128;
/// Each takes several times the memory of its text, if that is short.
const MAX_OPEN_MEMBERS: usize = 1 << 16;

pub fn canonical(text: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let mut writer = Writer {
        out: Vec::with_capacity(text.len()),
        open: Vec::new(),
        scratch: Vec::new(),
    };
    match writer.value(text, 0)?.trim_ascii() {
        [] => Ok(writer.out),
        _ => Err(Unreadable),
    }
}

struct Member<'a> {
    key: &'a [u8],
    written: Range<usize>,
}

struct Writer<'a> {
    out: Vec<u8>,
    /// The members of every object that is still open, outermost first.
    open: Vec<Member<'a>>,
    scratch: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// Writes one value and returns what follows it.
    fn value(&mut self, text: &'a [u8], depth: usize) -> Result<&'a [u8], Unreadable> {
        let text = text.trim_ascii_start();
        let (opening, closing, mut rest) = match text {
            _ if depth > MAX_DEPTH => return Err(Unreadable),
            [b'{', rest @ ..] => (b'{', b'}', rest),
            [b'[', rest @ ..] => (b'[', b']', rest),
            _ => return self.literal(text).map(|literal| &text[literal.len()..]),
        };
        self.out.push(opening);
        let (start, first_member) = (self.out.len(), self.open.len());
        while after(rest, closing).is_err() {
            if self.out.len() > start {
                rest = after(rest, b',')?;
                self.out.push(b',');
            }
            rest = match opening {
                b'{' => self.member(rest.trim_ascii_start(), depth)?,
                _ => self.value(rest, depth + 1)?,
            };
        }
        self.sort(start, first_member);
        self.out.push(closing);
        after(rest, closing)
    }

    fn literal(&mut self, text: &'a [u8]) -> Result<&'a [u8], Unreadable> {
        let literal = value(text)?;
        self.out.extend_from_slice(literal);
        Ok(literal)
    }

    fn member(&mut self, text: &'a [u8], depth: usize) -> Result<&'a [u8], Unreadable> {
        if self.open.len() >= MAX_OPEN_MEMBERS {
            return Err(Unreadable);
        }
        let start = self.out.len();
        after(text, b'"')?;
        let key = self.literal(text)?;
        self.out.push(b':');
        let rest = self.value(after(&text[key.len()..], b':')?, depth + 1)?;
        self.open.push(Member {
            key,
            written: start..self.out.len(),
        });
        Ok(rest)
    }

    /// The last of two equal keys wins, so the sort is stable. An escape can hide that two keys
    /// are equal, so an object with one keeps its order.
    fn sort(&mut self, start: usize, first_member: usize) {
        let members = &mut self.open[first_member..];
        let escaped = |member: &Member<'_>| member.key.contains(&b'\\');
        if !members.is_sorted_by_key(|member| member.key) && !members.iter().any(escaped) {
            members.sort_by_key(|member| member.key);
            self.scratch.clear();
            for member in members {
                self.scratch
                    .extend_from_slice(&self.out[member.written.clone()]);
                self.scratch.push(b',');
            }
            self.scratch.pop();
            self.out[start..].copy_from_slice(&self.scratch);
        }
        self.open.truncate(first_member);
    }
}
