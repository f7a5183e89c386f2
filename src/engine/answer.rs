//! A reply that the engine can give again.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use crate::api::{json, reply::Reply};

/// The others belong to one exchange, such as `Audit-Id` and `Date`.
const REPLAYED: [HeaderName; 3] = [header::CACHE_CONTROL, header::CONTENT_TYPE, header::WARNING];
/// These describe the body's very bytes, so they go only with a body that is replayed as it came.
const OF_THE_BYTES: [HeaderName; 5] = [
    header::CONTENT_ENCODING,
    header::ETAG,
    header::EXPIRES,
    header::LAST_MODIFIED,
    header::VARY,
];
const SHARED_HEADS: usize = 16;

#[derive(Debug)]
pub struct Head {
    pub code: StatusCode,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Head {
    pub(super) fn new(code: StatusCode, headers: &HeaderMap) -> Self {
        Self::keeping(code, headers, REPLAYED)
    }

    fn keeping(
        code: StatusCode,
        headers: &HeaderMap,
        names: impl IntoIterator<Item = HeaderName>,
    ) -> Self {
        let headers = copies(headers, names);
        Self { code, headers }
    }

    pub fn matches(&self, reply: &Reply<'_>) -> bool {
        let own = self
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), value));
        self.code == reply.code && own.eq(named(reply.headers, REPLAYED))
    }

    /// What it weighs beyond the few common heads.
    pub(super) fn bytes(&self) -> usize {
        let warnings = self
            .headers
            .iter()
            .filter(|(name, _)| name == header::WARNING);
        warnings.map(|(_, value)| 256 + value.len()).sum()
    }
}

fn named(
    headers: &HeaderMap,
    names: impl IntoIterator<Item = HeaderName>,
) -> impl Iterator<Item = (HeaderName, &HeaderValue)> {
    names.into_iter().flat_map(|name| {
        let values = headers.get_all(&name).into_iter();
        values.map(move |value| (name.clone(), value))
    })
}

/// A clone would keep the connection's read buffer alive.
pub(super) fn copies(
    headers: &HeaderMap,
    names: impl IntoIterator<Item = HeaderName>,
) -> Vec<(HeaderName, HeaderValue)> {
    let copy = |value: &HeaderValue| {
        HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
    };
    let named = named(headers, names);
    named.map(|(name, value)| (name, copy(value))).collect()
}

/// Nearly all replies have one of a few heads, which proofs share.
#[derive(Default)]
pub struct Heads(VecDeque<Arc<Head>>);

impl Heads {
    pub fn of(&mut self, reply: &Reply<'_>) -> Arc<Head> {
        if let Some(head) = self.0.iter().find(|head| head.matches(reply)) {
            return head.clone();
        }
        let head = Arc::new(Head::new(reply.code, reply.headers));
        self.0.push_front(head.clone());
        self.0.truncate(SHARED_HEADS);
        head
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub head: Arc<Head>,
    pub(super) stored: Bytes,
    /// The stored body is compact JSON, and this caller gets it indented.
    pub(super) indent: bool,
}

impl Answer {
    pub(super) fn new(head: Arc<Head>, body: impl Into<Bytes>) -> Self {
        Self {
            head,
            stored: body.into(),
            indent: false,
        }
    }

    /// The reply as it came, compressed or not. `None` if it was too large to hold.
    pub(super) fn replaying(reply: &Reply<'_>) -> Option<Self> {
        let names = REPLAYED.into_iter().chain(OF_THE_BYTES);
        let head = Head::keeping(reply.code, reply.headers, names);
        Some(Self::new(head.into(), Bytes::copy_from_slice(reply.raw?)))
    }

    /// What it weighs with a head of its own.
    pub(super) fn bytes(&self) -> usize {
        let headers = self.head.headers.iter();
        let headers = headers.map(|header| size_of_val(header) + 32 + header.1.len());
        size_of::<Head>() + headers.sum::<usize>() + self.stored.len()
    }

    pub fn body(&self) -> Bytes {
        if self.indent {
            json::indent(&self.stored).into()
        } else {
            self.stored.clone()
        }
    }
}
