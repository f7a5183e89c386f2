//! Whether a list should hold an object, going by the list's `labelSelector` and `fieldSelector`.
//!
//! Every kind can be selected by its labels, `metadata.name` and `metadata.namespace`. Some kinds
//! have further fields, such as a pod's `spec.nodeName`, which are not read here.
//!
//! Whatever is not understood selects the object. That is the safe mistake: an object that is
//! wrongly expected in a list, and missing from it, costs only a forward.
//!
//! Start with [`Selector::may_select`]. `requirement.rs` has the syntax.

mod labels;
mod requirement;

pub use labels::Labels;
use requirement::Requirement;

use super::route::Query;

/// The parameters of a list that have no say in which objects it selects. Any other may have one.
const PAGING_AND_VERSION: [&str; 6] = [
    "continue",
    "limit",
    "resourceVersion",
    "resourceVersionMatch",
    "timeout",
    "timeoutSeconds",
];

/// A hash that is equal for lists that differ only in their paging, version and timeout.
pub type SelectorId = blake3::Hash;

/// The label selector and the field selector of a list or a watch.
#[derive(Clone, Debug)]
pub struct Selector {
    /// It also covers the selectors and parameters that are not understood.
    pub id: SelectorId,
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

impl Selector {
    /// Reads the selectors in a query. A query without any selects everything.
    pub fn of(query: Query<'_>) -> Self {
        let requirements = |name| Requirement::parse_all(&query.get(name).unwrap_or_default());
        Self {
            id: id_of(query),
            labels: requirements("labelSelector"),
            fields: requirements("fieldSelector"),
        }
    }

    /// The name that every selected object has, if the field selector requires one.
    pub fn required_name(&self) -> Option<&str> {
        for requirement in &self.fields {
            if requirement.key == "metadata.name"
                && let Some([name]) = requirement.required_values()
            {
                return Some(name);
            }
        }
        None
    }

    /// One list of `key=value` pairs for each requirement that names a label's values. Every
    /// selected object has one pair from each list.
    pub fn required_pairs(&self) -> impl Iterator<Item = Vec<String>> {
        self.labels.iter().filter_map(|requirement| {
            let values = requirement.required_values()?;
            let pair = |value| format!("{}={value}", requirement.key);
            Some(values.iter().map(pair).collect())
        })
    }

    /// Returns `false` only if the object is certainly not selected. `labels` is `None` if the
    /// object's labels are unknown.
    pub fn may_select(&self, namespace: &str, name: &str, labels: Option<&Labels>) -> bool {
        self.may_select_fields(namespace, name)
            && labels.is_none_or(|labels| self.may_select_labels(labels))
    }

    fn may_select_fields(&self, namespace: &str, name: &str) -> bool {
        self.fields.iter().all(|field| match field.key.as_str() {
            "metadata.name" => field.holds_for(Some(name)),
            "metadata.namespace" => field.holds_for(Some(namespace)),
            _ => true,
        })
    }

    fn may_select_labels(&self, labels: &Labels) -> bool {
        self.labels
            .iter()
            .all(|label| label.holds_for(labels.get(&label.key)))
    }
}

fn id_of(query: Query<'_>) -> SelectorId {
    let may_select = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default();
        !PAGING_AND_VERSION.contains(&name)
    };
    let pairs: Vec<_> = query.0.split('&').filter(may_select).collect();
    blake3::hash(pairs.join("&").as_bytes())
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
    fn an_object_that_meets_every_requirement_is_selected() {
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
    fn an_object_that_fails_one_requirement_is_not_selected() {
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
