//! Finding the documents of a file, so that each can be read and changed on its own.

use std::ops::Range;

use serde::de::IgnoredAny;

use crate::inject::yaml::line_starts;

const BOM: char = '\u{feff}';

/// The ranges that can hold an object. What lies between them is separators.
pub fn documents(text: &str) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let ends = line_starts(text).skip(1).chain([text.len()]);
    for (line_start, line_end) in line_starts(text).zip(ends) {
        // Files that were joined with `cat` keep their byte-order marks.
        let line = text[line_start..line_end].trim_start_matches(BOM);
        let after_marker = (line.strip_prefix("---").or(line.strip_prefix("...")))
            .filter(|rest| rest.chars().next().is_none_or(|c| c.is_ascii_whitespace()));
        if let Some(rest) = after_marker {
            pieces.push(start..line_start);
            start = if is_blank(rest) { line_end } else { line_start };
        }
    }
    pieces.push(start..text.len());
    let is_directive_or_blank = |line: &str| line.starts_with('%') || is_blank(line);
    pieces
        .into_iter()
        .map(|piece| piece.end - text[piece.clone()].trim_start_matches(BOM).len()..piece.end)
        .filter(|piece| {
            !text[piece.clone()]
                .split(['\n', '\r'])
                .all(is_directive_or_blank)
        })
        .flat_map(|piece| json_values(text, piece.clone()).unwrap_or(vec![piece]))
        .collect()
}

fn is_blank(line: &str) -> bool {
    let line = line.trim_ascii();
    line.is_empty() || line.starts_with('#')
}

/// JSON objects follow each other with no separator, as jq prints them.
fn json_values(text: &str, piece: Range<usize>) -> Option<Vec<Range<usize>>> {
    let mut values =
        serde_json::Deserializer::from_str(&text[piece.clone()]).into_iter::<IgnoredAny>();
    let (mut ranges, mut start) = (Vec::new(), piece.start);
    while let Some(Ok(_)) = values.next() {
        let end = piece.start + values.byte_offset();
        text[start..end].ends_with('}').then_some(())?;
        ranges.push(end - text[start..end].trim_ascii_start().len()..end);
        start = end;
    }
    // The YAML parser takes what is left: it accepts a comment, and locates an error.
    if !text[start..piece.end].trim_ascii().is_empty() {
        ranges.push(start..piece.end);
    }
    Some(ranges)
}
