//! Changing a YAML or JSON document's meaning while keeping as much of its text as possible.

mod edit;
mod layout;
mod origins;
mod render;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;

use std::rc::Rc;

pub use layout::line_starts;
use render::Shape;
use serde_json::Value;
use tree::Node;
pub use tree::SyntaxError;

pub struct Document<'a> {
    text: &'a str,
    root: Rc<Node>,
}

pub enum Rewritten {
    /// Only the changed places were touched.
    InPlace(String),
    /// The document's syntax left no safe edit, so its comments and layout are gone.
    Reformatted(String),
}

impl<'a> Document<'a> {
    /// `text` holds at most one document.
    pub fn parse(text: &'a str) -> Result<Option<Self>, SyntaxError> {
        Ok(tree::parse(text)?.map(|root| Self { text, root }))
    }

    pub fn value(&self) -> Value {
        self.root.value()
    }

    /// Where the value at a JSON pointer starts, or else its nearest ancestor.
    pub fn offset_of(&self, pointer: &str) -> usize {
        let mut node = &*self.root;
        for step in pointer.split('/').skip(1) {
            node = node.child(step).unwrap_or(node);
        }
        node.span.start
    }

    /// Text that means `wanted`, as proven by reading it back.
    pub fn rewrite(&self, wanted: &Value) -> Option<Rewritten> {
        let means_wanted =
            |text: &String| matches!(tree::parse(text), Ok(Some(root)) if root.value() == *wanted);
        if let Some(text) = edit::apply(self.text, &self.root, wanted).filter(means_wanted) {
            return Some(Rewritten::InPlace(text));
        }
        let shape = Shape::new(wanted, Some(&self.root));
        let mut lines = match self.root.is_flow() {
            true => shape.flow_lines(),
            false => shape.block_lines(),
        };
        if self.text.starts_with("---") {
            lines.insert(0, "---".into());
        }
        let newline = layout::newline(self.text);
        let text = Some(lines.join(newline) + newline);
        text.filter(means_wanted).map(Rewritten::Reformatted)
    }
}
