//! Decides which events pass at once and which are delayed. It has no I/O and no clock.

use std::time::{Duration, Instant};

use lru::LruCache;

/// The limits of each watch.
pub const LIMITS: QueueLimits = QueueLimits {
    delayed_bytes: 1 << 20,
    windows: 4096,
};
/// The bytes that the table and the allocator add to a delayed event, or take for a window.
const OVERHEAD: usize = 128;

/// The bounds on one queue's memory.
#[derive(Clone, Copy, Debug)]
pub struct QueueLimits {
    /// Beyond this size, all delayed events are sent early.
    pub delayed_bytes: usize,
    /// Beyond this many open windows, further objects get none, and their events pass at once.
    pub windows: usize,
}

/// A digest of an object's namespace and name.
pub type ObjectId = [u8; 32];

/// What the queue needs to know of an event.
#[derive(Clone, Copy)]
pub enum EventClass {
    /// Is delayed while its object's window is open.
    Modified(ObjectId),
    /// Passes at once, and closes its object's window.
    Deleted(ObjectId),
    /// Is delayed while any other event is, so that it does not overtake that event.
    Bookmark,
    /// Passes at once.
    Other,
}

/// The key of a delayed event. A later event with the same key replaces it.
#[derive(PartialEq, Eq, Hash)]
enum DelayKey {
    Object(ObjectId),
    /// Each bookmark has a number of its own, so none is replaced.
    Bookmark(u64),
}

/// The delayed events and the open windows of one watch. Methods append what may leave to `out`.
pub struct Queue {
    window: Duration,
    limits: QueueLimits,
    /// When each open window ends, the earliest first.
    windows: LruCache<ObjectId, Instant>,
    /// The delayed events, in the order of their arrival.
    delayed: LruCache<DelayKey, Box<[u8]>>,
    delayed_bytes: usize,
    /// How many bookmarks have been delayed so far.
    bookmarks: u64,
    /// When the first delayed event is due. All leave then, to keep their order.
    deadline: Option<Instant>,
    replaced: u64,
}

impl Queue {
    /// An empty queue whose windows each last for `window`.
    pub fn new(window: Duration, limits: QueueLimits) -> Self {
        Self {
            window,
            limits,
            windows: LruCache::unbounded(),
            delayed: LruCache::unbounded(),
            delayed_bytes: 0,
            bookmarks: 0,
            deadline: None,
            replaced: 0,
        }
    }

    /// When to call [`Self::advance`]. `None` while no event is delayed.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// How many events were replaced since the last call.
    pub fn take_replaced(&mut self) -> u64 {
        std::mem::take(&mut self.replaced)
    }

    /// The bytes that the delayed events and the windows take.
    pub fn memory_used(&self) -> usize {
        self.delayed_bytes + self.windows.len() * OVERHEAD
    }

    /// Takes the watch's next event.
    pub fn push(&mut self, class: EventClass, event: &[u8], now: Instant, out: &mut Vec<u8>) {
        self.advance(now, out);
        if let Some((key, until)) = self.delay_for(class) {
            self.delay(key, event, until);
            if self.delayed_bytes > self.limits.delayed_bytes {
                self.flush(now, out);
            }
            return;
        }
        // The event must not overtake those that are delayed.
        self.flush(now, out);
        out.extend_from_slice(event);
        match class {
            EventClass::Modified(id) => self.open_window(id, now),
            EventClass::Deleted(id) => {
                self.windows.pop(&id);
            }
            EventClass::Bookmark | EventClass::Other => {}
        }
    }

    /// Sends the delayed events if they are due, and closes the windows that have ended.
    pub fn advance(&mut self, now: Instant, out: &mut Vec<u8>) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.flush(now, out);
        }
        while self.windows.peek_lru().is_some_and(|(_, end)| *end <= now) {
            self.windows.pop_lru();
        }
    }

    /// Sends all delayed events.
    pub fn flush(&mut self, now: Instant, out: &mut Vec<u8>) {
        while let Some((key, event)) = self.delayed.pop_lru() {
            out.extend_from_slice(&event);
            // Without a new window, an object that never rests would get two events through in each.
            if let DelayKey::Object(id) = key {
                self.open_window(id, now);
            }
        }
        self.delayed_bytes = 0;
        self.deadline = None;
    }

    /// Sends all delayed events, closes every window, and frees both tables.
    pub fn reset(&mut self, now: Instant, out: &mut Vec<u8>) {
        self.flush(now, out);
        self.windows = LruCache::unbounded();
        self.delayed = LruCache::unbounded();
    }

    /// The key under which an event is delayed and until when, or `None` if it passes at once.
    fn delay_for(&mut self, class: EventClass) -> Option<(DelayKey, Instant)> {
        match class {
            EventClass::Modified(id) => {
                let window_end = *self.windows.peek(&id)?;
                Some((DelayKey::Object(id), window_end))
            }
            EventClass::Bookmark => {
                let deadline = self.deadline?;
                self.bookmarks += 1;
                Some((DelayKey::Bookmark(self.bookmarks), deadline))
            }
            EventClass::Deleted(_) | EventClass::Other => None,
        }
    }

    fn delay(&mut self, key: DelayKey, event: &[u8], until: Instant) {
        self.delayed_bytes += OVERHEAD + event.len();
        if let Some(replaced) = self.delayed.put(key, event.into()) {
            self.delayed_bytes -= OVERHEAD + replaced.len();
            self.replaced += 1;
        }
        self.deadline = Some(self.deadline.map_or(until, |deadline| deadline.min(until)));
    }

    fn open_window(&mut self, id: ObjectId, now: Instant) {
        // A full table evicts nothing. If it did, changes that cycle over more objects than fit
        // would never find their window open.
        if self.windows.len() < self.limits.windows || self.windows.contains(&id) {
            self.windows.put(id, now + self.window);
        }
    }
}
