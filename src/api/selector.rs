//! Whether a list should hold an object.
//!
//! Whatever is not understood selects the object, since missing from a list costs only a forward.

use super::route::Query;

const PAGING: [&str; 6] = [
    "continue",
    "limit",
    "resourceVersion",
    "resourceVersionMatch",
    "timeout",
    "timeoutSeconds",
];

/// An object's labels as `key=value,` pairs. Neither part can hold those two marks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(String);

impl Labels {
    pub fn add(&mut self, key: &str, value: &str) {
        self.0.extend([key, "=", value, ","]);
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity()
    }

    /// Each label as `key=value`.
    pub fn pairs(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(',')
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.pairs()
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// Without values, any value matches.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim().split_once(char::is_whitespace)?;
            let negated = match operator.trim() {
                "in" => false,
                "notin" => true,
                _ => return None,
            };
            (key, Some(set.trim_end().strip_suffix(')')?), negated)
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Some(value), false)
        } else if let Some(key) = text.trim().strip_prefix('!') {
            (key, None, true)
        } else {
            (text, None, false)
        };
        let key = word(key).filter(|key| !key.is_empty())?;
        let values = match values {
            Some(values) => Some(values.split(',').map(word).collect::<Option<_>>()?),
            None => None,
        };
        Some(Self {
            key,
            values,
            negated,
        })
    }

    fn admits(&self, value: Option<&str>) -> bool {
        let listed = |value| {
            self.values
                .as_ref()
                .is_none_or(|all| all.iter().any(|v| v == value))
        };
        value.is_some_and(listed) != self.negated
    }
}

fn word(text: &str) -> Option<String> {
    let text = text.trim();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte);
    text.bytes().all(allowed).then(|| text.to_owned())
}

fn requirements(query: Query<'_>, parameter: &str) -> Vec<Requirement> {
    let text = query
        .get(parameter)
        .filter(|text| !text.contains('\\'))
        .unwrap_or_default();
    let mut in_set = false;
    let separates = |mark| {
        in_set = (in_set || mark == '(') && mark != ')';
        mark == ',' && !in_set
    };
    text.split(separates)
        .filter_map(Requirement::parse)
        .collect()
}

pub type SelectorId = blake3::Hash;

#[derive(Clone, Debug)]
pub struct Selector {
    /// Equal for lists that differ only in their paging and their version.
    pub id: SelectorId,
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

impl Selector {
    pub fn of(query: Query<'_>) -> Self {
        let selects = |pair: &&str| {
            pair.split('=')
                .next()
                .is_some_and(|name| !PAGING.contains(&name))
        };
        Self {
            id: blake3::hash(
                query
                    .0
                    .split('&')
                    .filter(selects)
                    .collect::<Vec<_>>()
                    .join("&")
                    .as_bytes(),
            ),
            labels: requirements(query, "labelSelector"),
            fields: requirements(query, "fieldSelector"),
        }
    }

    /// The name that every selected object has.
    pub fn required_name(&self) -> Option<&str> {
        let mut terms = self
            .fields
            .iter()
            .filter(|term| term.key == "metadata.name" && !term.negated);
        terms.find_map(|term| match term.values.as_deref()? {
            [name] => Some(name.as_str()),
            _ => None,
        })
    }

    /// For each term that names a label's values, the `key=value` pairs of which every selected
    /// object has one.
    pub fn required_pairs(&self) -> impl Iterator<Item = Vec<String>> {
        self.labels.iter().filter_map(|term| {
            let values = term.values.as_ref().filter(|_| !term.negated)?;
            let pair = |value| format!("{}={value}", term.key);
            Some(values.iter().map(pair).collect())
        })
    }

    /// `labels` is `None` where they are unknown.
    pub fn may_select(&self, namespace: &str, name: &str, labels: Option<&Labels>) -> bool {
        let by_field = |field: &Requirement| match field.key.as_str() {
            "metadata.name" => field.admits(Some(name)),
            "metadata.namespace" => field.admits(Some(namespace)),
            _ => true,
        };
        let by_label = |labels: &Labels| self.labels.iter().all(|r| r.admits(labels.get(&r.key)));
        self.fields.iter().all(by_field) && labels.is_none_or(by_label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(query: &str) -> bool {
        let mut labels = Labels::default();
        labels.add("app.io/name", "web");
        labels.add("tier", "");
        Selector::of(Query(query)).may_select("ns", "one", Some(&labels))
    }

    #[test]
    fn selectors_that_match() {
        for selector in [
            "",
            "tier",
            "tier=",
            "!app",
            "app!=web",
            "app.io/name == web",
            "x notin (a)",
            "app.io/name in (db, web),tier",
        ] {
            assert!(selects(&format!("labelSelector={selector}")), "{selector}");
        }
        assert!(selects(
            "fieldSelector=metadata.name%3Done,metadata.namespace!=other"
        ));
    }

    #[test]
    fn selectors_that_do_not() {
        for selector in [
            "app",
            "!tier",
            "tier=a",
            "app.io/name notin (db,web)",
            "tier,x in (a,b)",
        ] {
            assert!(!selects(&format!("labelSelector={selector}")), "{selector}");
        }
        assert!(!selects("fieldSelector=metadata.name=two"));
    }

    #[test]
    fn what_is_not_understood_selects() {
        for query in [
            "labelSelector=size>3",
            "labelSelector=x=y;z",
            "fieldSelector=spec.nodeName=n",
        ] {
            assert!(selects(query), "{query}");
        }
        assert!(Selector::of(Query("labelSelector=a=b")).may_select("", "one", None));
    }
}
