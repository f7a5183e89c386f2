//! One large window for all streaming lists.
//!
//! A streaming list is a watch that begins with every object. An operator starts dozens at once, and
//! nothing tells which is large. A wide window for each would not fit in memory. So they go on one
//! connection whose streams have wide windows, and whose own window bounds them all together.
//!
//! Invariant: readers that stall can fill that window, and would then hold up the other watches. So
//! the connection is **retired** when that happens. Each of its streams gets the narrow window to
//! itself, and later streaming lists get another connection.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use foldhash::HashMap;
use h2::{FlowControl, StreamId};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::connection_class::NARROW_WINDOW;
use crate::memory::{Charge, MemoryUse, SHARED_WINDOW_BYTES};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Readers that take less than this in one interval lose little to the narrow window.
const SLOW_BYTES: usize = 512 * 1024;
/// A busy apiserver can take some seconds to begin a list. After this many checks all have loaded.
const SLOW_CHECKS_WHEN_LOADED: u64 = 30;
/// While the window may be full, other traffic gives up this much, so that both fit in the
/// sidecar's memory limit. It keeps room for the largest request that the apiserver takes.
const LOADING_BYTES: usize = SHARED_WINDOW_BYTES / 2;

/// What the streams of the connection have been sent, and what their readers have taken.
pub struct SharedWindow {
    streams: Mutex<HashMap<StreamId, FlowControl>>,
    read_since_check: AtomicUsize,
    checks_since_add: AtomicU64,
    is_drained: AtomicBool,
    loading: Mutex<Charge>,
}

impl Default for SharedWindow {
    fn default() -> Self {
        Self {
            streams: Mutex::default(),
            read_since_check: AtomicUsize::new(0),
            checks_since_add: AtomicU64::new(0),
            is_drained: AtomicBool::new(false),
            loading: Mutex::new(Charge::new(MemoryUse::LoadingLists)),
        }
    }
}

impl SharedWindow {
    /// Follows a stream until [`Self::remove`].
    pub fn add(&self, stream: FlowControl) {
        self.streams.lock().insert(stream.stream_id(), stream);
        self.checks_since_add.store(0, Relaxed);
        // A reply can begin after the window is gone, and no check would then end the charge.
        if !self.is_drained.load(Relaxed) {
            self.loading.lock().record(LOADING_BYTES);
        }
    }

    /// Lets go of a stream, which h2 resets only once all its handles are dropped.
    pub fn remove(&self, stream: StreamId) {
        self.streams.lock().remove(&stream);
    }

    /// A reader has taken `bytes`.
    pub fn count_read(&self, bytes: usize) {
        self.read_since_check.fetch_add(bytes, Relaxed);
    }

    /// Returns when little is being read, and either the window is nearly full or the connection
    /// `is_spent`: it will take no further streaming list, which should then have the window.
    pub async fn until_retirement(&self, is_spent: impl Fn() -> bool) {
        let mut slow_checks = 0;
        loop {
            sleep(CHECK_INTERVAL).await;
            self.update_loading_charge();
            if self.read_since_check.swap(0, Relaxed) >= SLOW_BYTES {
                slow_checks = 0;
                continue;
            }
            slow_checks += 1;
            let is_nearly_full = self.unread_beyond(0) > SHARED_WINDOW_BYTES / 8 * 7;
            if is_nearly_full || (slow_checks >= SLOW_CHECKS_WHEN_LOADED && is_spent()) {
                return;
            }
        }
    }

    /// Whether a stream has more unread than the narrow window.
    pub fn has_stalled_reader(&self) -> bool {
        self.unread_beyond(NARROW_WINDOW as usize) > 0
    }

    /// Returns when no reader is stalled.
    pub async fn until_drained(&self) {
        loop {
            // What was sent under the wide windows may still be on its way.
            sleep(CHECK_INTERVAL).await;
            if !self.has_stalled_reader() {
                self.is_drained.store(true, Relaxed);
                self.loading.lock().record(0);
                return;
            }
        }
    }

    /// A watch outlasts its list by minutes, and then leaves the budget to other traffic.
    fn update_loading_charge(&self) {
        let checks = self.checks_since_add.fetch_add(1, Relaxed);
        let may_be_full = checks < SLOW_CHECKS_WHEN_LOADED || self.has_stalled_reader();
        let bytes = if may_be_full { LOADING_BYTES } else { 0 };
        self.loading.lock().record(bytes);
    }

    fn unread_beyond(&self, allowance: usize) -> usize {
        let streams = self.streams.lock();
        let unread = streams.values().map(FlowControl::used_capacity);
        unread.map(|bytes| bytes.saturating_sub(allowance)).sum()
    }
}
