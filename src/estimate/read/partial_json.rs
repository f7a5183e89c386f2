//! Reads JSON that may be truncated at any byte, or that has more JSON inside its strings.
//!
//! A "value" here is the raw text of a JSON value, so a string still has its quotes and escapes.

use std::borrow::Cow;

use crate::api::json::{self, Members};

/// A pair of surrogates, such as `\ud83d\ude00`.
const LONGEST_ESCAPE: usize = 12;

/// One member of a JSON object.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// The key without its quotes.
    pub key: &'a [u8],
    pub value: &'a [u8],
}

/// How the text of a JSON object ended.
pub enum ObjectEnd<'a> {
    /// The object is complete, and `length` bytes long.
    Closed { length: usize },
    /// The object breaks off in this member, whose value is all the remaining text.
    TruncatedInValue(Member<'a>),
    /// The object breaks off outside any value, or the text is not an object.
    Truncated,
}

/// Calls `visit` with the key and value of each complete member of the object that starts `text`.
pub fn for_each_member<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a [u8], &'a [u8]),
) -> ObjectEnd<'a> {
    let Ok(mut members) = Members::of(text) else {
        return ObjectEnd::Truncated;
    };
    loop {
        let key = match members.key() {
            Ok(Some(key)) => key,
            Ok(None) => {
                // The closing brace is still to be counted.
                let length = text.len() - members.remaining().len() + 1;
                return ObjectEnd::Closed { length };
            }
            Err(_) => return ObjectEnd::Truncated,
        };
        let rest = members.remaining();
        let Ok(value) = members.value() else {
            return ObjectEnd::TruncatedInValue(Member { key, value: rest });
        };
        visit(key, value);
    }
}

/// Returns the content of a string, or a number as it is written. Any other value gives "".
pub fn text_of(value: &[u8]) -> Cow<'_, str> {
    match value.first() {
        Some(b'"') => json::string(value).unwrap_or_else(|_| {
            // The string is not valid, so its escapes are left as they are.
            let lossy = String::from_utf8_lossy(value);
            Cow::Owned(lossy.trim_matches('"').to_owned())
        }),
        Some(b'0'..=b'9') => String::from_utf8_lossy(value),
        _ => Cow::default(),
    }
}

/// Returns the text of an array's first element, or of the value itself if it is not an array.
pub fn text_of_first(value: &[u8]) -> Cow<'_, str> {
    let start = value.strip_prefix(b"[").unwrap_or(value).trim_ascii_start();
    json::value(start).map(text_of).unwrap_or_default()
}

/// Returns the value if it is an object or an array, also when an export has put it in a string.
pub fn object_or_array(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    match value {
        [b'{' | b'[', ..] => Some(Cow::Borrowed(value)),
        [b'"', b'{' | b'[', ..] => Some(Cow::Owned(text_of(value).into_owned().into_bytes())),
        _ => None,
    }
}

/// Returns the content of a string that lacks its closing quote.
pub fn text_of_truncated(value: &[u8]) -> String {
    // The string may end in the middle of an escape, so drop bytes until the rest can be parsed.
    for end in (value.len().saturating_sub(LONGEST_ESCAPE)..=value.len()).rev() {
        let closed = [&value[..end], b"\""].concat();
        if let Ok(text) = serde_json::from_slice(&closed) {
            return text;
        }
    }
    String::new()
}

/// Returns the value at a path of keys, or `None` if it is missing or truncated.
pub fn value_at<'a>(object: &'a [u8], path: &[&str]) -> Option<&'a [u8]> {
    let mut rest = object;
    for key in path {
        let Ok(Some(found)) = Members::find(rest, key.as_bytes()) else {
            return None;
        };
        rest = found;
    }
    json::value(rest).ok()
}

/// Returns the text at a path of keys, or "" if there is none.
pub fn text_at<'a>(object: &'a [u8], path: &[&str]) -> Cow<'a, str> {
    value_at(object, path).map(text_of).unwrap_or_default()
}
