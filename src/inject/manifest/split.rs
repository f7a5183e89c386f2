//! Finds the documents of a file, so that each can be parsed and changed on its own.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::encoding::BOM;
use crate::inject::yaml::line_starts;

/// The ranges of `text` that can hold an object.
///
/// Between them lie only document markers, directives, comments and byte-order marks.
pub fn documents(text: &str) -> Vec<Range<usize>> {
    let mut documents = Vec::new();
    for section in split_at_markers(text) {
        let content = text[section.clone()].trim_start_matches(BOM);
        let is_directive_or_blank = |line: &str| line.starts_with('%') || is_blank_or_comment(line);
        if content.split(['\n', '\r']).all(is_directive_or_blank) {
            continue;
        }
        let range = section.end - content.len()..section.end;
        documents.extend(split_json_objects(text, range));
    }
    documents
}

/// Splits `text` at each line that starts with one of YAML's markers, `---` and `...`.
fn split_at_markers(text: &str) -> Vec<Range<usize>> {
    let mut sections = Vec::new();
    let mut start = 0;
    let line_ends = line_starts(text).skip(1).chain([text.len()]);
    for (line_start, line_end) in line_starts(text).zip(line_ends) {
        let Some(rest) = after_marker(&text[line_start..line_end]) else {
            continue;
        };
        sections.push(start..line_start);
        start = if is_blank_or_comment(rest) {
            line_end
        } else {
            // The document begins on the marker's line, as in `--- {a: 1}`.
            line_start
        };
    }
    sections.push(start..text.len());
    sections
}

/// The rest of a line that starts with a marker. `None` for any other line.
fn after_marker(line: &str) -> Option<&str> {
    // Files that were joined with `cat` keep their byte-order marks.
    let line = line.trim_start_matches(BOM);
    let rest = line.strip_prefix("---").or(line.strip_prefix("..."))?;
    let is_whole_word = rest.is_empty() || rest.starts_with(|c: char| c.is_ascii_whitespace());
    is_whole_word.then_some(rest)
}

fn is_blank_or_comment(line: &str) -> bool {
    let line = line.trim_ascii();
    line.is_empty() || line.starts_with('#')
}

/// Splits a section in which JSON objects follow each other with no marker, as jq prints them.
///
/// Any other section stays whole.
fn split_json_objects(text: &str, section: Range<usize>) -> Vec<Range<usize>> {
    let mut values =
        serde_json::Deserializer::from_str(&text[section.clone()]).into_iter::<IgnoredAny>();
    let mut ranges = Vec::new();
    let mut start = section.start;
    while let Some(Ok(_)) = values.next() {
        let end = section.start + values.byte_offset();
        let value = text[start..end].trim_ascii_start();
        if !value.ends_with('}') {
            // YAML such as `"kind": Pod` also starts with a JSON value.
            return vec![section];
        }
        ranges.push(end - value.len()..end);
        start = end;
    }
    // The YAML parser takes what is left: it accepts a comment, and locates an error.
    if !text[start..section.end].trim_ascii().is_empty() {
        ranges.push(start..section.end);
    }
    ranges
}
