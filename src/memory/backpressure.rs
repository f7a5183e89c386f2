//! Charges the chunks of a streamed body until they are written, and slows the body at the budget.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::task::AtomicWaker;

use super::budget::{Charge, MemoryUse, UNCHARGED_BYTES, drop_together};

/// Chunks are charged in batches of more than this size. So small bodies and events pass as they
/// are, while each full chunk of a large body is a batch.
const BATCH_BYTES: usize = UNCHARGED_BYTES / 4;

/// Limits how far one body is read ahead of its reader.
///
/// Wait for [`Self::poll_ready`] before reading a chunk, and send each through [`Self::pass`].
#[derive(Default)]
pub struct Backpressure {
    /// The bytes that have passed since the last batch.
    uncharged: usize,
    /// Allocated only once the body has turned out large.
    unwritten: Option<Arc<UnwrittenBatches>>,
}

/// How many batches of one body are still to be written, and the task that waits for them.
#[derive(Default)]
struct UnwrittenBatches {
    count: AtomicUsize,
    waker: AtomicWaker,
}

/// The charge for some consecutive chunks. It is dropped with the last of them, which is enough
/// because chunks are written in order.
struct Batch {
    unwritten: Arc<UnwrittenBatches>,
    _charge: Charge,
}

impl Backpressure {
    /// Is ready when another chunk may be read. While the budget is spent, that is only once this
    /// body's earlier chunks are written.
    pub fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(unwritten) = &self.unwritten else {
            return Poll::Ready(());
        };
        if MemoryUse::Unwritten.has_room_for(UNCHARGED_BYTES) {
            return Poll::Ready(());
        }
        unwritten.waker.register(cx.waker());
        if unwritten.count.load(Relaxed) == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// Returns `chunk`, which now counts as unwritten until it is dropped. Its receiver must drop
    /// it without waiting for the next chunk, or the body could stall for ever.
    pub fn pass(&mut self, chunk: Bytes) -> Bytes {
        self.uncharged += chunk.len();
        if self.uncharged <= BATCH_BYTES {
            return chunk;
        }
        let charge = Charge::exactly(MemoryUse::Unwritten, std::mem::take(&mut self.uncharged));
        let unwritten = self.unwritten.get_or_insert_default().clone();
        unwritten.count.fetch_add(1, Relaxed);
        drop_together(
            chunk,
            Batch {
                unwritten,
                _charge: charge,
            },
        )
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.unwritten.count.fetch_sub(1, Relaxed);
        self.unwritten.waker.wake();
    }
}
