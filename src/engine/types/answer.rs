//! A reply that the engine can give again.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use crate::api::{json, reply::Reply};

/// The headers that every answer repeats. Others, such as `Audit-Id` and `Date`, belong to one
/// exchange.
const REPLAYED: [HeaderName; 3] = [header::CACHE_CONTROL, header::CONTENT_TYPE, header::WARNING];
/// These describe the body's exact bytes, so they go only with a body that is replayed as it came.
const ABOUT_THE_BYTES: [HeaderName; 5] = [
    header::CONTENT_ENCODING,
    header::ETAG,
    header::EXPIRES,
    header::LAST_MODIFIED,
    header::VARY,
];

/// The status and the headers of an answer.
#[derive(Debug)]
pub struct Head {
    pub code: StatusCode,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

/// A local answer.
#[derive(Clone, Debug)]
pub struct Answer {
    pub head: Arc<Head>,
    pub(in crate::engine) stored: Bytes,
    /// The stored body is compact JSON, and this caller gets it indented.
    pub(in crate::engine) indent: bool,
}

impl Head {
    /// Keeps those of `headers` that an answer repeats.
    pub fn new(code: StatusCode, headers: &HeaderMap) -> Self {
        let headers = copy_headers(headers, REPLAYED);
        Self { code, headers }
    }

    /// Whether the reply has this status, and the same of the headers that an answer repeats.
    pub fn matches(&self, reply: &Reply<'_>) -> bool {
        let own = self
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), value));
        self.code == reply.code && own.eq(headers_named(reply.headers, REPLAYED))
    }

    /// The memory that it takes if it is shared. Only warnings make a head differ from most others.
    pub fn unshared_bytes(&self) -> usize {
        let warnings = self
            .headers
            .iter()
            .filter(|(name, _)| name == header::WARNING);
        warnings.map(|(_, value)| 256 + value.len()).sum()
    }
}

impl Answer {
    /// An answer whose body is given as it is.
    pub fn new(head: Arc<Head>, body: impl Into<Bytes>) -> Self {
        Self {
            head,
            stored: body.into(),
            indent: false,
        }
    }

    /// The reply as it came, compressed or not. `None` if it was too large to hold.
    pub fn replaying(reply: &Reply<'_>) -> Option<Self> {
        let head = Head {
            code: reply.code,
            headers: copy_headers(reply.headers, REPLAYED.into_iter().chain(ABOUT_THE_BYTES)),
        };
        Some(Self::new(head.into(), Bytes::copy_from_slice(reply.raw?)))
    }

    /// The memory that it takes, with a head of its own.
    pub fn bytes(&self) -> usize {
        let headers = self.head.headers.iter();
        let headers = headers.map(|header| size_of_val(header) + 32 + header.1.len());
        size_of::<Head>() + headers.sum::<usize>() + self.stored.len()
    }

    /// The body to send.
    pub fn body(&self) -> Bytes {
        if self.indent {
            json::indent(&self.stored).into()
        } else {
            self.stored.clone()
        }
    }
}

/// Copies the headers of these names. A clone would keep the connection's read buffer alive.
pub fn copy_headers(
    headers: &HeaderMap,
    names: impl IntoIterator<Item = HeaderName>,
) -> Vec<(HeaderName, HeaderValue)> {
    let copy = |value: &HeaderValue| {
        HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
    };
    headers_named(headers, names)
        .map(|(name, value)| (name, copy(value)))
        .collect()
}

fn headers_named(
    headers: &HeaderMap,
    names: impl IntoIterator<Item = HeaderName>,
) -> impl Iterator<Item = (HeaderName, &HeaderValue)> {
    names.into_iter().flat_map(|name| {
        let values = headers.get_all(&name).into_iter();
        values.map(move |value| (name.clone(), value))
    })
}
