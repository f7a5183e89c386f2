//! Whom a request asks to act as, by its `Impersonate-` headers: a user, with a uid, groups and extras.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};

type Header = (HeaderName, HeaderValue);

/// A request's `Impersonate-` headers. Two requests with equal ones get the same identity.
/// The default has none, and stands for the caller itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Impersonation(Option<Arc<[Header]>>);

impl Impersonation {
    /// Copies the headers, since a clone would keep the connection's read buffer alive.
    pub fn of(headers: &HeaderMap) -> Self {
        let mut own = Vec::new();
        for (name, value) in headers {
            if is_impersonation_header(name) {
                let copy = HeaderValue::from_bytes(value.as_bytes());
                own.push((name.clone(), copy.unwrap_or_else(|_| value.clone())));
            }
        }
        if own.is_empty() {
            return Self(None);
        }
        // Go sends headers in a random order. The sort is stable, since the order of one header's
        // values matters: of two users, the first counts.
        own.sort_by(|(a, _), (b, _)| a.as_str().cmp(b.as_str()));
        Self(Some(own.into()))
    }

    /// Whether the request acts as somebody else.
    pub fn is_some(&self) -> bool {
        self.0.is_some()
    }

    /// The headers, sorted by name.
    pub fn headers(&self) -> &[Header] {
        self.0.as_deref().unwrap_or_default()
    }

    /// The memory that the headers take.
    pub fn bytes(&self) -> usize {
        let bytes =
            |(name, value): &Header| size_of::<Header>() + name.as_str().len() + value.len();
        self.headers().iter().map(bytes).sum()
    }
}

/// Whether the header is `Impersonate-User` or one of its like.
pub fn is_impersonation_header(name: &HeaderName) -> bool {
    name.as_str().starts_with("impersonate-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(lines: &[(&'static str, &'static str)]) -> Impersonation {
        let mut headers = HeaderMap::new();
        for (name, value) in lines {
            headers.append(*name, HeaderValue::from_static(value));
        }
        Impersonation::of(&headers)
    }

    #[test]
    fn the_order_of_names_does_not_count_and_that_of_values_does() {
        let [a, b] = [("impersonate-user", "a"), ("impersonate-user", "b")];
        let group = ("impersonate-group", "g");
        assert_eq!(of(&[a, group, ("accept", "*/*")]), of(&[group, a]));
        assert_ne!(of(&[a, b]), of(&[b, a]));
        assert_eq!(of(&[("accept", "*/*")]), Impersonation::default());
    }
}
