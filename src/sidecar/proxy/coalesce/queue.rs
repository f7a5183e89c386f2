//! Which events pass, and which wait. Takes the time; has no I/O or clock.
//!
//! Events leave in the order in which they came. So whatever version a client resumes from, each
//! event that it has not received has either a later version, or a successor that has.

use std::time::{Duration, Instant};

use lru::LruCache;

/// For each watch.
pub const LIMITS: Limits = Limits {
    held_bytes: 1 << 20,
    windows: 4096,
};
/// What the table and the allocator add to a held event, or take for a window.
const OVERHEAD: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub held_bytes: usize,
    pub windows: usize,
}

/// A digest of an object's namespace and name.
pub type ObjectId = [u8; 32];

#[derive(Clone, Copy)]
pub enum Role {
    Modified(ObjectId),
    Deleted(ObjectId),
    Bookmark,
    Other,
}

#[derive(PartialEq, Eq, Hash)]
enum Slot {
    Object(ObjectId),
    Bookmark(u64),
}

pub struct Queue {
    window: Duration,
    limits: Limits,
    /// When each open window ends, the earliest first.
    windows: LruCache<ObjectId, Instant>,
    /// In the order of arrival.
    held: LruCache<Slot, Box<[u8]>>,
    held_bytes: usize,
    bookmarks: u64,
    deadline: Option<Instant>,
    absorbed: u64,
}

impl Queue {
    pub fn new(window: Duration, limits: Limits) -> Self {
        Self {
            window,
            limits,
            windows: LruCache::unbounded(),
            held: LruCache::unbounded(),
            held_bytes: 0,
            bookmarks: 0,
            deadline: None,
            absorbed: 0,
        }
    }

    /// When to call [`Self::advance`]. `None` while nothing is held.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// How many events were replaced since the last call.
    pub fn take_absorbed(&mut self) -> u64 {
        std::mem::take(&mut self.absorbed)
    }

    /// The memory that its events and windows take.
    pub fn held(&self) -> usize {
        self.held_bytes + self.windows.len() * OVERHEAD
    }

    /// Lets out everything, and closes every window.
    pub fn reset(&mut self, now: Instant, out: &mut Vec<u8>) {
        self.flush(now, out);
        (self.windows, self.held) = (LruCache::unbounded(), LruCache::unbounded());
    }

    pub fn push(&mut self, role: Role, frame: &[u8], now: Instant, out: &mut Vec<u8>) {
        self.advance(now, out);
        let waiting = match role {
            Role::Modified(id) => self.windows.peek(&id).map(|end| (Slot::Object(id), *end)),
            Role::Bookmark => self.deadline.map(|end| {
                self.bookmarks += 1;
                (Slot::Bookmark(self.bookmarks), end)
            }),
            Role::Deleted(_) | Role::Other => None,
        };
        if let Some((slot, until)) = waiting {
            self.hold(slot, frame, until);
            if self.held_bytes > self.limits.held_bytes {
                self.flush(now, out);
            }
            return;
        }
        self.flush(now, out);
        out.extend_from_slice(frame);
        match role {
            Role::Modified(id) => self.open_window(id, now),
            Role::Deleted(id) => _ = self.windows.pop(&id),
            Role::Bookmark | Role::Other => {}
        }
    }

    /// Lets out what is due, and closes the windows that have ended.
    pub fn advance(&mut self, now: Instant, out: &mut Vec<u8>) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.flush(now, out);
        }
        while self.windows.peek_lru().is_some_and(|(_, end)| *end <= now) {
            self.windows.pop_lru();
        }
    }

    pub fn flush(&mut self, now: Instant, out: &mut Vec<u8>) {
        while let Some((slot, frame)) = self.held.pop_lru() {
            out.extend_from_slice(&frame);
            // Else an object that never rests would get two events through in each window.
            if let Slot::Object(id) = slot {
                self.open_window(id, now);
            }
        }
        (self.held_bytes, self.deadline) = (0, None);
    }

    fn hold(&mut self, slot: Slot, frame: &[u8], until: Instant) {
        self.held_bytes += OVERHEAD + frame.len();
        if let Some(replaced) = self.held.put(slot, frame.into()) {
            self.held_bytes -= OVERHEAD + replaced.len();
            self.absorbed += 1;
        }
        self.deadline = Some(self.deadline.map_or(until, |deadline| deadline.min(until)));
    }

    fn open_window(&mut self, id: ObjectId, now: Instant) {
        // Closing another's window instead would leave a cycle over more objects with none open.
        if self.windows.len() < self.limits.windows || self.windows.contains(&id) {
            self.windows.put(id, now + self.window);
        }
    }
}
