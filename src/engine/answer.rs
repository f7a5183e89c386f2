//! A reply that the ledger can give again.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode, header};

use crate::api::{json, reply::Reply};

/// The others belong to one exchange, such as `Audit-Id` and `Date`.
const REPLAYED: [HeaderName; 3] = [header::CACHE_CONTROL, header::CONTENT_TYPE, header::WARNING];
const SHARED_HEADS: usize = 16;

#[derive(Debug)]
pub struct Head {
    pub code: StatusCode,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Head {
    pub fn matches(&self, reply: &Reply<'_>) -> bool {
        let own = self
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), value));
        self.code == reply.code && own.eq(replayed(reply))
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

fn replayed<'a>(reply: &Reply<'a>) -> impl Iterator<Item = (HeaderName, &'a HeaderValue)> {
    let headers = reply.headers;
    REPLAYED.into_iter().flat_map(|name| {
        headers
            .get_all(&name)
            .into_iter()
            .map(move |value| (name.clone(), value))
    })
}

/// Nearly all replies have one of a few heads, which proofs share.
#[derive(Default)]
pub struct Heads(VecDeque<Arc<Head>>);

impl Heads {
    pub fn of(&mut self, reply: &Reply<'_>) -> Arc<Head> {
        if let Some(head) = self.0.iter().find(|head| head.matches(reply)) {
            return head.clone();
        }
        // A clone would keep the connection's read buffer alive.
        let copy = |value: &HeaderValue| {
            HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
        };
        let headers = replayed(reply)
            .map(|(name, value)| (name, copy(value)))
            .collect();
        let head = Arc::new(Head {
            code: reply.code,
            headers,
        });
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
    pub fn body(&self) -> Bytes {
        if self.indent {
            json::indent(&self.stored).into()
        } else {
            self.stored.clone()
        }
    }
}
