//! When two requests are the same.
//!
//! They are if they have the same method, path, query, `Content-Type`, `Accept` and body, act as the
//! same user, and get their JSON indented alike. Only the order of keys and parameters, and
//! `timeout`, may differ.

use std::cell::OnceCell;

use bytes::Bytes;
use http::{HeaderName, header};

use super::request::Access;
use crate::{
    api::{
        body,
        media::{self, ContentType},
    },
    engine::types::Incoming,
};

/// A cryptographic hash of a request.
pub type Fingerprint = [u8; 32];

/// A request that a proof could answer. Its fingerprints are computed when first needed.
pub struct Candidate<'a> {
    pub incoming: Incoming<'a>,
    pub body: &'a Bytes,
    pub media: ContentType,
    pub access: Access,
    literal: OnceCell<Fingerprint>,
    canonical: OnceCell<Option<Fingerprint>>,
}

impl<'a> Candidate<'a> {
    /// `None` if the body is compressed, too large to hold, or of an unknown type.
    pub(super) fn new(incoming: Incoming<'a>, access: Access) -> Option<Self> {
        if incoming.headers.contains_key(header::CONTENT_ENCODING) {
            return None;
        }
        Some(Self {
            incoming,
            body: incoming.body?,
            media: ContentType::of(incoming.headers)?,
            access,
            literal: OnceCell::new(),
            canonical: OnceCell::new(),
        })
    }

    /// The fingerprint of its exact bytes, by which a repeat is recognised without being parsed.
    pub fn literal(&self) -> Fingerprint {
        *self
            .literal
            .get_or_init(|| self.hash(self.incoming.route.query.0, self.body))
    }

    /// The fingerprint that all spellings of the request share. `None` if the body is malformed.
    pub fn canonical(&self) -> Option<Fingerprint> {
        *self.canonical.get_or_init(|| {
            let body = body::canonical_body(self.body, self.media).ok()?;
            Some(self.hash(&self.incoming.route.query.canonical(), &body))
        })
    }

    fn hash(&self, query: &str, body: &[u8]) -> Fingerprint {
        let names = [header::CONTENT_TYPE, header::ACCEPT];
        fingerprint(&self.incoming, query, &names, body)
    }
}

/// Hashes a request's method, path and impersonation, its headers of these `names`, and this query
/// and body. All that is replayed is kept under such a hash, so no user gets another's reply.
pub fn fingerprint(
    incoming: &Incoming<'_>,
    query: &str,
    names: &[HeaderName],
    body: &[u8],
) -> Fingerprint {
    let mut hasher = blake3::Hasher::new();
    // None of these can hold a newline or a zero byte.
    for part in [incoming.method.as_str(), incoming.path, query] {
        hasher.update(part.as_bytes()).update(b"\n");
    }
    for name in names {
        for value in incoming.headers.get_all(name) {
            hasher.update(value.as_bytes()).update(b"\0");
        }
        hasher.update(b"\n");
    }
    for (name, value) in incoming.impersonation().headers() {
        hasher.update(name.as_ref()).update(b":");
        hasher.update(value.as_bytes()).update(b"\0");
    }
    hasher.update(b"\n");
    hasher.update(&[media::gets_indented_json(incoming.headers).into()]);
    hasher.update(body).finalize().into()
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method};

    use super::*;
    use crate::{
        api::{
            media::Encoding,
            object::{Difference, ExpectedForm, Shape},
            route::Route,
        },
        engine::{rules::tolerance::Tolerance, types::Caller},
    };

    const PATH: &str = "/api/v1/namespaces/a/services/b";
    const MERGE: (&str, &str) = ("content-type", "application/merge-patch+json");

    fn examine(
        query: &str,
        header: (&'static str, &str),
        body: &str,
    ) -> (Option<Fingerprint>, Difference) {
        let mut headers = HeaderMap::new();
        for (name, value) in [MERGE, header] {
            headers.insert(name, value.parse().unwrap());
        }
        let (route, body) = (
            Route::parse(&Method::PATCH, PATH, query),
            Bytes::from(body.to_owned()),
        );
        let incoming = Incoming {
            method: &Method::PATCH,
            path: PATH,
            route: &route,
            headers: &headers,
            body: Some(&body),
            caller: Caller::Operator,
        };
        let candidate = Candidate::new(incoming, Access::Write).unwrap();
        let with_status = ExpectedForm::new("v1", "").form(Encoding::Json, Shape::Full);
        (
            candidate.canonical(),
            Tolerance::of(&candidate, Some(with_status)).get(),
        )
    }

    #[test]
    fn order_and_a_valid_timeout_do_not_count() {
        let plain = examine("a=1&b=2", MERGE, r#"{"x":1,"y":2}"#);
        assert_eq!(
            plain,
            examine(
                "&b=2&timeout=1m0.5s&a=1",
                ("user-agent", "other"),
                r#"{"y":2, "x":1}"#
            )
        );
    }

    #[test]
    fn every_other_difference_makes_another_request() {
        let meanings = [
            examine("a=1&a=2", MERGE, "{}"),
            examine("a=2&a=1", MERGE, "{}"),
            examine("a=1&a=2&timeout=soon", MERGE, "{}"),
            examine("a=1&a=2", ("accept", "*/*"), "{}"),
            examine("a=1&a=2", ("user-agent", "curl/8"), "{}"),
            examine(
                "a=1&a=2",
                ("content-type", "application/apply-patch+yaml"),
                "{}",
            ),
            examine("a=1&a=2", MERGE, r#"{"a":null}"#),
        ];
        let distinct: std::collections::HashSet<_> = meanings
            .iter()
            .map(|(meaning, _)| meaning.unwrap())
            .collect();
        assert_eq!(distinct.len(), meanings.len());
    }

    #[test]
    fn a_body_tolerates_no_change_to_what_it_holds() {
        let apply = ("content-type", "application/apply-patch+yaml");
        for (header, body, tolerance) in [
            (
                MERGE,
                r#"{"spec":{"resourceVersion":"1"}}"#,
                Difference::Status,
            ),
            (apply, "metadata:\n  name: b\n", Difference::Status),
            (
                apply,
                "status: {loadBalancer: {}, replicas: 0, conditions: null}",
                Difference::Status,
            ),
            (
                MERGE,
                r#"{"status":{"conditions":null}}"#,
                Difference::Version,
            ),
            (MERGE, r#"{"status":null}"#, Difference::Version),
            (
                apply,
                r#"{"status":{"conditions":[{}]}}"#,
                Difference::Version,
            ),
            (
                MERGE,
                r#"{"metadata":{"resource\u0056ersion":"1"}}"#,
                Difference::Nothing,
            ),
            (
                MERGE,
                r#"{"metadata":{"managedFields":[]}}"#,
                Difference::Nothing,
            ),
            (
                apply,
                "metadata:\n  resourceVersion: '1'\n",
                Difference::Nothing,
            ),
            (
                ("content-type", "application/json-patch+json"),
                "[]",
                Difference::Nothing,
            ),
        ] {
            assert_eq!(examine("", header, body).1, tolerance, "{body}");
        }
    }
}
