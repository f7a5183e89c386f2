//! Charging a stream's pieces until they are written, and slowing it at the budget.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::task::AtomicWaker;

use super::budget::{Charge, SMALL, Use, tie};

/// Small bodies and events pass as they are. Any full piece of a large one is marked.
const UNMARKED: usize = SMALL / 4;

#[derive(Default)]
pub struct Backpressure {
    /// What has passed since the last marker.
    unmarked: usize,
    /// Made only once a stream has turned out large.
    markers: Option<Arc<Markers>>,
}

#[derive(Default)]
struct Markers {
    unwritten: AtomicUsize,
    waker: AtomicWaker,
}

/// Pieces are written in order, so one marker stands for all since the marker before.
struct Marker {
    markers: Arc<Markers>,
    _charge: Charge,
}

impl Backpressure {
    /// Whether to take another piece: at the budget, only once the earlier ones are written.
    pub fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(markers) = &self.markers else {
            return Poll::Ready(());
        };
        if Use::Unwritten.has_room_for(SMALL) {
            return Poll::Ready(());
        }
        markers.waker.register(cx.waker());
        match markers.unwritten.load(Relaxed) {
            0 => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }

    /// Whoever gets the piece must drop it without waiting for the next.
    pub fn pass(&mut self, piece: Bytes) -> Bytes {
        self.unmarked += piece.len();
        if self.unmarked <= UNMARKED {
            return piece;
        }
        let charge = Charge::exactly(Use::Unwritten, std::mem::take(&mut self.unmarked));
        let markers = self.markers.get_or_insert_default().clone();
        markers.unwritten.fetch_add(1, Relaxed);
        tie(
            piece,
            Marker {
                markers,
                _charge: charge,
            },
        )
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        self.markers.unwritten.fetch_sub(1, Relaxed);
        self.markers.waker.wake();
    }
}
