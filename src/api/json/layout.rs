//! Converting between the apiserver's two layouts of JSON.
//!
//! The apiserver writes compact JSON for programs, and indents it for a user agent such as curl.
//! Objects are compared in the compact layout, and a local answer is indented again if need be.

use super::scan;

/// Removes the white space between the tokens of valid JSON.
pub fn compact(text: &[u8]) -> Vec<u8> {
    tokens(text).flatten().copied().collect()
}

/// Indents valid JSON by two spaces a level, as Go does.
pub fn indent(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len() * 2);
    let mut depth: usize = 0;
    let mut previous: &[u8] = b"";
    for token in tokens(text) {
        match (previous, token) {
            // An empty object or array stays on one line.
            (b"{" | b"[", b"}" | b"]") => {}
            (b"{" | b"[", _) => {
                depth += 1;
                start_line(&mut out, depth);
            }
            (_, b"}" | b"]") => {
                depth = depth.saturating_sub(1);
                start_line(&mut out, depth);
            }
            (b",", _) => start_line(&mut out, depth),
            (b":", _) => out.push(b' '),
            _ => {}
        }
        out.extend_from_slice(token);
        previous = token;
    }
    out
}

fn start_line(out: &mut Vec<u8>, depth: usize) {
    out.push(b'\n');
    out.resize(out.len() + 2 * depth, b' ');
}

/// Splits valid JSON into strings, numbers, literals and single bytes of punctuation.
fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let length = match text.first()? {
            b'{' | b'[' => 1,
            // Whatever starts no value is punctuation.
            _ => scan::value(text).map_or(1, <[u8]>::len),
        };
        text.split_off(..length)
    })
}
