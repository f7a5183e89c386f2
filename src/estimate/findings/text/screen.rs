//! Lines that never exceed a terminal's width. All text goes through [`printable`] on its way in.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal::printable;

/// What ends a line of a shell command that goes on.
const CONTINUATION: &str = " \\";

/// The lines written so far.
#[derive(Clone)]
pub struct Screen {
    pub width: usize,
    pub lines: Vec<String>,
}

impl Screen {
    /// Creates a screen without lines.
    pub fn new(width: usize) -> Self {
        Self {
            width,
            lines: Vec::new(),
        }
    }

    /// Adds an empty line.
    pub fn blank(&mut self) {
        self.lines.push(String::new());
    }

    /// Adds one line, without its middle if it is too long.
    pub fn line(&mut self, indent: usize, text: &str) {
        let text = shorten(text, self.width - indent);
        self.lines.push(format!("{:indent$}{text}", ""));
    }

    /// Adds text in as many lines as it takes. A word that is longer than a line is split.
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        let room = self.width - indent;
        for line in wrap(&printable(text), room) {
            let mut rest = line.as_str();
            while !rest.is_empty() {
                let part = start_of(rest, room);
                self.lines.push(format!("{:indent$}{part}", ""));
                rest = &rest[part.len()..];
            }
        }
    }

    /// Adds a shell command, which can still be pasted if it takes several lines.
    pub fn command(&mut self, indent: usize, command: &str) {
        let room = self.width - indent - CONTINUATION.len();
        let lines = wrap(&printable(command), room);
        for (number, line) in (1..).zip(&lines) {
            let mut rest = format!("{:indent$}{line}", "");
            // Inside a word, the shell joins two lines only if no space is around the break.
            while rest.width() > self.width - CONTINUATION.len() {
                let part = start_of(&rest, self.width - CONTINUATION.len() - 1);
                self.lines.push(format!("{part}\\"));
                rest = rest[part.len()..].into();
            }
            if number < lines.len() {
                rest += CONTINUATION;
            }
            self.lines.push(rest);
        }
    }

    /// Returns the lines as one text.
    pub fn into_text(self) -> String {
        self.lines.join("\n") + "\n"
    }
}

/// Breaks text at spaces. A word that is longer than `room` gets a line to itself.
fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= room => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// Makes text printable, and takes out its middle if it is wider than `room`. Names and paths differ
/// most at their ends.
pub fn shorten(text: &str, room: usize) -> String {
    let text = printable(text);
    if text.width() <= room {
        return text;
    }
    let start = start_of(&text, room / 3);
    let reversed: String = text.chars().rev().collect();
    let end = start_of(&reversed, room - start.width() - 1).chars().rev();
    format!("{start}…{}", String::from_iter(end))
}

/// Returns the longest start of `text` that fits in `room` columns.
fn start_of(text: &str, room: usize) -> &str {
    let mut used = 0;
    for (offset, character) in text.char_indices() {
        used += character.width().unwrap_or(0);
        if used > room {
            return &text[..offset];
        }
    }
    text
}
