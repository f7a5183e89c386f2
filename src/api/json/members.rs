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

    /// Takes the value, an object, by handing each of its keys to `visit`, which takes that
    /// key's value. Unlike skipping it first, this reads its bytes once.
    pub fn descend(
        &mut self,
        mut visit: impl FnMut(&'a [u8], &mut Self) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let mut inner = Self::of(self.rest)?;
        while let Some(key) = inner.key()? {
            visit(key, &mut inner)?;
        }
        self.rest = after(inner.rest, b'}')?;
        Ok(())
    }

    /// Takes the value, an array, by having `visit` take each element as if it were the value.
    pub fn elements(
        &mut self,
        mut visit: impl FnMut(&mut Self) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        // Go writes an empty array this way at times.
        if self.unskipped().starts_with(b"null") {
            return self.value().map(drop);
        }
        self.rest = after(self.rest, b'[')?;
        let mut first = true;
        while after(self.rest, b']').is_err() {
            if !std::mem::take(&mut first) {
                self.rest = after(self.rest, b',')?;
            }
            visit(self)?;
        }
        self.rest = after(self.rest, b']')?;
        Ok(())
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

/// Hands each element of the array `text` to `visit`.
pub fn each_element<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Unreadable>,
) -> Result<(), Unreadable> {
    let mut cursor = Members {
        rest: text,
        first: true,
    };
    cursor.elements(|array| visit(array.value()?))
}

pub fn elements(text: &[u8]) -> Result<Vec<&[u8]>, Unreadable> {
    let mut found = Vec::new();
    each_element(text, |element| {
        found.push(element);
        Ok(())
    })?;
    Ok(found)
}

/// Decodes a string value.
pub fn string(value: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    match value {
        [b'"', plain @ .., b'"'] if memchr::memchr(b'\\', plain).is_none() => str::from_utf8(plain)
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
