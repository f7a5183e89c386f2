//! Reads a body into memory, as far as a size limit and the memory budget allow.

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;

use crate::memory::{Charge, MemoryUse, UNCHARGED_BYTES};

/// A body, split into what has been read and what has not.
pub struct Buffered<B> {
    /// The bytes that have been read. They are charged while any clone or slice of them lives.
    pub start: Bytes,
    /// The unread remainder, or `None` when `start` is the whole body.
    pub rest: Option<B>,
    /// Reading stopped because of the memory budget, and not because of the size limit.
    pub is_over_budget: bool,
}

impl<B: Body<Data = Bytes> + Unpin> Buffered<B> {
    /// An empty body.
    pub fn empty() -> Self {
        Self {
            start: Bytes::new(),
            rest: None,
            is_over_budget: false,
        }
    }

    /// Leaves all of `body` unread.
    pub fn unread(body: B) -> Self {
        if body.is_end_stream() {
            return Self::empty();
        }
        Self {
            rest: Some(body),
            ..Self::empty()
        }
    }

    /// Reads `body` to its end, or until it passes `limit` or the budget.
    pub async fn read(mut body: B, limit: usize) -> Result<Self, B::Error> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut buffer = Buffer::new(declared, limit);
        // The declared length is charged at once. Otherwise many bodies could each get a part of
        // the budget, and none be read whole.
        let mut fits = declared <= limit && buffer.charge.try_resize(declared);
        while fits && !body.is_end_stream() {
            let Some(frame) = body.frame().await else {
                break;
            };
            if let Ok(chunk) = frame?.into_data() {
                fits = buffer.push(chunk);
            }
        }
        let is_within_limit = declared.max(buffer.len()) <= limit;
        Ok(Self {
            start: buffer.into_bytes(),
            rest: if fits { None } else { Some(body) },
            is_over_budget: !fits && is_within_limit,
        })
    }
}

/// The chunks of a body so far.
struct Buffer {
    /// The only chunk so far. Most bodies come in one, which is then never copied.
    single: Bytes,
    /// All the chunks, once there is more than one.
    joined: Vec<u8>,
    /// The body's `Content-Length`, or 0 if it has none.
    declared: usize,
    limit: usize,
    charge: Charge,
}

impl Buffer {
    fn new(declared: usize, limit: usize) -> Self {
        Self {
            single: Bytes::new(),
            joined: Vec::new(),
            declared,
            limit,
            charge: Charge::new(MemoryUse::Body),
        }
    }

    fn len(&self) -> usize {
        self.single.len() + self.joined.len()
    }

    /// Adds `chunk`, and returns whether the body still fits the limit and the budget. A chunk that
    /// does not fit is kept too, since it can't be put back into the body.
    fn push(&mut self, chunk: Bytes) -> bool {
        let length = self.len() + chunk.len();
        let mut fits = length <= self.limit;
        if self.len() == 0 {
            self.single = chunk;
            return fits && self.charge.try_resize(length.max(self.declared));
        }
        if chunk.is_empty() {
            return fits;
        }
        if length > self.joined.capacity() {
            let wanted = self.capacity_for(length);
            fits = fits && self.charge.try_resize(wanted);
            let capacity = if fits { wanted } else { length };
            self.joined.reserve_exact(capacity - self.joined.len());
        }
        self.joined
            .extend_from_slice(&std::mem::take(&mut self.single));
        self.joined.extend_from_slice(&chunk);
        fits
    }

    /// The capacity to grow to for `length` bytes, with room for the chunks that may follow.
    fn capacity_for(&self, length: usize) -> usize {
        if length <= self.declared {
            self.declared
        } else if length <= UNCHARGED_BYTES {
            UNCHARGED_BYTES
        } else {
            self.limit.min(length + length / 2)
        }
    }

    fn into_bytes(mut self) -> Bytes {
        self.charge
            .record(self.single.len() + self.joined.capacity());
        let bytes = if self.joined.is_empty() {
            self.single
        } else {
            self.joined.into()
        };
        self.charge.attach(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;
    use http_body::Frame;
    use http_body_util::{Full, StreamBody};

    use super::*;

    fn chunked(chunks: [&'static str; 3]) -> impl Body<Data = Bytes, Error = Infallible> + Unpin {
        StreamBody::new(stream::iter(
            chunks.map(|chunk| Ok(Frame::data(chunk.into()))),
        ))
    }

    #[tokio::test]
    async fn a_body_in_one_chunk_is_not_copied() {
        let sent = Bytes::from_static(b"abc");
        let body = Buffered::read(Full::new(sent.clone()), 3).await.unwrap();
        assert_eq!(body.start.as_ptr(), sent.as_ptr());
        assert!(body.rest.is_none());
    }

    #[tokio::test]
    async fn chunks_are_joined_in_order() {
        let body = Buffered::read(chunked(["ab", "", "cd"]), 4).await.unwrap();
        assert_eq!(body.start, "abcd");
        assert!(body.rest.is_none());
    }

    #[tokio::test]
    async fn a_body_past_the_limit_loses_no_byte_and_does_not_blame_the_budget() {
        let body = Buffered::read(chunked(["ab", "cd", "ef"]), 3)
            .await
            .unwrap();
        assert_eq!(body.start, "abcd");
        assert_eq!(body.rest.unwrap().collect().await.unwrap().to_bytes(), "ef");
        assert!(!body.is_over_budget);
    }
}
