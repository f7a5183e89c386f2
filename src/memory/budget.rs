//! The memory budget. There is one for the whole process, as there is one memory limit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

const MIB: usize = 1 << 20;
/// The size of the budget.
const TOTAL: usize = 12 * MIB;
/// The part of [`TOTAL`] that only own requests may use, since every saving rests on own watches.
const RESERVE: usize = 2 * MIB;
/// The limit of [`MemoryUse::SharedWindow`].
pub const SHARED_WINDOW_BYTES: usize = 8 * MIB;
/// The size up to which a buffer is not charged, so that large requests never slow small ones.
pub const UNCHARGED_BYTES: usize = 16 * 1024;

/// What charged memory is used for. Each use has its own limit within the budget.
#[derive(Clone, Copy, Debug)]
pub enum MemoryUse {
    /// The whole body of a request or a reply.
    Body,
    /// What is kept of a relayed list or watch in order to read it, such as an unfinished event.
    Decoding,
    /// The same as `Decoding`, for an own request.
    OwnDecoding,
    /// An HTTP/2 window: what the apiserver may send before it is read.
    Window,
    /// The window of a watch, which keeps it for minutes.
    WatchWindow,
    /// The window that all streaming lists share. It is on top of [`TOTAL`], so that an operator's
    /// start leaves room for its writes.
    SharedWindow,
    /// The part of the shared window that counts within [`TOTAL`] while it may be full.
    LoadingLists,
    /// What it takes to inflate a watch, for as long as that lasts.
    Inflating,
    /// Chunks of a body that wait for their reader.
    Unwritten,
}

/// The bytes that are charged for each [`MemoryUse`], of which `Unwritten` is the last.
static USED: [AtomicUsize; MemoryUse::Unwritten as usize + 1] = [const { AtomicUsize::new(0) }; _];

fn total_used() -> usize {
    let all: usize = USED.iter().map(|used| used.load(Relaxed)).sum();
    all.saturating_sub(MemoryUse::SharedWindow.used().load(Relaxed))
}

impl MemoryUse {
    /// Whether the budget would grant `more` bytes for this use now.
    pub fn has_room_for(self, more: usize) -> bool {
        let for_this_use = self.used().load(Relaxed) + more;
        match self {
            // The reserve is granted even if the total is spent, since `Charge::record` lets
            // the other uses exceed their part.
            Self::OwnDecoding => for_this_use <= RESERVE || total_used() + more <= TOTAL,
            Self::SharedWindow => for_this_use <= self.limit(),
            _ => for_this_use <= self.limit() && total_used() + more <= TOTAL - RESERVE,
        }
    }

    /// The most that this use is granted. No use by the operator's traffic can take the whole
    /// budget, so one kind of stall leaves the others working.
    fn limit(self) -> usize {
        match self {
            Self::OwnDecoding => TOTAL,
            Self::Body | Self::Decoding => 8 * MIB,
            Self::Window | Self::WatchWindow | Self::Inflating => 3 * MIB,
            Self::SharedWindow | Self::LoadingLists => SHARED_WINDOW_BYTES,
            Self::Unwritten => 2 * MIB,
        }
    }

    fn used(self) -> &'static AtomicUsize {
        &USED[self as usize]
    }
}

/// How many bytes may be allocated without a charge, if they are freed before the next `await`.
/// Requests run on one thread, so no two such allocations overlap.
pub fn scratch_limit() -> usize {
    TOTAL.saturating_sub(total_used()).max(RESERVE)
}

/// A number of bytes that count against the budget until this is dropped.
pub struct Charge {
    purpose: MemoryUse,
    bytes: usize,
}

impl Charge {
    /// A charge of no bytes yet.
    pub fn new(purpose: MemoryUse) -> Self {
        Self { purpose, bytes: 0 }
    }

    /// A charge for `bytes` that are already in memory, even if they are under [`UNCHARGED_BYTES`].
    pub(super) fn exactly(purpose: MemoryUse, bytes: usize) -> Self {
        purpose.used().fetch_add(bytes, Relaxed);
        Self { purpose, bytes }
    }

    /// Resizes the charge to `bytes` if the budget allows, and returns whether it did. Shrinking,
    /// and any size up to [`UNCHARGED_BYTES`], are always allowed.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let is_granted = bytes <= UNCHARGED_BYTES
            || bytes <= self.bytes
            || self.purpose.has_room_for(bytes - self.bytes);
        if is_granted {
            self.record(bytes);
        }
        is_granted
    }

    /// Resizes the charge to `bytes` that are already in memory, even if that exceeds the budget.
    pub fn record(&mut self, bytes: usize) {
        let bytes = if bytes <= UNCHARGED_BYTES { 0 } else { bytes };
        if bytes > self.bytes {
            self.purpose.used().fetch_add(bytes - self.bytes, Relaxed);
        } else if bytes < self.bytes {
            self.purpose.used().fetch_sub(self.bytes - bytes, Relaxed);
        }
        self.bytes = bytes;
    }

    /// Keeps the charge until the last slice of `bytes` is dropped, wherever that is queued.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        if self.bytes == 0 {
            return bytes;
        }
        drop_together(bytes, self)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.record(0);
    }
}

/// Returns the same bytes, and drops `value` when the last slice of them is dropped.
pub(super) fn drop_together(bytes: Bytes, value: impl Send + 'static) -> Bytes {
    struct Owner<T> {
        bytes: Bytes,
        _value: T,
    }
    impl<T> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(Owner {
        bytes,
        _value: value,
    })
}
