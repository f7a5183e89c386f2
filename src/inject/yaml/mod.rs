//! Changes the value of a YAML or JSON document, and keeps as much of its text as possible.
//!
//! Invariants:
//!
//! - New text is returned only after it has been parsed again and found to have the wanted value.
//!   So a mistake in an edit can cost a document its layout, but never its meaning.
//! - Each kind of insertion has a removal that undoes it byte for byte.
//! - Unquoted scalars mean what they mean to kubectl, which reads YAML 1.1.
//! - Offsets are in bytes, from the start of the document's text.
//!
//! Start reading at [`YamlDocument::rewrite`]. `parse.rs` builds the tree of `tree.rs`. `edit.rs`
//! compares that tree with the wanted value, and `splice.rs` turns each difference into text.

mod edit;
mod layout;
mod pairing;
mod parse;
mod render;
mod scalar;
mod splice;
#[cfg(test)]
mod tests;
mod tree;

use std::rc::Rc;

pub use layout::line_starts;
pub use parse::{SyntaxError, SyntaxErrorKind};
use render::OutputValue;
use serde_json::Value;
use tree::{Node, Style};

/// One parsed YAML or JSON document, with its text.
pub struct YamlDocument<'a> {
    text: &'a str,
    root: Rc<Node>,
}

/// The new text of a document.
pub enum Rewritten {
    /// Only the changed places were touched.
    InPlace(String),
    /// The document's syntax left no safe edit, so its comments and layout are gone.
    Reformatted(String),
}

impl<'a> YamlDocument<'a> {
    /// Parses `text`, which may hold at most one document. `None` if it holds none.
    pub fn parse(text: &'a str) -> Result<Option<Self>, SyntaxError> {
        Ok(parse::parse(text)?.map(|root| Self { text, root }))
    }

    /// The document as JSON, with its aliases and merge keys expanded.
    pub fn value(&self) -> Value {
        self.root.value()
    }

    /// The offset at which the value at a JSON pointer starts, or else its nearest ancestor.
    pub fn offset_of(&self, pointer: &str) -> usize {
        let mut node = &*self.root;
        for step in pointer.split('/').skip(1) {
            let Some(child) = node.child(step) else {
                break;
            };
            node = child;
        }
        node.span.start
    }

    /// Returns text whose value is `wanted`. `None` if even reformatting does not give such text.
    pub fn rewrite(&self, wanted: &Value) -> Option<Rewritten> {
        if let Ok(text) = edit::edit_in_place(self.text, &self.root, wanted)
            && parses_to(&text, wanted)
        {
            return Some(Rewritten::InPlace(text));
        }
        let text = self.reformat(wanted);
        if !parses_to(&text, wanted) {
            return None;
        }
        Some(Rewritten::Reformatted(text))
    }

    /// Writes `wanted` afresh, with the document's style, start marker and line breaks.
    fn reformat(&self, wanted: &Value) -> String {
        let output = OutputValue::new(wanted, Some(&self.root));
        let mut lines = match self.root.style() {
            Some(Style::Flow) => output.flow_lines(),
            Some(Style::Block) | None => output.block_lines(),
        };
        if self.text.starts_with("---") {
            lines.insert(0, "---".into());
        }
        let newline = layout::newline(self.text);
        lines.join(newline) + newline
    }
}

fn parses_to(text: &str, wanted: &Value) -> bool {
    matches!(parse::parse(text), Ok(Some(root)) if root.value() == *wanted)
}
