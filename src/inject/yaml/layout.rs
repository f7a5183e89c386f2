//! Finds lines and punctuation in a document's text. A line ends with LF, CRLF or a lone CR.

use std::{iter, ops::Range};

use serde_saphyr::granit_parser::ScalarStyle;

const BREAKS: [char; 2] = ['\n', '\r'];

/// The first line break of `text`, or LF if it has none.
pub fn newline(text: &str) -> &'static str {
    match &text[line_end(text, 0)..] {
        rest if rest.starts_with("\r\n") => "\r\n",
        rest if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

/// The offset at which each line starts. After a final line break there is one more, empty line.
pub fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let after_breaks = text
        .match_indices(BREAKS)
        // In CRLF, only the LF counts.
        .filter(|(at, _)| !text[*at..].starts_with("\r\n"))
        .map(|(at, _)| at + 1);
    iter::once(0).chain(after_breaks)
}

/// The start of the line that holds the offset `at`.
pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(BREAKS).map_or(0, |found| found + 1)
}

/// The end of the line that holds the offset `at`, before its line break.
pub fn line_end(text: &str, at: usize) -> usize {
    text[at..]
        .find(BREAKS)
        .map_or(text.len(), |found| at + found)
}

/// The end of the line above `at`, before its line break. `None` on the first line.
pub fn previous_line_end(text: &str, at: usize) -> Option<usize> {
    let before = &text[..line_start(text, at)];
    let without_break = before.strip_suffix("\r\n").or(before.strip_suffix(BREAKS));
    without_break.map(str::len)
}

/// The text from the start of the line up to `at`.
fn line_before(text: &str, at: usize) -> &str {
    &text[line_start(text, at)..at]
}

/// Whether only spaces and tabs come before `at` on its line.
pub fn starts_line(text: &str, at: usize) -> bool {
    // This does not search for the line's start, because a whole JSON file can be one line.
    let before = text[..at].trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with(BREAKS)
}

/// The indentation that reaches the column of `at`, with tabs where its line has them.
pub fn indent_to(text: &str, at: usize) -> String {
    let blank = |c| if c == '\t' { c } else { ' ' };
    line_before(text, at).chars().map(blank).collect()
}

/// The offset after `mark`, if only blanks and comments lie between `from` and that character.
/// Otherwise `from`.
pub fn skip_mark(text: &str, from: usize, mark: char) -> usize {
    let mut rest = text[from..].trim_start();
    while rest.starts_with('#') {
        rest = rest[line_end(rest, 0)..].trim_start();
    }
    match rest.strip_prefix(mark) {
        Some(after) => text.len() - after.len(),
        None => from,
    }
}

/// The offset of the dash of the block sequence item whose content starts at `content_start`.
///
/// The dash may be on an earlier line than the content.
pub fn item_dash(text: &str, content_start: usize) -> Option<usize> {
    let mut end = content_start;
    loop {
        let line = line_before(text, end).trim_start();
        if line.starts_with('-') {
            return Some(end - line.len());
        }
        end = previous_line_end(text, end)?;
    }
}

/// The end of the nearest line above `at` that is not a comment. `None` if there is no such line.
pub fn above_comments(text: &str, at: usize) -> Option<usize> {
    let mut end = previous_line_end(text, at)?;
    while line_before(text, end).trim_start().starts_with('#') {
        end = previous_line_end(text, end)?;
    }
    Some(end)
}

/// Where a scalar's text ends, given the parser's `span` and `value` for it.
///
/// The parser's span of a block scalar (`|` or `>`) runs on over the blank lines after it.
pub fn scalar_end(text: &str, span: Range<usize>, value: &str, style: ScalarStyle) -> usize {
    if !matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
        return span.end;
    }
    let mut end = line_end(text, text[..span.end].trim_end().len());
    // With `|+` the blank lines are part of the value: one for each final line break but the first.
    let final_breaks = value.len() - value.trim_end_matches('\n').len();
    for _ in 1..final_breaks {
        let next_line = line_starts(&text[end..]).nth(1).unwrap_or(0);
        end = line_end(text, end + next_line);
    }
    end
}
