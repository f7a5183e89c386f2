//! Parsing a label selector or a field selector.
//!
//! A selector is a list of requirements with commas between them, and all of them must hold:
//!
//! | Requirement | Holds if the key | Its opposite |
//! |---|---|---|
//! | `key` | is there | `!key` |
//! | `key=a` or `key==a` | has that value | `key!=a` |
//! | `key in (a,b)` | has one of those values | `key notin (a,b)` |
//!
//! Each opposite also holds for an object that lacks the key.

/// One requirement of a selector.
#[derive(Clone, Debug)]
pub(super) struct Requirement {
    pub(super) key: String,
    /// `None` if any value matches.
    values: Option<Vec<String>>,
    /// The requirement holds for just the objects that don't match.
    negated: bool,
}

impl Requirement {
    /// The requirements of `selector` that are understood. Leaving one out only selects more.
    pub(super) fn parse_all(selector: &str) -> Vec<Self> {
        // A field selector can escape a comma with a backslash, and would then be split wrongly.
        if selector.contains('\\') {
            return Vec::new();
        }
        let mut in_parentheses = false;
        let is_separator = |character| {
            match character {
                '(' => in_parentheses = true,
                ')' => in_parentheses = false,
                _ => {}
            }
            character == ',' && !in_parentheses
        };
        selector
            .split(is_separator)
            .filter_map(Self::parse)
            .collect()
    }

    /// `None` if `text` is not understood.
    fn parse(text: &str) -> Option<Self> {
        if let Some((key_and_operator, set)) = text.split_once('(') {
            let (key, operator) = key_and_operator.trim().split_once(char::is_whitespace)?;
            let values = set.trim_end().strip_suffix(')')?;
            return match operator.trim() {
                "in" => Self::has_one_of(key, values),
                "notin" => Self::has_one_of(key, values).map(Self::negate),
                _ => None,
            };
        }
        if let Some((key, value)) = text.split_once("!=") {
            return Self::has_one_of(key, value).map(Self::negate);
        }
        if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
            return Self::has_one_of(key, value);
        }
        if let Some(key) = text.trim().strip_prefix('!') {
            return Self::exists(key).map(Self::negate);
        }
        Self::exists(text)
    }

    fn exists(key: &str) -> Option<Self> {
        let key = parse_word(key)?;
        if key.is_empty() {
            return None;
        }
        Some(Self {
            key,
            values: None,
            negated: false,
        })
    }

    /// `values` has commas between its values.
    fn has_one_of(key: &str, values: &str) -> Option<Self> {
        let mut requirement = Self::exists(key)?;
        let values = values.split(',').map(parse_word).collect::<Option<_>>()?;
        requirement.values = Some(values);
        Some(requirement)
    }

    fn negate(self) -> Self {
        Self {
            negated: true,
            ..self
        }
    }

    /// Whether the requirement holds for an object whose key has `value`, or which lacks the key.
    pub(super) fn holds_for(&self, value: Option<&str>) -> bool {
        let matches = match (value, &self.values) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(value), Some(values)) => values.iter().any(|listed| listed == value),
        };
        if self.negated { !matches } else { matches }
    }

    /// The values of which every selected object has one. `None` if the requirement names none.
    pub(super) fn required_values(&self) -> Option<&[String]> {
        if self.negated {
            return None;
        }
        self.values.as_deref()
    }
}

/// A key or a value, trimmed. `None` if it has another character, such as the operator `>`.
fn parse_word(text: &str) -> Option<String> {
    let text = text.trim();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte);
    text.bytes().all(is_allowed).then(|| text.to_owned())
}
