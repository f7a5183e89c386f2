//! Compares a document's tree with a wanted value, to find the smallest changes between them.
//!
//! A node that cannot be edited into its wanted value is replaced whole, by its parent.

use std::{collections::HashMap, ops::Range, rc::Rc};

use serde_json::{Map, Value};

use super::{
    layout,
    pairing::old_indexes,
    render::OutputValue,
    splice::{NotEditable, Splices},
    tree::{AnchorId, Entry, Node, NodeKind, Style},
};

/// Edits `text`, whose tree is `root`, so that its value becomes `wanted`.
///
/// Unusual syntax can mislead the edits, so the caller must parse the result and compare it.
pub fn edit_in_place(text: &str, root: &Node, wanted: &Value) -> Result<String, NotEditable> {
    let mut editor = Editor {
        text,
        splices: Splices::new(text),
        anchor_values: HashMap::new(),
    };
    editor.edit(root, wanted)?;
    editor.splices.apply()
}

struct Editor<'a> {
    text: &'a str,
    splices: Splices<'a>,
    /// The value that each anchor will have after the edits, for the anchors passed so far.
    anchor_values: HashMap<AnchorId, Value>,
}

impl Editor<'_> {
    /// Edits the inside of `node`. After an error, none of the edits inside it remain.
    fn edit(&mut self, node: &Node, wanted: &Value) -> Result<(), NotEditable> {
        let checkpoint = self.splices.checkpoint();
        let outcome = match (&node.kind, wanted) {
            (NodeKind::Scalar { value, .. }, _) if value == wanted => Ok(()),
            // An alias stays only if its anchor, after its own edits, has the wanted value.
            (NodeKind::Alias(target), _) if self.anchor_value(target) == Some(wanted) => Ok(()),
            (NodeKind::Sequence { items, style }, Value::Array(wanted)) => {
                self.edit_sequence(items, *style, wanted)
            }
            (NodeKind::Mapping { entries, style }, Value::Object(wanted)) => {
                self.edit_mapping(node, entries, *style, wanted)
            }
            _ => Err(NotEditable),
        };
        if outcome.is_err() {
            self.splices.roll_back(checkpoint);
        } else if let Some(anchor) = node.anchor {
            self.anchor_values.insert(anchor, wanted.clone());
        }
        outcome
    }

    fn anchor_value(&self, anchored: &Node) -> Option<&Value> {
        self.anchor_values.get(&anchored.anchor?)
    }

    fn edit_sequence(
        &mut self,
        items: &[Rc<Node>],
        style: Style,
        wanted: &[Value],
    ) -> Result<(), NotEditable> {
        if items.is_empty() && wanted.is_empty() {
            return Ok(());
        }
        let old_indexes = old_indexes(items, wanted);
        // New items take their place and indentation from an item that stays.
        let Some(&first_kept) = old_indexes.iter().flatten().next() else {
            return Err(NotEditable);
        };
        let spans = self.item_spans(items, style)?;

        let mut is_kept = vec![false; items.len()];
        let mut last_kept = None;
        for (value, old_index) in wanted.iter().zip(old_indexes) {
            if let Some(index) = old_index {
                if self.edit(&items[index], value).is_err() {
                    let lines = OutputValue::new(value, Some(&items[index])).item_lines(style);
                    self.splices.replace(&spans[index], lines, style);
                }
                is_kept[index] = true;
                last_kept = Some(index);
                continue;
            }
            let lines = OutputValue::new(value, None).item_lines(style);
            match last_kept {
                Some(index) => self.splices.insert_after(&spans[index], lines, style),
                None => self
                    .splices
                    .insert_before(&spans[first_kept], lines, style)?,
            }
        }
        self.splices.remove_others(&spans, &is_kept, style)
    }

    /// The text of each item, with its dash if it is in a block.
    fn item_spans(
        &self,
        items: &[Rc<Node>],
        style: Style,
    ) -> Result<Vec<Range<usize>>, NotEditable> {
        let mut spans = Vec::new();
        for item in items {
            let start = match style {
                Style::Flow => item.span.start,
                Style::Block => layout::item_dash(self.text, item.span.start).ok_or(NotEditable)?,
            };
            spans.push(start..item.span.end);
        }
        Ok(spans)
    }

    fn edit_mapping(
        &mut self,
        mapping: &Node,
        entries: &[Entry],
        style: Style,
        wanted: &Map<String, Value>,
    ) -> Result<(), NotEditable> {
        if entries.is_empty() && wanted.is_empty() {
            return Ok(());
        }
        let is_kept: Vec<_> = entries
            .iter()
            .map(|entry| entry.is_merge || wanted.contains_key(&entry.name))
            .collect();
        // New entries take their place and indentation from an entry that stays.
        let Some(last_kept) = is_kept.iter().rposition(|is_kept| *is_kept) else {
            return Err(NotEditable);
        };
        let spans: Vec<_> = entries
            .iter()
            .map(|entry| entry.key_span.start..entry.value.span.end)
            .collect();
        // In both maps, a later entry overwrites an earlier one of the same name.
        let own_and_merged: HashMap<&str, &Node> = mapping.fields().into_iter().collect();
        let own_indexes: HashMap<&str, usize> = entries
            .iter()
            .enumerate()
            .map(|(index, entry)| (entry.name.as_str(), index))
            .collect();

        // An entry that `<<` brings in can be overridden, but not removed.
        for name in own_and_merged.keys() {
            if !own_indexes.contains_key(name) && !wanted.contains_key(*name) {
                return Err(NotEditable);
            }
        }
        for (index, entry) in entries.iter().enumerate() {
            if entry.is_merge {
                // This fails if an anchor that the entry refers to has been edited.
                self.edit(&entry.value, &entry.value.value())?;
            } else if let Some(value) = wanted.get(&entry.name)
                && own_indexes[entry.name.as_str()] == index
            {
                self.edit_entry(entry, style, value);
            }
        }
        for (name, value) in wanted {
            if own_indexes.contains_key(name.as_str()) {
                continue;
            }
            let merged = own_and_merged.get(name.as_str()).copied();
            if merged.is_none_or(|merged| merged.value() != *value) {
                let lines = OutputValue::new(value, merged).entry_lines(name, style);
                self.splices.insert_after(&spans[last_kept], lines, style);
            }
        }
        self.splices.remove_others(&spans, &is_kept, style)
    }

    fn edit_entry(&mut self, entry: &Entry, style: Style, wanted: &Value) {
        if self.edit(&entry.value, wanted).is_err() {
            let output = OutputValue::new(wanted, Some(&entry.value));
            self.splices.replace_value(entry, &output, style);
        }
    }
}
