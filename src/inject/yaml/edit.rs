//! The smallest changes of text that turn a document into a wanted value.
//!
//! Each kind of insertion has a removal that undoes it byte for byte. The caller reads the result
//! back, so syntax that these edits misjudge costs layout and never meaning.

use std::{collections::HashMap, ops::Range, rc::Rc};

use serde_json::{Map, Value};

use super::{
    layout::{
        indent_to, line_end, starts_line, {self},
    },
    origins::origins,
    render::{Shape, indented},
    tree::{Entry, Kind, Node},
};

pub fn apply(text: &str, root: &Node, wanted: &Value) -> Option<String> {
    let mut editor = Editor {
        text,
        newline: layout::newline(text),
        edits: Vec::new(),
        anchors: HashMap::new(),
    };
    editor.update(root, wanted)?;
    // Stable, so that what an inner collection appends comes before what its parent does.
    editor
        .edits
        .sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut copied) = (String::new(), 0);
    for (range, replacement) in &editor.edits {
        result += text.get(copied..range.start)?;
        result += replacement;
        copied = range.end;
    }
    Some(result + text.get(copied..)?)
}

struct Editor<'a> {
    text: &'a str,
    newline: &'static str,
    edits: Vec<(Range<usize>, String)>,
    /// What each anchor that is still in the text will mean.
    anchors: HashMap<usize, Value>,
}

