//! Walking JSON that may be cut anywhere, or that hides more JSON in its strings.

use std::borrow::Cow;

use crate::api::json::{
    Members, {self},
};

/// A key, and its value.
pub type Member<'a> = (&'a [u8], &'a [u8]);

/// Visits an object's members. Returns its length, or else the key and the start of the value at
/// which it breaks off.
pub fn walk<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a [u8], &'a [u8]),
) -> Result<usize, Option<Member<'a>>> {
    let mut members = Members::of(text).map_err(|_| None)?;
    while let Some(key) = members.key().map_err(|_| None)? {
        let rest = members.unskipped();
        visit(key, members.value().map_err(|_| Some((key, rest)))?);
    }
    Ok(text.len() - members.unskipped().len() + 1)
}

/// A string's content, or a number as it is written. Anything else is empty.
pub fn text(value: &[u8]) -> Cow<'_, str> {
    match value.first() {
        Some(b'"') => json::string(value).unwrap_or_else(|_| {
            String::from_utf8_lossy(value)
                .trim_matches('"')
                .to_owned()
                .into()
        }),
        Some(b'0'..=b'9') => String::from_utf8_lossy(value),
        _ => Cow::default(),
    }
}

/// The text of an array's first element, or of a value that is no array.
pub fn first(value: &[u8]) -> Cow<'_, str> {
    let start = value.strip_prefix(b"[").unwrap_or(value).trim_ascii_start();
    json::value(start).map(text).unwrap_or_default()
}

/// An object or an array, also where an export has made a string of it.
pub fn nested(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    match value {
        [b'{' | b'[', ..] => Some(value.into()),
        [b'"', b'{' | b'[', ..] => Some(text(value).into_owned().into_bytes().into()),
        _ => None,
    }
}

/// What a string holds up to where it is cut.
pub fn cut_text(value: &[u8]) -> String {
    // The longest escape is a pair of surrogates.
    let mut ends = (value.len().saturating_sub(12)..=value.len()).rev();
    let close = |end: usize| serde_json::from_slice(&[&value[..end], b"\""].concat()).ok();
    ends.find_map(close).unwrap_or_default()
}

/// The value at a path of keys.
pub fn at<'a>(object: &'a [u8], path: &[&str]) -> &'a [u8] {
    let find = |text, key: &&str| Members::find(text, key.as_bytes()).ok().flatten();
    let start = path.iter().try_fold(object, find);
    start
        .and_then(|it| json::value(it).ok())
        .unwrap_or_default()
}
