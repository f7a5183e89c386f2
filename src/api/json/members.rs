//! Walking the members of an object and the elements of an array.
//!
//! Keys are compared as they are written, without decoding escapes. The apiserver escapes nothing
//! in the names of the fields that are looked for.

use std::borrow::Cow;

use super::scan;
use crate::api::Unreadable;

/// A cursor that moves forward through JSON. It never looks at text that it has not come to.
///
/// In an object, call [`key`](Self::key), then take that key's value, and repeat. In an array,
/// call [`has_element`](Self::has_element) in place of `key`. There are three ways to take a value:
///
/// - [`value`](Self::value) returns its text.
/// - [`skip_value`](Self::skip_value) passes over it.
/// - [`enter_object`](Self::enter_object) or [`enter_array`](Self::enter_array) moves into it. Walk
///   it to its end, and then leave it. This reads its bytes once, where `value` and a second cursor
///   would read them twice.
pub struct Members<'a> {
    rest: &'a [u8],
    /// The cursor has just entered an object or an array, so no comma comes next.
    is_at_first: bool,
}

impl<'a> Members<'a> {
    /// A cursor inside the object that `text` starts with.
    pub fn of(text: &'a [u8]) -> Result<Self, Unreadable> {
        let mut members = Self::before(text);
        members.enter_object()?;
        Ok(members)
    }

    /// A cursor before the value that `text` starts with.
    pub fn before(text: &'a [u8]) -> Self {
        Self {
            rest: text,
            is_at_first: true,
        }
    }

    /// The next key, as written and without its quotes. `None` at the object's closing brace.
    pub fn key(&mut self) -> Result<Option<&'a [u8]>, Unreadable> {
        if self.remaining().starts_with(b"}") {
            return Ok(None);
        }
        self.skip_comma()?;
        let [b'"', key @ .., b'"'] = self.value()? else {
            return Err(Unreadable);
        };
        self.rest = after(self.rest, b':')?;
        Ok(Some(key))
    }

    /// Moves to the array's next element. Returns `false` at the closing bracket.
    pub fn has_element(&mut self) -> Result<bool, Unreadable> {
        if self.remaining().starts_with(b"]") {
            return Ok(false);
        }
        self.skip_comma()?;
        Ok(true)
    }

    /// Takes the next value, and returns its text.
    pub fn value(&mut self) -> Result<&'a [u8], Unreadable> {
        let text = self.remaining();
        let value = scan::value(text)?;
        self.rest = &text[value.len()..];
        Ok(value)
    }

    /// Takes the next value, and ignores it.
    pub fn skip_value(&mut self) -> Result<(), Unreadable> {
        self.value()?;
        Ok(())
    }

    /// The next value and all the text after it. Unlike [`value`](Self::value), this does not
    /// search for the value's end, and does not move the cursor.
    pub fn remaining(&self) -> &'a [u8] {
        self.rest.trim_ascii_start()
    }

    /// Whether the next value is `null`, which is how Go writes an array that was never filled.
    pub fn is_at_null(&self) -> bool {
        self.remaining().starts_with(b"null")
    }

    /// Moves into the next value, which must be an object.
    pub fn enter_object(&mut self) -> Result<(), Unreadable> {
        self.enter(b'{')
    }

    /// Moves out of an object, once [`key`](Self::key) has returned `None`.
    pub fn leave_object(&mut self) -> Result<(), Unreadable> {
        self.leave(b'}')
    }

    /// Moves into the next value, which must be an array.
    pub fn enter_array(&mut self) -> Result<(), Unreadable> {
        self.enter(b'[')
    }

    /// Moves out of an array, once [`has_element`](Self::has_element) has returned `false`.
    pub fn leave_array(&mut self) -> Result<(), Unreadable> {
        self.leave(b']')
    }

    /// Calls `visit` with each key and value of the object that `text` starts with.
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

    /// Finds the first member called `name` in the object that `text` starts with. The result
    /// starts at that member's value and runs on past its end, as [`remaining`](Self::unskipped).
    pub fn find(text: &'a [u8], name: &[u8]) -> Result<Option<&'a [u8]>, Unreadable> {
        let mut members = Self::of(text)?;
        while let Some(key) = members.key()? {
            if key == name {
                return Ok(Some(members.remaining()));
            }
            members.skip_value()?;
        }
        Ok(None)
    }

    /// As [`find`](Self::find), but a missing member is an error.
    pub fn require(text: &'a [u8], name: &[u8]) -> Result<&'a [u8], Unreadable> {
        Self::find(text, name)?.ok_or(Unreadable)
    }

    fn enter(&mut self, opening: u8) -> Result<(), Unreadable> {
        self.rest = after(self.rest, opening)?;
        self.is_at_first = true;
        Ok(())
    }

    fn leave(&mut self, closing: u8) -> Result<(), Unreadable> {
        self.rest = after(self.rest, closing)?;
        self.is_at_first = false;
        Ok(())
    }

    fn skip_comma(&mut self) -> Result<(), Unreadable> {
        if !self.is_at_first {
            self.rest = after(self.rest, b',')?;
        }
        self.is_at_first = false;
        Ok(())
    }
}

/// The text of each element of the array that `text` starts with. `null` counts as an empty array.
pub fn elements(text: &[u8]) -> Result<Vec<&[u8]>, Unreadable> {
    let mut elements = Vec::new();
    let mut array = Members::before(text);
    if array.is_at_null() {
        return Ok(elements);
    }
    array.enter_array()?;
    while array.has_element()? {
        elements.push(array.value()?);
    }
    Ok(elements)
}

/// Decodes a string, given with its quotes. Only a string with an escape is copied.
pub fn string(value: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    if let [b'"', content @ .., b'"'] = value
        && memchr::memchr(b'\\', content).is_none()
    {
        let content = str::from_utf8(content).map_err(|_| Unreadable)?;
        return Ok(Cow::Borrowed(content));
    }
    let decoded = serde_json::from_slice(value).map_err(|_| Unreadable)?;
    Ok(Cow::Owned(decoded))
}

/// Decodes the string member `name` of `object`. `None` if there is no such member.
pub fn string_member<'a>(
    object: &'a [u8],
    name: &[u8],
) -> Result<Option<Cow<'a, str>>, Unreadable> {
    match Members::find(object, name)? {
        Some(text) => string(scan::value(text)?).map(Some),
        None => Ok(None),
    }
}

/// The text after `punctuation`, which must be the first byte that is not white space.
pub(super) fn after(text: &[u8], punctuation: u8) -> Result<&[u8], Unreadable> {
    text.trim_ascii_start()
        .strip_prefix(&[punctuation])
        .ok_or(Unreadable)
}
