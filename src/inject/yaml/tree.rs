//! A document as a tree that knows where each node stands in the text.

use std::{collections::HashMap, ops::Range, rc::Rc};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    Event, Parser, ScalarStyle, Span, StructureStyle, {self},
};

use super::{layout, scalar};

/// Aliases of aliases grow exponentially, so their expansion is bounded.
const MAX_ALIASED_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 200;
/// Roughly what a node takes in memory besides its text.
const NODE_BYTES: usize = 64;

pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

pub struct Node {
    /// From the node's anchor or tag to the end of its content.
    pub span: Range<usize>,
    /// The parser's number for the node's anchor, or 0.
    pub anchor: usize,
    pub kind: Kind,
    depth: usize,
    expanded_bytes: usize,
}

pub enum Kind {
    Scalar { value: Value, spelling: String },
    Alias(Rc<Node>),
    Sequence { items: Vec<Rc<Node>>, flow: bool },
    Mapping { entries: Vec<Entry>, flow: bool },
}

pub struct Entry {
    pub name: String,
    pub key: Range<usize>,
    pub value: Rc<Node>,
    /// `<<`, which lends the mapping the entries of others.
    pub is_merge: bool,
}

impl Node {
    pub fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar { value, .. } => value.clone(),
            Kind::Alias(target) => target.value(),
            Kind::Sequence { items, .. } => items.iter().map(|item| item.value()).collect(),
            Kind::Mapping { .. } => {
                let fields = self.fields().into_iter();
                let fields = fields.map(|(name, node)| (name.to_owned(), node.value()));
                Value::Object(fields.collect::<Map<_, _>>())
            }
        }
    }

    /// A mapping's entries with the merged ones first: of two with one name, the later counts.
    pub fn fields(&self) -> Vec<(&str, &Node)> {
        match &self.kind {
            Kind::Alias(target) => target.fields(),
            Kind::Mapping { entries, .. } => {
                let merged = entries.iter().filter(|entry| entry.is_merge);
                let merged = merged.flat_map(|entry| match entry.value.items() {
                    [] => entry.value.fields(),
                    sources => sources.iter().rev().flat_map(|it| it.fields()).collect(),
                });
                let own = entries.iter().filter(|entry| !entry.is_merge);
                let own = own.map(|entry| (entry.name.as_str(), &*entry.value));
                merged.chain(own).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn items(&self) -> &[Rc<Node>] {
        match &self.kind {
            Kind::Alias(target) => target.items(),
            Kind::Sequence { items, .. } => items,
            _ => &[],
        }
    }

    pub fn child(&self, step: &str) -> Option<&Node> {
        let item = || Some(&**self.items().get(step.parse::<usize>().ok()?)?);
        let field = self.fields().into_iter().rfind(|(name, _)| *name == step);
        field.map(|(_, node)| node).or_else(item)
    }

    pub fn is_flow(&self) -> bool {
        matches!(
            self.kind,
            Kind::Sequence { flow: true, .. } | Kind::Mapping { flow: true, .. }
        )
    }
}

pub fn parse(text: &str) -> Result<Option<Rc<Node>>, SyntaxError> {
    let options = granit_parser::options! {
        emit_comments: false,
        emit_anchor_events: true,
        block_scalar_eof_without_line_feed: true,
    };
    let mut builder = Builder {
        text,
        events: Vec::new(),
        anchors: HashMap::new(),
        aliased_bytes: 0,
    };
    for event in Parser::new_from_str_with_options(text, options) {
        builder.events.push(event.map_err(|error| {
            let nth = text.char_indices().nth(error.marker().index());
            SyntaxError {
                offset: nth.map_or(text.len(), |(offset, _)| offset),
                message: error.info(),
            }
        })?);
    }
    builder.events.reverse();
    let mut root = None;
    while let Some((event, _)) = builder.events.pop() {
        if let Event::DocumentStart(..) = event {
            let node = builder.node(0)?;
            if root.is_some() {
                return Err(error(
                    node.span.start,
                    "expected --- before another document",
                ));
            }
            root = Some(node);
        }
    }
    Ok(root)
}

struct Builder<'a> {
    text: &'a str,
    /// Last first.
    events: Vec<(Event<'a>, Span)>,
    anchors: HashMap<usize, Rc<Node>>,
    aliased_bytes: usize,
}

impl Builder<'_> {
    /// `floor` is where the text before the node ends.
    fn node(&mut self, floor: usize) -> Result<Rc<Node>, SyntaxError> {
        let (event, span) = (self.events.pop()).ok_or_else(|| error(floor, "unexpected end"))?;
        let own = range(&span);
        let anchor = self.take_if(|event| matches!(event, Event::Anchor(..)));
        let properties = [anchor, span.tag_span().as_ref().map(range)];
        let properties = properties.iter().flatten();
        let start = properties.clone().fold(own.start, |a, b| a.min(b.start));
        let (anchor, kind, span) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = match is_text {
                    true => Value::from(&*text),
                    false => scalar::resolve(&text),
                };
                let is_unwritten = style == ScalarStyle::Plain
                    && self.text.get(own.clone()) != Some(&*text)
                    && value.is_null()
                    || own.is_empty() && style == ScalarStyle::Plain;
                let span = if is_unwritten {
                    let end = properties.clone().fold(floor, |a, b| a.max(b.end));
                    properties.fold(end, |a, b| a.min(b.start))..end
                } else {
                    start..layout::scalar_end(self.text, own, &text, style)
                };
                let spelling = text.into_owned();
                (anchor, Kind::Scalar { value, spelling }, span)
            }
            Event::Alias(id) => (0, self.alias(id, start)?, own),
            Event::SequenceStart(style, anchor, _) => {
                let (flow, mut items, mut end) =
                    (style == StructureStyle::Flow, Vec::new(), own.end);
                let close = loop {
                    if let Some(close) = self.take_if(|event| *event == Event::SequenceEnd) {
                        break close;
                    }
                    let item = self.node(layout::past(self.text, end, '-'))?;
                    end = item.span.end;
                    items.push(item);
                };
                let end = if flow {
                    self.past_bracket(close, end)
                } else {
                    end
                };
                (anchor, Kind::Sequence { items, flow }, start..end)
            }
            Event::MappingStart(style, anchor, _) => {
                let (flow, mut entries, mut end) =
                    (style == StructureStyle::Flow, Vec::new(), own.end);
                let close = loop {
                    if let Some(close) = self.take_if(|event| *event == Event::MappingEnd) {
                        break close;
                    }
                    let entry = self.entry(end)?;
                    end = entry.value.span.end;
                    entries.push(entry);
                };
                let end = if flow {
                    self.past_bracket(close, end)
                } else {
                    end
                };
                (anchor, Kind::Mapping { entries, flow }, start..end)
            }
            _ => return Err(error(start, "expected a value")),
        };
        self.finish(anchor, kind, span)
    }

    fn entry(&mut self, floor: usize) -> Result<Entry, SyntaxError> {
        let key = self.node(floor)?;
        let name = match (&key.kind, key.value()) {
            (Kind::Scalar { spelling, .. }, _) => spelling.clone(),
            (_, Value::String(name)) => name,
            _ => {
                let message = "a key must be a string; is this a template that was not rendered?";
                return Err(error(key.span.start, message));
            }
        };
        Ok(Entry {
            name,
            is_merge: self.text.get(key.span.clone()) == Some("<<"),
            value: self.node(layout::past(self.text, key.span.end, ':'))?,
            key: key.span.clone(),
        })
    }

    fn alias(&mut self, id: usize, offset: usize) -> Result<Kind, SyntaxError> {
        let target = self.anchors.get(&id);
        let target = target.ok_or_else(|| error(offset, "an alias is inside its own anchor"))?;
        self.aliased_bytes += target.expanded_bytes;
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            return Err(error(offset, "aliases expand to more than 16 MiB"));
        }
        Ok(Kind::Alias(target.clone()))
    }

    fn finish(
        &mut self,
        anchor: usize,
        kind: Kind,
        span: Range<usize>,
    ) -> Result<Rc<Node>, SyntaxError> {
        let (children, text_bytes): (Vec<&Rc<Node>>, usize) = match &kind {
            Kind::Scalar { spelling, .. } => (Vec::new(), spelling.len()),
            Kind::Alias(target) => (vec![target], 0),
            Kind::Sequence { items, .. } => (items.iter().collect(), 0),
            Kind::Mapping { entries, .. } => (
                entries.iter().map(|entry| &entry.value).collect(),
                entries.iter().map(|entry| entry.name.len()).sum(),
            ),
        };
        let depth = 1 + children.iter().map(|it| it.depth).max().unwrap_or(0);
        let below: usize = children.iter().map(|it| it.expanded_bytes).sum();
        if depth > MAX_DEPTH {
            return Err(error(span.start, "values are nested more than 200 deep"));
        }
        let node = Rc::new(Node {
            span,
            anchor,
            kind,
            depth,
            expanded_bytes: NODE_BYTES + text_bytes + below,
        });
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// The pair in `[a: b]` is a mapping with no bracket of its own.
    fn past_bracket(&self, close: Range<usize>, content_end: usize) -> usize {
        match self.text.get(close.clone()) {
            Some(token) if token.starts_with([']', '}']) => close.start + 1,
            _ => content_end,
        }
    }

    fn take_if(&mut self, wanted: impl Fn(&Event) -> bool) -> Option<Range<usize>> {
        let (_, span) = self.events.pop_if(|(event, _)| wanted(event))?;
        Some(range(&span))
    }
}

fn range(span: &Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}

fn error(offset: usize, message: &str) -> SyntaxError {
    SyntaxError {
        offset,
        message: message.to_owned(),
    }
}
