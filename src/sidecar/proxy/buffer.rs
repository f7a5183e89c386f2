//! Holding a body in memory, if the budget has room for it.

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;

use crate::memory::{Charge, SMALL, Use};

pub struct Held<B> {
    /// Charged for as long as any clone or part of it lives.
    pub start: Bytes,
    /// `None` when `start` is the whole body.
    pub rest: Option<B>,
    /// It is not whole, and not known to be past its limit either.
    pub is_over_budget: bool,
}

impl<B: Body<Data = Bytes> + Unpin> Held<B> {
    /// Waits for none of `body`.
    pub fn nothing_of(body: B) -> Self {
        Self {
            start: Bytes::new(),
            rest: (!body.is_end_stream()).then_some(body),
            is_over_budget: false,
        }
    }

    /// Reads `body` to its end, or until it passes `limit` or the budget.
    pub async fn read(mut body: B, limit: usize) -> Result<Self, B::Error> {
        let mut charge = Charge::new(Use::Body);
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        // All at once, or many bodies would each get a part and none be examined.
        let mut fits = declared <= limit && charge.cover(declared);
        let (mut first, mut joined, mut length) = (Bytes::new(), Vec::new(), 0);
        while fits && !body.is_end_stream() {
            let Some(frame) = body.frame().await else {
                break;
            };
            let data = frame?.into_data().unwrap_or_default();
            length += data.len();
            fits = length <= limit;
            // Most bodies come in one piece, which is not copied.
            if length == data.len() {
                fits = fits && charge.cover(length.max(declared));
                first = data;
            } else if !data.is_empty() {
                if length > joined.capacity() {
                    let roomy = match length <= declared {
                        true => declared,
                        false if length <= SMALL => SMALL,
                        false => limit.min(length + length / 2),
                    };
                    fits = fits && charge.cover(roomy);
                    joined.reserve_exact(if fits { roomy } else { length } - joined.len());
                }
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&data);
            }
        }
        charge.record(first.len() + joined.capacity());
        let start = match joined.is_empty() {
            true => first,
            false => joined.into(),
        };
        Ok(Self {
            start: charge.attach(start),
            rest: (!fits).then_some(body),
            is_over_budget: !fits && declared.max(length) <= limit,
        })
    }
}
