//! A YAML value that remembers how it was written.
//!
//! `serde_json::Value` would not do as a step between the file and kube's types. It turns the
//! namespace `010` into the number 10, and the argument `1.10` into 1.1.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

/// A YAML value, and its position in the text.
pub type Node = Spanned<Content>;

/// A YAML value without its position.
pub enum Content {
    Null,
    String(String),
    /// An unquoted scalar that YAML takes for a number or a boolean.
    NumberOrBool(Value),
    Sequence(Vec<Node>),
    /// Keys and their values.
    Mapping(Vec<(Node, Node)>),
}

/// The value with the types that YAML gives it. `source` is the text that was parsed.
pub fn to_json(node: &Node, source: &str) -> Value {
    match &node.value {
        Content::Null => Value::Null,
        Content::String(text) => text.as_str().into(),
        Content::NumberOrBool(value) => value.clone(),
        Content::Sequence(items) => items.iter().map(|item| to_json(item, source)).collect(),
        Content::Mapping(entries) => fields(entries, source)
            .map(|(name, field)| (name, to_json(field, source)))
            .collect(),
    }
}

/// The value with every scalar as a string, spelled as in `source`. Null becomes the empty string,
/// and a mapping leaves out the fields that are empty strings.
pub fn to_json_strings(node: &Node, source: &str) -> Value {
    match &node.value {
        Content::Null => "".into(),
        Content::String(text) => text.as_str().into(),
        Content::NumberOrBool(value) => match spelling(node, source) {
            Some(text) => text.into(),
            None => value.to_string().into(),
        },
        Content::Sequence(items) => items
            .iter()
            .map(|item| to_json_strings(item, source))
            .collect(),
        Content::Mapping(entries) => {
            let mut object: Map<String, Value> = fields(entries, source)
                .map(|(name, field)| (name, to_json_strings(field, source)))
                .collect();
            object.retain(|_name, value| value != "");
            object.into()
        }
    }
}

/// A mapping's values with their names. A key that is no scalar names no field, and is left out.
fn fields<'a>(
    entries: &'a [(Node, Node)],
    source: &str,
) -> impl Iterator<Item = (String, &'a Node)> {
    entries
        .iter()
        .filter_map(move |(key, value)| match to_json_strings(key, source) {
            Value::String(name) => Some((name, value)),
            _ => None,
        })
}

/// The part of `source` that a scalar was parsed from. For an alias, that is at its anchor.
fn spelling<'a>(node: &Node, source: &'a str) -> Option<&'a str> {
    let span = node.defined.span();
    let start = usize::try_from(span.byte_offset()?).ok()?;
    let length = usize::try_from(span.byte_len()?).ok()?;
    source.get(start..start + length)
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any YAML value")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Content, E> {
        Ok(Content::String(text.to_owned()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::NumberOrBool(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::NumberOrBool(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::NumberOrBool(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        Ok(Content::NumberOrBool(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Content::Sequence(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = access.next_entry()? {
            entries.push(entry);
        }
        Ok(Content::Mapping(entries))
    }
}
