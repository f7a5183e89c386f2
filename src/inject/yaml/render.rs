//! Writes a value as lines of block YAML or of JSON.

use serde_json::Value;

use super::{
    pairing::old_indexes,
    scalar,
    tree::{Node, NodeKind, Style},
};

/// A value that is about to be written, with the spelling of each of its scalars settled.
pub enum OutputValue {
    /// A string, which is quoted as its place requires.
    String(String),
    /// A number, a boolean or null, as it is to be spelled.
    Unquoted(String),
    Sequence(Vec<OutputValue>),
    Mapping(Vec<(String, OutputValue)>),
}

impl OutputValue {
    /// Prepares `value` to be written in place of the node `old`, if there is one.
    ///
    /// Scalars that `old` already holds keep their spelling, so `no` and `010` stay as they are.
    pub fn new(value: &Value, old: Option<&Node>) -> Self {
        let old_kind = old.map(|node| &node.kind);
        if let Some(NodeKind::Alias(target)) = old_kind {
            return Self::new(value, Some(target));
        }
        match value {
            Value::String(text) => Self::String(text.clone()),
            Value::Array(items) => {
                let old_items = old.map(Node::items).unwrap_or_default();
                let mut outputs = Vec::new();
                for (item, old_index) in items.iter().zip(old_indexes(old_items, items)) {
                    outputs.push(Self::new(item, old_index.map(|index| &*old_items[index])));
                }
                Self::Sequence(outputs)
            }
            Value::Object(fields) => {
                let mut outputs = Vec::new();
                for (name, field) in fields {
                    let old_field = old.and_then(|node| node.child(name));
                    outputs.push((name.clone(), Self::new(field, old_field)));
                }
                Self::Mapping(outputs)
            }
            // The old spelling of null may be no text at all, which does not fit everywhere.
            Value::Null => Self::Unquoted("null".to_owned()),
            Value::Bool(_) | Value::Number(_) => match old_kind {
                Some(NodeKind::Scalar {
                    value: old_value,
                    spelling,
                }) if old_value == value => Self::Unquoted(spelling.clone()),
                _ => Self::Unquoted(value.to_string()),
            },
        }
    }

    /// The value as it fits after a key in a block. `None` if it needs lines of its own.
    pub fn inline(&self) -> Option<String> {
        match self {
            Self::String(text) => Some(scalar::in_block(text)),
            Self::Unquoted(spelling) => Some(spelling.clone()),
            Self::Sequence(items) if items.is_empty() => Some("[]".to_owned()),
            Self::Mapping(fields) if fields.is_empty() => Some("{}".to_owned()),
            Self::Sequence(_) | Self::Mapping(_) => None,
        }
    }

    /// The value as block YAML, on one line or more.
    pub fn block_lines(&self) -> Vec<String> {
        match self {
            Self::Sequence(items) if !items.is_empty() => {
                items.iter().flat_map(Self::block_item_lines).collect()
            }
            Self::Mapping(fields) if !fields.is_empty() => fields
                .iter()
                .flat_map(|(name, field)| field.block_entry_lines(name))
                .collect(),
            _ => self.inline().into_iter().collect(),
        }
    }

    /// The value as JSON, on one line or more. A scalar may still have its YAML spelling.
    pub fn flow_lines(&self) -> Vec<String> {
        match self {
            Self::String(text) => vec![scalar::quoted(text)],
            Self::Unquoted(spelling) => vec![spelling.clone()],
            Self::Sequence(items) => {
                bracketed('[', items.iter().map(Self::flow_lines).collect(), ']')
            }
            Self::Mapping(fields) => {
                let entries = fields
                    .iter()
                    .map(|(name, field)| field.flow_entry_lines(name));
                bracketed('{', entries.collect(), '}')
            }
        }
    }

    /// The value as an item of a sequence that is written in `style`.
    pub fn item_lines(&self, style: Style) -> Vec<String> {
        match style {
            Style::Block => self.block_item_lines(),
            Style::Flow => self.flow_lines(),
        }
    }

    /// The value with the key `name`, as an entry of a mapping that is written in `style`.
    pub fn entry_lines(&self, name: &str, style: Style) -> Vec<String> {
        match style {
            Style::Block => self.block_entry_lines(name),
            Style::Flow => self.flow_entry_lines(name),
        }
    }

    fn block_item_lines(&self) -> Vec<String> {
        let mut lines = self.block_lines();
        for (index, line) in lines.iter_mut().enumerate() {
            line.insert_str(0, if index == 0 { "- " } else { "  " });
        }
        lines
    }

    fn block_entry_lines(&self, name: &str) -> Vec<String> {
        let key = scalar::in_block(name);
        if let Some(value) = self.inline() {
            return vec![format!("{key}: {value}")];
        }
        let mut lines = vec![format!("{key}:")];
        lines.extend(indented(self.block_lines()));
        lines
    }

    fn flow_entry_lines(&self, name: &str) -> Vec<String> {
        let mut lines = self.flow_lines();
        lines[0] = format!("{}: {}", scalar::quoted(name), lines[0]);
        lines
    }
}

/// Puts the lines of each member between brackets, with commas between the members.
fn bracketed(open: char, mut members: Vec<Vec<String>>, close: char) -> Vec<String> {
    let Some((_, all_but_last)) = members.split_last_mut() else {
        return vec![format!("{open}{close}")];
    };
    for member in all_but_last {
        if let Some(last_line) = member.last_mut() {
            last_line.push(',');
        }
    }
    let mut lines = vec![open.to_string()];
    lines.extend(indented(members.concat()));
    lines.push(close.to_string());
    lines
}

/// Indents each line by two spaces.
pub fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}