impl Editor<'_> {
    /// Edits inside the node. `None`, with nothing edited, means that it has to be replaced.
    fn update(&mut self, node: &Node, wanted: &Value) -> Option<()> {
        let checkpoint = self.edits.len();
        let outcome = match (&node.kind, wanted) {
            (Kind::Scalar { value, .. }, _) => (value == wanted).then_some(()),
            (Kind::Alias(target), _) => {
                (self.anchors.get(&target.anchor) == Some(wanted)).then_some(())
            }
            (Kind::Sequence { items, flow }, Value::Array(wanted)) => {
                self.sequence(items, *flow, wanted)
            }
            (Kind::Mapping { entries, flow }, Value::Object(wanted)) => {
                self.mapping(node, entries, *flow, wanted)
            }
            _ => None,
        };
        match outcome {
            Some(()) if node.anchor != 0 => drop(self.anchors.insert(node.anchor, wanted.clone())),
            Some(()) => {}
            None => self.edits.truncate(checkpoint),
        }
        outcome
    }

    fn sequence(&mut self, items: &[Rc<Node>], flow: bool, wanted: &[Value]) -> Option<()> {
        let old: Vec<_> = items.iter().map(|item| item.value()).collect();
        let origins = origins(&old, wanted);
        let Some(&first_kept) = origins.iter().flatten().next() else {
            return (items.is_empty() && wanted.is_empty()).then_some(());
        };
        let member = |item: &Rc<Node>| match flow {
            true => Some(item.span.clone()),
            false => Some(layout::dash(self.text, item.span.start)?..item.span.end),
        };
        let members = items.iter().map(member).collect::<Option<Vec<_>>>()?;
        let lines = |shape: Shape| {
            if flow {
                shape.flow_lines()
            } else {
                shape.item_lines()
            }
        };
        let mut previous = None;
        for (value, origin) in wanted.iter().zip(&origins) {
            match (*origin, previous) {
                (Some(at), _) => {
                    if self.update(&items[at], value).is_none() {
                        let lines = lines(Shape::new(value, Some(&items[at])));
                        self.replace(members[at].clone(), lines, flow);
                    }
                    previous = Some(at);
                }
                (None, Some(at)) => {
                    self.insert_after(&members[at], lines(Shape::new(value, None)), flow)
                }
                (None, None) => {
                    self.insert_before(&members[first_kept], lines(Shape::new(value, None)), flow)?
                }
            }
        }
        let mut is_kept = vec![false; items.len()];
        origins.iter().flatten().for_each(|at| is_kept[*at] = true);
        self.remove(&members, &is_kept, flow)
    }

    fn mapping(
        &mut self,
        node: &Node,
        entries: &[Entry],
        flow: bool,
        wanted: &Map<String, Value>,
    ) -> Option<()> {
        let is_kept: Vec<_> = (entries.iter())
            .map(|entry| entry.is_merge || wanted.contains_key(&entry.name))
            .collect();
        let Some(last_kept) = is_kept.iter().rposition(|kept| *kept) else {
            return (entries.is_empty() && wanted.is_empty()).then_some(());
        };
        let fields: HashMap<_, _> = node.fields().into_iter().collect();
        let own: HashMap<_, _> = entries.iter().map(|it| (&it.name, it.key.start)).collect();
        for entry in entries {
            if entry.is_merge {
                // What it lends must stay as it is, and must all be wanted.
                self.update(&entry.value, &entry.value.value())?;
                let is_wanted = |name: &&str| {
                    wanted.contains_key(*name) || entries.iter().any(|it| it.name == *name)
                };
                fields.keys().all(is_wanted).then_some(())?;
            } else if let Some(value) = wanted.get(&entry.name)
                && own[&entry.name] == entry.key.start
                && self.update(&entry.value, value).is_none()
            {
                self.replace_value(entry, Shape::new(value, Some(&entry.value)), flow);
            }
        }
        let members: Vec<_> = entries
            .iter()
            .map(|it| it.key.start..it.value.span.end)
            .collect();
        for (name, value) in wanted.iter().filter(|(name, _)| !own.contains_key(name)) {
            let merged = fields.get(name.as_str()).copied();
            if merged.is_none_or(|merged| merged.value() != *value) {
                let shape = Shape::new(value, merged);
                let lines = if flow {
                    shape.flow_entry_lines(name)
                } else {
                    shape.entry_lines(name)
                };
                self.insert_after(&members[last_kept], lines, flow);
            }
        }
        self.remove(&members, &is_kept, flow)
    }

    fn replace_value(&mut self, entry: &Entry, shape: Shape, flow: bool) {
        let old = entry.value.span.clone();
        if flow {
            let text = self.flow_text(shape.flow_lines(), entry.key.start);
            return self.edits.push((old, text));
        }
        // The key's line and the lines below are edited apart, so that a comment between them stays.
        let colon = layout::past(self.text, entry.key.end, ':');
        let key_line_end = line_end(self.text, colon);
        let (inline, lines) = match shape.inline() {
            Some(null) if null == "null" => (String::new(), Vec::new()),
            Some(inline) => (format!(" {inline}"), Vec::new()),
            None => (String::new(), indented(shape.block_lines()).collect()),
        };
        let inline_end = if old.start < key_line_end {
            old.end.min(key_line_end)
        } else {
            colon
        };
        self.edits.push((colon..inline_end, inline));
        let below = key_line_end..line_end(self.text, old.end);
        self.edits
            .push((below, self.on_new_lines(lines, entry.key.start)));
    }

    fn replace(&mut self, member: Range<usize>, lines: Vec<String>, flow: bool) {
        let text = match flow {
            true => self.flow_text(lines, member.start),
            false => lines.join(&self.break_to(member.start)),
        };
        self.edits.push((member, text));
    }

    fn insert_after(&mut self, member: &Range<usize>, lines: Vec<String>, flow: bool) {
        let (at, text) = match flow {
            true => (
                member.end,
                self.comma(member.start) + &self.flow_text(lines, member.start),
            ),
            false => (
                line_end(self.text, member.end),
                self.on_new_lines(lines, member.start),
            ),
        };
        self.edits.push((at..at, text));
    }

    fn insert_before(
        &mut self,
        member: &Range<usize>,
        lines: Vec<String>,
        flow: bool,
    ) -> Option<()> {
        let (at, text) = match flow {
            true => (
                member.start,
                self.flow_text(lines, member.start) + &self.comma(member.start),
            ),
            false => (
                layout::above_comments(self.text, member.start)?,
                self.on_new_lines(lines, member.start),
            ),
        };
        self.edits.push((at..at, text));
        Some(())
    }

    /// At least one member is kept.
    fn remove(&mut self, members: &[Range<usize>], is_kept: &[bool], flow: bool) -> Option<()> {
        let first_kept = is_kept.iter().position(|kept| *kept)?;
        // The first entry of a block may share its line with a dash, which has to stay.
        let by_lines = !flow && starts_line(self.text, members[0].start);
        for (at, member) in members.iter().enumerate().filter(|(at, _)| !is_kept[*at]) {
            let range = if at < first_kept
                && (!by_lines || layout::line_start(self.text, members[0].start) == 0)
            {
                member.start..members[at + 1].start
            } else if flow {
                members[at - 1].end..member.end
            } else {
                layout::previous_line_end(self.text, member.start)?..line_end(self.text, member.end)
            };
            self.edits.push((range, String::new()));
        }
        Some(())
    }

    /// A line break, and indentation as far as `column_of` stands in its own line.
    fn break_to(&self, column_of: usize) -> String {
        format!("{}{}", self.newline, indent_to(self.text, column_of))
    }

    fn on_new_lines(&self, lines: Vec<String>, column_of: usize) -> String {
        let lead = self.break_to(column_of);
        lines.iter().map(|line| format!("{lead}{line}")).collect()
    }

    /// On several lines only beside a member that has a line to itself.
    fn flow_text(&self, lines: Vec<String>, beside: usize) -> String {
        match starts_line(self.text, beside) {
            true => lines.join(&self.break_to(beside)),
            false => lines.iter().map(|line| line.trim_start()).collect(),
        }
    }

    fn comma(&self, beside: usize) -> String {
        match starts_line(self.text, beside) {
            true => format!(",{}", self.break_to(beside)),
            false => ", ".to_owned(),
        }
    }
}
