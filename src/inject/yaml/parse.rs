//! Builds a document's tree from the events of the YAML parser.

use std::{collections::HashMap, ops::Range, rc::Rc};

use serde_json::Value;
use serde_saphyr::granit_parser::{
    self, Event, Parser, ScalarStyle, ScanError, Span, StructureStyle,
};

use super::{
    layout, scalar,
    tree::{AnchorId, Entry, Node, NodeKind, Style},
};

/// Aliases of aliases grow exponentially, so their expansion is bounded.
const MAX_ALIASED_MIB: usize = 16;
/// The code that walks a tree is recursive, so its depth is bounded.
const MAX_DEPTH: usize = 200;

/// Why a text cannot be read as one document, and where.
#[derive(Debug, thiserror::Error)]
#[error("{kind}")]
pub struct SyntaxError {
    pub offset: usize,
    pub kind: SyntaxErrorKind,
}

/// What is wrong with a text. The messages name no position.
#[derive(Debug, thiserror::Error)]
pub enum SyntaxErrorKind {
    #[error("{}", .0.info())]
    InvalidYaml(#[source] Box<ScanError>),
    #[error("expected --- before another document")]
    SecondDocument,
    #[error("unexpected end")]
    UnexpectedEnd,
    #[error("expected a value")]
    ExpectedValue,
    #[error("a key must be a string; is this a template that was not rendered?")]
    KeyIsNotString,
    #[error("an alias is inside its own anchor")]
    RecursiveAlias,
    #[error("aliases expand to more than {MAX_ALIASED_MIB} MiB")]
    AliasesTooLarge,
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
}

impl SyntaxErrorKind {
    fn at(self, offset: usize) -> SyntaxError {
        SyntaxError { offset, kind: self }
    }
}

/// Returns the root of the only document in `text`. `None` if there is no document.
pub fn parse(text: &str) -> Result<Option<Rc<Node>>, SyntaxError> {
    let mut events = read_events(text)?;
    events.reverse();
    let mut builder = TreeBuilder {
        text,
        events,
        anchors: HashMap::new(),
        aliased_bytes: 0,
    };
    let mut root = None;
    while let Some((event, _)) = builder.events.pop() {
        if let Event::DocumentStart(..) = event {
            let node = builder.node(0)?;
            if root.is_some() {
                return Err(SyntaxErrorKind::SecondDocument.at(node.span.start));
            }
            root = Some(node);
        }
    }
    Ok(root)
}

fn read_events(text: &str) -> Result<Vec<(Event<'_>, Span)>, SyntaxError> {
    let options = granit_parser::options! {
        emit_comments: false,
        emit_anchor_events: true,
        block_scalar_eof_without_line_feed: true,
    };
    let events: Result<_, ScanError> = Parser::new_from_str_with_options(text, options).collect();
    events.map_err(|error| {
        // The error's index counts characters, not bytes.
        let character = text.char_indices().nth(error.marker().index());
        let offset = character.map_or(text.len(), |(offset, _)| offset);
        SyntaxErrorKind::InvalidYaml(Box::new(error)).at(offset)
    })
}

struct TreeBuilder<'a> {
    text: &'a str,
    /// The events that are still to be read, with the next one last.
    events: Vec<(Event<'a>, Span)>,
    /// The finished nodes that have an anchor.
    anchors: HashMap<AnchorId, Rc<Node>>,
    /// What the aliases so far expand to.
    aliased_bytes: usize,
}

impl TreeBuilder<'_> {
    /// Reads the next node. `previous_end` is where the text before the node ends.
    fn node(&mut self, previous_end: usize) -> Result<Rc<Node>, SyntaxError> {
        let Some((event, span)) = self.events.pop() else {
            return Err(SyntaxErrorKind::UnexpectedEnd.at(previous_end));
        };
        let token = byte_range(&span);
        let properties = self.take_properties(&span);
        let start = match &properties {
            Some(properties) => properties.start.min(token.start),
            None => token.start,
        };
        let node = match event {
            Event::Scalar(spelling, style, anchor, tag) => {
                let is_tagged_as_string = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = if style == ScalarStyle::Plain && !is_tagged_as_string {
                    scalar::resolve(&spelling)
                } else {
                    Value::from(&*spelling)
                };
                let is_plain = style == ScalarStyle::Plain;
                let span = if is_plain && self.is_omitted(&token, &spelling, &value) {
                    omitted_span(properties, previous_end)
                } else {
                    start..layout::scalar_end(self.text, token, &spelling, style)
                };
                let spelling = spelling.into_owned();
                let kind = NodeKind::Scalar { value, spelling };
                Node::new(kind, span, anchor_id(anchor))
            }
            Event::Alias(anchor) => Node::new(self.alias(anchor, start)?, token, None),
            Event::SequenceStart(style, anchor, _) => {
                let (kind, end) = self.sequence(style_of(style), token.end)?;
                Node::new(kind, start..end, anchor_id(anchor))
            }
            Event::MappingStart(style, anchor, _) => {
                let (kind, end) = self.mapping(style_of(style), token.end)?;
                Node::new(kind, start..end, anchor_id(anchor))
            }
            _ => return Err(SyntaxErrorKind::ExpectedValue.at(start)),
        };
        if node.depth > MAX_DEPTH {
            return Err(SyntaxErrorKind::TooDeep.at(node.span.start));
        }
        let node = Rc::new(node);
        if let Some(anchor) = node.anchor {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// The text of the anchor and the tag of the node whose first event was just read, with `span`.
    fn take_properties(&mut self, span: &Span) -> Option<Range<usize>> {
        let anchor = self.take_if(|event| matches!(event, Event::Anchor(..)));
        let tag = span.tag_span().as_ref().map(byte_range);
        match (anchor, tag) {
            // They may come in either order.
            (Some(anchor), Some(tag)) => Some(anchor.start.min(tag.start)..anchor.end.max(tag.end)),
            (anchor, tag) => anchor.or(tag),
        }
    }

    /// Whether a plain scalar stands for a value that was left out, as in `key:`.
    ///
    /// The parser gives such a scalar an empty span, or the span of some other text nearby.
    fn is_omitted(&self, token: &Range<usize>, spelling: &str, value: &Value) -> bool {
        let is_in_text = self.text.get(token.clone()) == Some(spelling);
        token.is_empty() || (value.is_null() && !is_in_text)
    }

    /// Reads the items of a sequence, from the offset `from`. Also returns where the sequence ends.
    fn sequence(&mut self, style: Style, from: usize) -> Result<(NodeKind, usize), SyntaxError> {
        let mut items = Vec::new();
        let mut content_end = from;
        loop {
            if let Some(closing) = self.take_if(|event| *event == Event::SequenceEnd) {
                let end = self.collection_end(style, closing, content_end);
                return Ok((NodeKind::Sequence { items, style }, end));
            }
            let item = self.node(layout::skip_mark(self.text, content_end, '-'))?;
            content_end = item.span.end;
            items.push(item);
        }
    }

    /// Reads the entries of a mapping, from the offset `from`. Also returns where the mapping ends.
    fn mapping(&mut self, style: Style, from: usize) -> Result<(NodeKind, usize), SyntaxError> {
        let mut entries = Vec::new();
        let mut content_end = from;
        loop {
            if let Some(closing) = self.take_if(|event| *event == Event::MappingEnd) {
                let end = self.collection_end(style, closing, content_end);
                return Ok((NodeKind::Mapping { entries, style }, end));
            }
            let entry = self.entry(content_end)?;
            content_end = entry.value.span.end;
            entries.push(entry);
        }
    }

    fn entry(&mut self, previous_end: usize) -> Result<Entry, SyntaxError> {
        let key = self.node(previous_end)?;
        let name = match (&key.kind, key.value()) {
            (NodeKind::Scalar { spelling, .. }, _) => spelling.clone(),
            // An alias of a string.
            (_, Value::String(name)) => name,
            // YAML reads `{{ .Values.x }}` as a mapping whose key is a mapping.
            _ => return Err(SyntaxErrorKind::KeyIsNotString.at(key.span.start)),
        };
        Ok(Entry {
            name,
            // This goes by the text, because a quoted `"<<"` is an ordinary key.
            is_merge: self.text.get(key.span.clone()) == Some("<<"),
            value: self.node(layout::skip_mark(self.text, key.span.end, ':'))?,
            key_span: key.span.clone(),
        })
    }

    fn alias(&mut self, anchor: AnchorId, offset: usize) -> Result<NodeKind, SyntaxError> {
        // The parser rejects unknown anchors, so a missing one belongs to an unfinished node.
        let Some(target) = self.anchors.get(&anchor) else {
            return Err(SyntaxErrorKind::RecursiveAlias.at(offset));
        };
        self.aliased_bytes += target.expanded_bytes;
        if self.aliased_bytes > MAX_ALIASED_MIB << 20 {
            return Err(SyntaxErrorKind::AliasesTooLarge.at(offset));
        }
        Ok(NodeKind::Alias(target.clone()))
    }

    /// Where a collection ends: after its closing bracket if it has one, and else with its content.
    fn collection_end(&self, style: Style, closing: Range<usize>, content_end: usize) -> usize {
        // The pair in `[a: b]` is a flow mapping with no bracket of its own.
        let token = self.text.get(closing.clone()).unwrap_or_default();
        if style == Style::Flow && token.starts_with([']', '}']) {
            closing.start + 1
        } else {
            content_end
        }
    }

    /// Reads the next event if it is wanted, and returns its range in the text.
    fn take_if(&mut self, is_wanted: impl Fn(&Event) -> bool) -> Option<Range<usize>> {
        let (_, span) = self.events.pop_if(|(event, _)| is_wanted(event))?;
        Some(byte_range(&span))
    }
}

/// The span of an omitted value: its anchor and tag, or else the place where it would be written.
fn omitted_span(properties: Option<Range<usize>>, previous_end: usize) -> Range<usize> {
    match properties {
        Some(properties) => properties.start..properties.end.max(previous_end),
        None => previous_end..previous_end,
    }
}

/// The parser gives the number 0 for a node without an anchor.
fn anchor_id(number: usize) -> Option<AnchorId> {
    (number != 0).then_some(number)
}

fn style_of(style: StructureStyle) -> Style {
    if style == StructureStyle::Flow {
        Style::Flow
    } else {
        Style::Block
    }
}

fn byte_range(span: &Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}
