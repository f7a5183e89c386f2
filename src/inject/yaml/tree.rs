//! A document as a tree that knows where each node stands in the text.

use std::{ops::Range, rc::Rc};

use serde_json::Value;

/// Roughly what a node takes in memory besides its text.
const NODE_BYTES: usize = 64;

/// The parser's number for an anchor (`&name`). An anchor that reuses a name gets a new number.
pub type AnchorId = usize;

/// A scalar, an alias or a collection in a document.
pub struct Node {
    /// From the node's anchor or tag to the end of its content.
    pub span: Range<usize>,
    pub anchor: Option<AnchorId>,
    pub kind: NodeKind,
    /// The number of nodes on the longest path down from here, through aliases too.
    pub depth: usize,
    /// Roughly the memory that [`Node::value`] takes, with every alias expanded.
    pub expanded_bytes: usize,
}

/// The content of a [`Node`].
pub enum NodeKind {
    /// `spelling` is the scalar's text without quotes, such as `010` for the value 8.
    Scalar {
        value: Value,
        spelling: String,
    },
    /// `*name`, with the node that has that anchor.
    Alias(Rc<Node>),
    Sequence {
        items: Vec<Rc<Node>>,
        style: Style,
    },
    Mapping {
        entries: Vec<Entry>,
        style: Style,
    },
}

/// How a collection is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// With indentation, and one member to a line.
    Block,
    /// With brackets and commas, as in JSON.
    Flow,
}

/// A key of a mapping, and its value.
pub struct Entry {
    /// The key, without quotes.
    pub name: String,
    pub key_span: Range<usize>,
    pub value: Rc<Node>,
    /// Whether the key is `<<`, which merges the entries of other mappings into this one.
    pub is_merge: bool,
}

impl Node {
    /// Makes a node, and works out its depth and size from its children.
    pub fn new(kind: NodeKind, span: Range<usize>, anchor: Option<AnchorId>) -> Self {
        let mut depth = 1;
        let mut expanded_bytes = NODE_BYTES + kind.own_text_bytes();
        for child in kind.children() {
            depth = depth.max(1 + child.depth);
            expanded_bytes += child.expanded_bytes;
        }
        Self {
            span,
            anchor,
            kind,
            depth,
            expanded_bytes,
        }
    }

    /// The node as JSON, with its aliases and merge keys expanded.
    pub fn value(&self) -> Value {
        match &self.kind {
            NodeKind::Scalar { value, .. } => value.clone(),
            NodeKind::Alias(target) => target.value(),
            NodeKind::Sequence { items, .. } => items.iter().map(|item| item.value()).collect(),
            NodeKind::Mapping { .. } => self
                .fields()
                .into_iter()
                .map(|(name, node)| (name, node.value()))
                .collect(),
        }
    }

    /// A mapping's merged entries, and then its own. Of two with the same name, the later counts.
    ///
    /// Empty for a node that is not a mapping or an alias of one.
    pub fn fields(&self) -> Vec<(&str, &Node)> {
        let entries = match &self.kind {
            NodeKind::Alias(target) => return target.fields(),
            NodeKind::Mapping { entries, .. } => entries,
            _ => return Vec::new(),
        };
        let mut fields = Vec::new();
        for merge in entries.iter().filter(|entry| entry.is_merge) {
            // The value of `<<` is one mapping, or a list of mappings in which the first one wins.
            fields.extend(merge.value.fields());
            for source in merge.value.items().iter().rev() {
                fields.extend(source.fields());
            }
        }
        for own in entries.iter().filter(|entry| !entry.is_merge) {
            fields.push((own.name.as_str(), &*own.value));
        }
        fields
    }

    /// A sequence's items. Empty for a node that is not a sequence or an alias of one.
    pub fn items(&self) -> &[Rc<Node>] {
        match &self.kind {
            NodeKind::Alias(target) => target.items(),
            NodeKind::Sequence { items, .. } => items,
            _ => &[],
        }
    }

    /// The value of a mapping under the key `step`, or the item of a sequence at the index `step`.
    pub fn child(&self, step: &str) -> Option<&Node> {
        if let Some((_, field)) = self.fields().into_iter().rfind(|(name, _)| *name == step) {
            return Some(field);
        }
        let index: usize = step.parse().ok()?;
        self.items().get(index).map(Rc::as_ref)
    }

    /// How a collection is written. `None` for a scalar or an alias.
    pub fn style(&self) -> Option<Style> {
        match self.kind {
            NodeKind::Sequence { style, .. } | NodeKind::Mapping { style, .. } => Some(style),
            NodeKind::Scalar { .. } | NodeKind::Alias(_) => None,
        }
    }
}

impl NodeKind {
    fn children(&self) -> Vec<&Rc<Node>> {
        match self {
            Self::Scalar { .. } => Vec::new(),
            Self::Alias(target) => vec![target],
            Self::Sequence { items, .. } => items.iter().collect(),
            Self::Mapping { entries, .. } => entries.iter().map(|entry| &entry.value).collect(),
        }
    }

    fn own_text_bytes(&self) -> usize {
        match self {
            Self::Scalar { spelling, .. } => spelling.len(),
            Self::Alias(_) | Self::Sequence { .. } => 0,
            Self::Mapping { entries, .. } => entries.iter().map(|entry| entry.name.len()).sum(),
        }
    }
}
