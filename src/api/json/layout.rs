//! Between the apiserver's two layouts of JSON: compact, and indented for people.

use super::value;

/// Splits valid JSON into literals and single marks.
fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let length = match text.first()? {
            b'{' | b'[' => 1,
            _ => value(text).map_or(1, <[u8]>::len),
        };
        text.split_off(..length)
    })
}

pub fn compact(text: &[u8]) -> Vec<u8> {
    tokens(text).flatten().copied().collect()
}

/// Indents by two spaces, as Go does.
pub fn indent(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len() * 2);
    let mut depth: usize = 0;
    let mut previous: &[u8] = b"";
    for token in tokens(text) {
        let (opened, closes) = (
            matches!(previous, b"{" | b"["),
            matches!(token, b"}" | b"]"),
        );
        depth = (depth + usize::from(opened)).saturating_sub(closes.into());
        if opened != closes || previous == b"," {
            out.push(b'\n');
            out.resize(out.len() + 2 * depth, b' ');
        } else if previous == b":" {
            out.push(b' ');
        }
        out.extend_from_slice(token);
        previous = token;
    }
    out
}
