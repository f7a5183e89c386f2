//! Inserts, replaces and removes the members of a collection in a document's text.
//!
//! A member is an item of a sequence or an entry of a mapping, and is given by its range in the
//! text. New members come as unindented lines. This file adds indentation, line breaks and commas.

use std::ops::Range;

use super::{
    layout::{self, line_end, starts_line},
    render::{OutputValue, indented},
    tree::{Entry, Style},
};

/// A part of the document cannot be edited in place, so it has to be written afresh.
#[derive(Debug, thiserror::Error)]
#[error("the text cannot be edited in place")]
pub struct NotEditable;

/// Changes to a text that have not been applied yet. All ranges refer to the original text.
pub struct Splices<'a> {
    text: &'a str,
    newline: &'static str,
    pending: Vec<Splice>,
}

struct Splice {
    range: Range<usize>,
    replacement: String,
}

/// A point to which [`Splices::roll_back`] can return.
pub struct Checkpoint(usize);

impl<'a> Splices<'a> {
    /// Starts with no changes to `text`.
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            newline: layout::newline(text),
            pending: Vec::new(),
        }
    }

    /// Marks the changes made so far.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.pending.len())
    }

    /// Drops the changes made since `checkpoint`.
    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.pending.truncate(checkpoint.0);
    }

    /// Returns the text with all the changes. Fails if two of them overlap.
    pub fn apply(mut self) -> Result<String, NotEditable> {
        // The sort is stable, so what an inner collection appends comes before what its parent
        // appends at the same offset.
        self.pending
            .sort_by_key(|splice| (splice.range.start, splice.range.end));
        let mut result = String::new();
        let mut copied_to = 0;
        for Splice { range, replacement } in &self.pending {
            result += self.text.get(copied_to..range.start).ok_or(NotEditable)?;
            result += replacement;
            copied_to = range.end;
        }
        result += self.text.get(copied_to..).ok_or(NotEditable)?;
        Ok(result)
    }

    /// Replaces the value of `entry`, and keeps its key.
    pub fn replace_value(&mut self, entry: &Entry, value: &OutputValue, style: Style) {
        match style {
            Style::Flow => {
                let text = self.flow_text(value.flow_lines(), entry.key_span.start);
                self.push(entry.value.span.clone(), text);
            }
            Style::Block => self.replace_block_value(entry, value),
        }
    }

    /// Changes the key's line and the lines below it apart, so that a comment between them stays.
    fn replace_block_value(&mut self, entry: &Entry, value: &OutputValue) {
        let (on_key_line, lines_below) = match value.inline() {
            // Null is written as `key:`.
            Some(text) if text == "null" => (String::new(), Vec::new()),
            Some(text) => (format!(" {text}"), Vec::new()),
            None => (String::new(), indented(value.block_lines()).collect()),
        };
        let old = &entry.value.span;
        let after_colon = layout::skip_mark(self.text, entry.key_span.end, ':');
        let key_line_end = line_end(self.text, after_colon);
        let old_end_on_key_line = if old.start < key_line_end {
            old.end.min(key_line_end)
        } else {
            after_colon
        };
        self.push(after_colon..old_end_on_key_line, on_key_line);

        let below = self.on_new_lines(lines_below, entry.key_span.start);
        self.push(key_line_end..line_end(self.text, old.end), below);
    }

    /// Replaces `member` with `lines`.
    pub fn replace(&mut self, member: &Range<usize>, lines: Vec<String>, style: Style) {
        let text = match style {
            Style::Flow => self.flow_text(lines, member.start),
            Style::Block => lines.join(&self.newline_aligned_with(member.start)),
        };
        self.push(member.clone(), text);
    }

    /// Adds a member after `member`. In a block it goes below any comment on `member`'s last line.
    pub fn insert_after(&mut self, member: &Range<usize>, lines: Vec<String>, style: Style) {
        match style {
            Style::Flow => {
                let text = self.comma(member.start) + &self.flow_text(lines, member.start);
                self.insert(member.end, text);
            }
            Style::Block => {
                let text = self.on_new_lines(lines, member.start);
                self.insert(line_end(self.text, member.end), text);
            }
        }
    }

    /// Adds a member before `member`. In a block it goes above the comments over `member`.
    pub fn insert_before(
        &mut self,
        member: &Range<usize>,
        lines: Vec<String>,
        style: Style,
    ) -> Result<(), NotEditable> {
        match style {
            Style::Flow => {
                let text = self.flow_text(lines, member.start) + &self.comma(member.start);
                self.insert(member.start, text);
            }
            Style::Block => {
                let at = layout::above_comments(self.text, member.start).ok_or(NotEditable)?;
                self.insert(at, self.on_new_lines(lines, member.start));
            }
        }
        Ok(())
    }

    /// Removes those of a collection's `members` that are not kept. Fails if none is kept.
    pub fn remove_others(
        &mut self,
        members: &[Range<usize>],
        is_kept: &[bool],
        style: Style,
    ) -> Result<(), NotEditable> {
        let Some(first_kept) = is_kept.iter().position(|is_kept| *is_kept) else {
            return Err(NotEditable);
        };
        for (index, member) in members.iter().enumerate() {
            if is_kept[index] {
                continue;
            }
            let range = if index < first_kept && !self.is_below_line_break(&members[0], style) {
                // The next member moves up, to just behind the bracket or the dash.
                member.start..members[index + 1].start
            } else if style == Style::Flow {
                // The comma before the member goes with it.
                members[index - 1].end..member.end
            } else {
                // The line break before the member goes with it.
                let start =
                    layout::previous_line_end(self.text, member.start).ok_or(NotEditable)?;
                start..line_end(self.text, member.end)
            };
            self.push(range, String::new());
        }
        Ok(())
    }

    /// Whether the first member of a collection can be removed with the line break before it.
    ///
    /// In a block it cannot if it shares its line with a dash, or is on the document's first line.
    fn is_below_line_break(&self, first: &Range<usize>, style: Style) -> bool {
        style == Style::Block
            && starts_line(self.text, first.start)
            && layout::line_start(self.text, first.start) > 0
    }

    fn push(&mut self, range: Range<usize>, replacement: String) {
        self.pending.push(Splice { range, replacement });
    }

    fn insert(&mut self, at: usize, text: String) {
        self.push(at..at, text);
    }

    /// A line break, and indentation up to the column of the offset `sibling`.
    fn newline_aligned_with(&self, sibling: usize) -> String {
        format!("{}{}", self.newline, layout::indent_to(self.text, sibling))
    }

    /// Each of `lines` after a line break, indented to the column of the offset `sibling`.
    fn on_new_lines(&self, lines: Vec<String>, sibling: usize) -> String {
        let newline = self.newline_aligned_with(sibling);
        lines
            .iter()
            .map(|line| format!("{newline}{line}"))
            .collect()
    }

    /// Keeps `lines` apart if the member at `sibling` starts a line. Otherwise joins them into one.
    fn flow_text(&self, lines: Vec<String>, sibling: usize) -> String {
        if starts_line(self.text, sibling) {
            lines.join(&self.newline_aligned_with(sibling))
        } else {
            lines.iter().map(|line| line.trim_start()).collect()
        }
    }

    /// What separates the member at `sibling` from a new one in a flow collection.
    fn comma(&self, sibling: usize) -> String {
        if starts_line(self.text, sibling) {
            format!(",{}", self.newline_aligned_with(sibling))
        } else {
            ", ".to_owned()
        }
    }
}
