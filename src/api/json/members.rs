//! Walking the members of an object and the elements of an array.

use std::borrow::Cow;

use super::value;
use crate::api::Unreadable;

/// A cursor in an object. Text after the object's end is never looked at.
pub struct Members<'a> {
    rest: &'a [u8],
    first: bool,
}

impl<'a> Members<'a> {
    pub fn of(text: &'a [u8]) -> Result<Self, Unreadable> {
        Ok(Self {
            rest: after(text, b'{')?,
            first: true,
        })
    }

    /// The next key, as written and without its quotes. Take its value before asking again.
    pub fn key(&mut self) -> Result<Option<&'a [u8]>, Unreadable> {
        if self.rest.trim_ascii_start().starts_with(b"}") {
            return Ok(None);
        }
        if !std::mem::take(&mut self.first) {
            self.rest = after(self.rest, b',')?;
        }
        let [b'"', key @ .., b'"'] = self.value()? else {
            return Err(Unreadable);
        };
        self.rest = after(self.rest, b':')?;
        Ok(Some(key))
    }

    pub fn value(&mut self) -> Result<&'a [u8], Unreadable> {
        let text = self.unskipped();
        let value = value(text)?;
        self.rest = &text[value.len()..];
        Ok(value)
    }

    /// The value and all that follows it, for descending without first finding its end.
    pub fn unskipped(&self) -> &'a [u8] {
        self.rest.trim_ascii_start()
    }

    pub fn each(
        text: &'a [u8],
        mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let mut members = Self::of(text)?;
        while let Some(key) = members.key()? {
            visit(key, members.value()?)?;
        }
        Ok(())
    }

    /// The [unskipped](Self::unskipped) value of the member called `name`.
    pub fn find(text: &'a [u8], name: &[u8]) -> Result<Option<&'a [u8]>, Unreadable> {
        let mut members = Self::of(text)?;
        while let Some(key) = members.key()? {
            if key == name {
                return Ok(Some(members.unskipped()));
            }
            members.value()?;
        }
        Ok(None)
    }
}

/// Go writes an empty array as `null` at times.
pub fn elements(text: &[u8]) -> Result<Vec<&[u8]>, Unreadable> {
    let mut found = Vec::new();
    if text.starts_with(b"null") {
        return Ok(found);
    }
    let mut rest = after(text, b'[')?;
    while after(rest, b']').is_err() {
        if !found.is_empty() {
            rest = after(rest, b',')?;
        }
        rest = rest.trim_ascii_start();
        let element = value(rest)?;
        rest = &rest[element.len()..];
        found.push(element);
    }
    Ok(found)
}

/// Decodes a string value.
pub fn string(value: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    match value {
        [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => str::from_utf8(plain)
            .map(Cow::Borrowed)
            .map_err(|_| Unreadable),
        _ => serde_json::from_slice(value)
            .map(Cow::Owned)
            .map_err(|_| Unreadable),
    }
}

pub(super) fn after(text: &[u8], mark: u8) -> Result<&[u8], Unreadable> {
    text.trim_ascii_start()
        .strip_prefix(&[mark])
        .ok_or(Unreadable)
}
