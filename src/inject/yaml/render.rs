//! Spelling out a value, as block YAML or as JSON.

use serde_json::Value;

use super::{
    origins::origins,
    scalar,
    tree::{Kind, Node},
};

pub enum Shape {
    Text(String),
    /// A number, a boolean or null, as it is to be spelled.
    Bare(String),
    Sequence(Vec<Shape>),
    Mapping(Vec<(String, Shape)>),
}

impl Shape {
    /// Scalars that `source` already holds keep their spelling, so `no` and `010` stay as they are.
    pub fn new(value: &Value, source: Option<&Node>) -> Self {
        match (value, source.map(|node| &node.kind)) {
            (_, Some(Kind::Alias(target))) => Self::new(value, Some(target)),
            (Value::String(text), _) => Self::Text(text.clone()),
            (Value::Array(items), _) => {
                let old = source.map_or(&[][..], Node::items);
                let values: Vec<_> = old.iter().map(|node| node.value()).collect();
                let origins = origins(&values, items);
                let shape = |(item, origin): (_, Option<usize>)| {
                    Self::new(item, origin.map(|at| &*old[at]))
                };
                Self::Sequence(items.iter().zip(origins).map(shape).collect())
            }
            (Value::Object(fields), _) => {
                let shape = |(name, field): (&String, _)| {
                    let old = source.and_then(|node| node.child(name));
                    (name.clone(), Self::new(field, old))
                };
                Self::Mapping(fields.iter().map(shape).collect())
            }
            (
                _,
                Some(Kind::Scalar {
                    value: old,
                    spelling,
                }),
            ) if old == value && !value.is_null() => Self::Bare(spelling.clone()),
            _ => Self::Bare(value.to_string()),
        }
    }

    /// The spelling that fits after a key, unless the value needs lines of its own.
    pub fn inline(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(scalar::in_block(text)),
            Self::Sequence(items) if !items.is_empty() => None,
            Self::Mapping(fields) if !fields.is_empty() => None,
            _ => Some(self.flow_lines().concat()),
        }
    }

    pub fn block_lines(&self) -> Vec<String> {
        match (self.inline(), self) {
            (None, Self::Sequence(items)) => items.iter().flat_map(Self::item_lines).collect(),
            (None, Self::Mapping(fields)) => (fields.iter())
                .flat_map(|(name, field)| field.entry_lines(name))
                .collect(),
            (line, _) => Vec::from_iter(line),
        }
    }

    pub fn item_lines(&self) -> Vec<String> {
        let lead = ["- "].into_iter().chain(std::iter::repeat("  "));
        let lines = lead.zip(self.block_lines());
        lines.map(|(lead, line)| format!("{lead}{line}")).collect()
    }

    pub fn entry_lines(&self, name: &str) -> Vec<String> {
        let key = scalar::in_block(name);
        match self.inline() {
            Some(value) => vec![format!("{key}: {value}")],
            None => [format!("{key}:")]
                .into_iter()
                .chain(indented(self.block_lines()))
                .collect(),
        }
    }

    pub fn flow_lines(&self) -> Vec<String> {
        let (open, mut members, close): (_, Vec<_>, _) = match self {
            Self::Text(text) => return vec![scalar::quoted(text)],
            Self::Bare(spelling) => return vec![spelling.clone()],
            Self::Sequence(items) => ('[', items.iter().map(Self::flow_lines).collect(), ']'),
            Self::Mapping(fields) => {
                let entry = |(name, field): &(String, Self)| field.flow_entry_lines(name);
                ('{', fields.iter().map(entry).collect(), '}')
            }
        };
        let Some((_, before_last)) = members.split_last_mut() else {
            return vec![format!("{open}{close}")];
        };
        let ends = before_last.iter_mut().filter_map(|lines| lines.last_mut());
        ends.for_each(|line| line.push(','));
        let inner = indented(members.concat());
        [open.into()]
            .into_iter()
            .chain(inner)
            .chain([close.into()])
            .collect()
    }

    pub fn flow_entry_lines(&self, name: &str) -> Vec<String> {
        let mut lines = self.flow_lines();
        lines[0] = format!("{}: {}", scalar::quoted(name), lines[0]);
        lines
    }
}

pub fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}
