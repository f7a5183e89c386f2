//! The one budget. It is the process's, as the memory limit is.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

const MIB: usize = 1 << 20;
const TOTAL: usize = 12 * MIB;
/// Only the proxy's own watches get the last of it, since every saving rests on them.
const RESERVE: usize = 2 * MIB;
/// So much is part of a request's floor, so that large requests never cost small ones anything.
pub const SMALL: usize = 16 * 1024;

#[derive(Clone, Copy, Debug)]
pub enum Use {
    /// A request's or a reply's whole body.
    Body,
    /// What is kept of a relayed stream in order to read it.
    Item,
    /// The same, for a request of the proxy's own.
    OwnItem,
    /// What the apiserver may send before it is read.
    Window,
    /// The same for a watch, which keeps it for minutes.
    WatchWindow,
    /// Pieces of a stream that wait for their reader.
    Unwritten,
}

static USED: [AtomicUsize; Use::Unwritten as usize + 1] = [const { AtomicUsize::new(0) }; _];

fn used() -> usize {
    USED.iter().map(|used| used.load(Relaxed)).sum()
}

impl Use {
    /// No use can take all, so one kind of stall leaves the others working.
    fn share(self) -> usize {
        match self {
            Self::OwnItem => TOTAL,
            Self::Body | Self::Item => 8 * MIB,
            Self::Window | Self::WatchWindow => 3 * MIB,
            Self::Unwritten => 2 * MIB,
        }
    }

    pub fn has_room_for(self, more: usize) -> bool {
        let own = USED[self as usize].load(Relaxed) + more;
        match self {
            // What is in memory already is charged unasked, so the others can exceed their part.
            Self::OwnItem => own <= RESERVE || used() + more <= TOTAL,
            _ => own <= self.share() && used() + more <= TOTAL - RESERVE,
        }
    }
}

/// What may be taken and given back without an `await` between. There is one thread, so no two
/// such steps overlap, and none needs a charge.
pub fn room_for_a_step() -> usize {
    TOTAL.saturating_sub(used()).max(RESERVE)
}

/// Bytes that count against the budget until this is dropped.
pub struct Charge {
    purpose: Use,
    bytes: usize,
}

impl Charge {
    pub fn new(purpose: Use) -> Self {
        Self { purpose, bytes: 0 }
    }

    /// For `bytes` that are in memory already, however few.
    pub(super) fn exactly(purpose: Use, bytes: usize) -> Self {
        USED[purpose as usize].fetch_add(bytes, Relaxed);
        Self { purpose, bytes }
    }

    /// Makes it stand for `bytes`, unless that takes more than the budget has left.
    #[must_use]
    pub fn cover(&mut self, bytes: usize) -> bool {
        let is_granted =
            bytes <= SMALL.max(self.bytes) || self.purpose.has_room_for(bytes - self.bytes);
        if is_granted {
            self.record(bytes);
        }
        is_granted
    }

    /// Makes it stand for `bytes` that are in memory already, whatever is left.
    pub fn record(&mut self, bytes: usize) {
        let bytes = if bytes <= SMALL { 0 } else { bytes };
        if bytes != self.bytes {
            // Wrapping, this subtracts as well.
            USED[self.purpose as usize].fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }

    /// Keeps the charge until the last part of `bytes` is dropped, wherever that is queued.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        match self.bytes {
            0 => bytes,
            _ => tie(bytes, self),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.record(0);
    }
}

/// The same bytes, with `guard` dropped when they are.
pub(super) fn tie(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Tied<G> {
        bytes: Bytes,
        _guard: G,
    }
    impl<G> AsRef<[u8]> for Tied<G> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(Tied {
        bytes,
        _guard: guard,
    })
}
