//! One spelling for JSON documents that differ only in key order and white space.
//!
//! Two request bodies with the same canonical form count as the same request, so nothing may be
//! normalised that the apiserver could tell apart:
//!
//! - Strings and numbers stay as written. On a custom resource, a patch with `1.0` can be a write
//!   where the same patch with `1` is a no-op.
//! - The last of two equal keys wins, so equal keys keep their order.

use std::ops::Range;

use super::{members::after, scan};
use crate::api::Unreadable;

/// Limits the recursion, and so the stack.
const MAX_DEPTH: usize = 128;
/// Limits memory: a [`WrittenMember`] takes several times as much as a short member's text.
const MAX_OPEN_MEMBERS: usize = 1 << 16;

/// Rewrites `text` without white space, and with the keys of each object sorted.
pub fn canonical(text: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let mut writer = Writer {
        out: Vec::with_capacity(text.len()),
        open_members: Vec::new(),
        scratch: Vec::new(),
    };
    let rest = writer.write_value(text, 0)?;
    if !rest.trim_ascii().is_empty() {
        return Err(Unreadable);
    }
    Ok(writer.out)
}

struct WrittenMember<'a> {
    key: &'a [u8],
    /// Where `"key":value` is in the output.
    range: Range<usize>,
}

/// Copies the input in its own order, and sorts each object in place when it closes.
///
/// Each `write_` method copies what `text` starts with, and returns the text that follows.
struct Writer<'a> {
    out: Vec<u8>,
    /// The members of every object that is still open, outermost first.
    open_members: Vec<WrittenMember<'a>>,
    /// Room for sorting, kept to save an allocation for each object.
    scratch: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn write_value(&mut self, text: &'a [u8], depth: usize) -> Result<&'a [u8], Unreadable> {
        if depth > MAX_DEPTH {
            return Err(Unreadable);
        }
        let text = text.trim_ascii_start();
        match text.first() {
            Some(b'{') => self.write_object(text, depth),
            Some(b'[') => self.write_array(text, depth),
            _ => self.write_scalar(text),
        }
    }

    fn write_scalar(&mut self, text: &'a [u8]) -> Result<&'a [u8], Unreadable> {
        let scalar = scan::value(text)?;
        self.out.extend_from_slice(scalar);
        Ok(&text[scalar.len()..])
    }

    fn write_punctuation(&mut self, text: &'a [u8], byte: u8) -> Result<&'a [u8], Unreadable> {
        self.out.push(byte);
        after(text, byte)
    }

    fn write_array(&mut self, text: &'a [u8], depth: usize) -> Result<&'a [u8], Unreadable> {
        let mut rest = self.write_punctuation(text, b'[')?;
        let start = self.out.len();
        while !rest.trim_ascii_start().starts_with(b"]") {
            if self.out.len() > start {
                rest = self.write_punctuation(rest, b',')?;
            }
            rest = self.write_value(rest, depth + 1)?;
        }
        self.write_punctuation(rest, b']')
    }

    fn write_object(&mut self, text: &'a [u8], depth: usize) -> Result<&'a [u8], Unreadable> {
        let mut rest = self.write_punctuation(text, b'{')?;
        let start = self.out.len();
        let first_member = self.open_members.len();
        while !rest.trim_ascii_start().starts_with(b"}") {
            if self.out.len() > start {
                rest = self.write_punctuation(rest, b',')?;
            }
            rest = self.write_member(rest, depth)?;
        }
        self.sort_members(start, first_member);
        self.open_members.truncate(first_member);
        self.write_punctuation(rest, b'}')
    }

    fn write_member(&mut self, text: &'a [u8], depth: usize) -> Result<&'a [u8], Unreadable> {
        let text = text.trim_ascii_start();
        if !text.starts_with(b"\"") || self.open_members.len() >= MAX_OPEN_MEMBERS {
            return Err(Unreadable);
        }
        let start = self.out.len();
        let rest = self.write_scalar(text)?;
        let key = &text[..text.len() - rest.len()];
        let rest = self.write_punctuation(rest, b':')?;
        let rest = self.write_value(rest, depth + 1)?;
        self.open_members.push(WrittenMember {
            key,
            range: start..self.out.len(),
        });
        Ok(rest)
    }

    /// Sorts the innermost open object. Its text starts at `start` in the output, and its members
    /// at `first_member` in `open_members`.
    fn sort_members(&mut self, start: usize, first_member: usize) {
        let members = &mut self.open_members[first_member..];
        if members.is_sorted_by_key(|member| member.key) {
            return;
        }
        // An escape can hide that two keys are equal, and then their order matters.
        if members.iter().any(|member| member.key.contains(&b'\\')) {
            return;
        }
        // This sort is stable, so equal keys keep their order.
        members.sort_by_key(|member| member.key);
        self.scratch.clear();
        for member in members {
            let text = &self.out[member.range.clone()];
            self.scratch.extend_from_slice(text);
            self.scratch.push(b',');
        }
        self.scratch.pop();
        self.out[start..].copy_from_slice(&self.scratch);
    }
}
