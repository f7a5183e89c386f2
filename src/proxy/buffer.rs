//! Holding a body in memory, within a budget that all requests share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;

const TOTAL: usize = 16 << 20;
/// Small bodies are always held, so that a few large ones cannot cost the rest their retries.
const ALWAYS_HELD: usize = 16 * 1024;

#[derive(Default)]
pub struct Budget(AtomicUsize);

/// Bytes charged to the budget until this is dropped.
pub struct Charge<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Relaxed);
    }
}

pub struct Held<'a, B> {
    pub start: Bytes,
    /// `None` when `start` is the whole body.
    pub rest: Option<B>,
    pub charge: Charge<'a>,
}

impl Budget {
    /// Reads `body` to its end, or until it passes `limit` or the budget.
    pub(super) async fn hold<B>(&self, mut body: B, limit: usize) -> Result<Held<'_, B>, B::Error>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        let mut charge = Charge {
            budget: self,
            bytes: 0,
        };
        let (mut first, mut joined) = (Bytes::new(), Vec::new());
        let mut fits = body.size_hint().lower() <= limit as u64;
        while fits && !body.is_end_stream() {
            let Some(frame) = body.frame().await else {
                break;
            };
            let data = frame?.into_data().unwrap_or_default();
            charge.bytes += data.len();
            let total = self.0.fetch_add(data.len(), Relaxed) + data.len();
            fits = charge.bytes <= limit && (total <= TOTAL || charge.bytes <= ALWAYS_HELD);
            // Most bodies come in one piece, which is not copied.
            if charge.bytes == data.len() {
                first = data;
            } else if !data.is_empty() {
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&data);
            }
        }
        let start = if joined.is_empty() {
            first
        } else {
            joined.into()
        };
        Ok(Held {
            start,
            rest: (!fits).then_some(body),
            charge,
        })
    }
}
