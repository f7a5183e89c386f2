//! Finding lines and punctuation in a document's text. Offsets are in bytes.

use std::ops::Range;

use serde_saphyr::granit_parser::ScalarStyle;

const BREAKS: [char; 2] = ['\n', '\r'];

/// The line break that the text uses first.
pub fn newline(text: &str) -> &'static str {
    match &text[line_end(text, 0)..] {
        rest if rest.starts_with("\r\n") => "\r\n",
        rest if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

pub fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let breaks = text.match_indices(BREAKS).map(|(at, _)| at);
    let whole_breaks = breaks.filter(|at| !text[*at..].starts_with("\r\n"));
    [0].into_iter().chain(whole_breaks.map(|at| at + 1))
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(BREAKS).map_or(0, |found| found + 1)
}

pub fn line_end(text: &str, at: usize) -> usize {
    text[at..]
        .find(BREAKS)
        .map_or(text.len(), |found| at + found)
}

pub fn previous_line_end(text: &str, at: usize) -> Option<usize> {
    let before = &text[..line_start(text, at)];
    let line = before.strip_suffix("\r\n").or(before.strip_suffix(BREAKS));
    line.map(str::len)
}

/// The line's text up to `at`.
pub fn lead(text: &str, at: usize) -> &str {
    &text[line_start(text, at)..at]
}

/// Looks no further back than it must, because a whole JSON file can be one line.
pub fn starts_line(text: &str, at: usize) -> bool {
    let before = text[..at].trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with(BREAKS)
}

/// White space that reaches as far as `at`.
pub fn indent_to(text: &str, at: usize) -> String {
    let blank = |c| if c == '\t' { c } else { ' ' };
    lead(text, at).chars().map(blank).collect()
}

/// Just past `mark` if only blanks and comments lie before it, and otherwise `from`.
pub fn past(text: &str, from: usize, mark: char) -> usize {
    let mut rest = text[from..].trim_start();
    while rest.starts_with('#') {
        rest = rest[line_end(rest, 0)..].trim_start();
    }
    let after = rest.strip_prefix(mark);
    after.map_or(from, |after| text.len() - after.len())
}

/// The dash of the block sequence item whose content starts at `item`.
pub fn dash(text: &str, item: usize) -> Option<usize> {
    let mut end = item;
    loop {
        let line = lead(text, end).trim_start();
        if line.starts_with('-') {
            return Some(end - line.len());
        }
        end = previous_line_end(text, end)?;
    }
}

/// The end of the last line above `at` that is not a comment.
pub fn above_comments(text: &str, at: usize) -> Option<usize> {
    let mut end = previous_line_end(text, at)?;
    while lead(text, end).trim_start().starts_with('#') {
        end = previous_line_end(text, end)?;
    }
    Some(end)
}

/// The parser's span of a block scalar runs on over the blank lines after it.
pub fn scalar_end(text: &str, span: Range<usize>, value: &str, style: ScalarStyle) -> usize {
    if !matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
        return span.end;
    }
    let mut end = line_end(text, text[..span.end].trim_end().len());
    // With `|+` those lines are content.
    let kept_lines = value.len() - value.trim_end_matches('\n').len();
    for _ in 1..kept_lines {
        let next_line = line_starts(&text[end..]).nth(1).unwrap_or(0);
        end = line_end(text, end + next_line);
    }
    end
}
