//! Which requests may share an HTTP/2 connection.
//!
//! Two things are fixed for a whole connection: how much each reply may send unread, and how much
//! of all request bodies the server takes unread. So requests that differ in the size of either go
//! on different connections.

use super::payload::RequestBody;
use crate::memory::{Charge, MemoryUse, UNCHARGED_BYTES};

// A window is what one stalled reader can leave in memory, and also what one round trip carries.
const WIDE_WINDOW: u32 = 512 * 1024;
const MEDIUM_WINDOW: u32 = 128 * 1024;
/// Every request may have this window, without its counting against the memory budget.
pub const NARROW_WINDOW: u32 = 32 * 1024;
/// client-go has 4 MiB. h2 reopens a window in larger steps, and so needs more for the same speed.
const STREAMING_LIST_WINDOW: u32 = 6 << 20;
/// The part of the budget for watches that wide windows must leave free.
const RESERVED_FOR_MEDIUM_WATCHES: usize = 16 * MEDIUM_WINDOW as usize;

/// What a request's reply is likely to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyKind {
    /// One object, or a status.
    Object,
    /// A list, a log or a schema.
    Bulk,
    /// A watch's stream of events.
    Watch,
    /// A watch that begins with every object.
    StreamingList,
    /// The reply to an own request.
    Own,
}

/// What all requests on one HTTP/2 connection have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConnectionClass {
    /// How many bytes of each reply the server may send before the proxy reads them.
    pub window: u32,
    /// Whether the requests have large bodies. Those use up the server's window while they wait in
    /// its queue, so no small body may be behind them.
    pub has_large_bodies: bool,
}

impl ConnectionClass {
    /// The connection of `shared_window.rs`. It is charged as a whole, and its streams are not.
    pub const STREAMING_LISTS: Self = Self {
        window: STREAMING_LIST_WINDOW,
        has_large_bodies: false,
    };

    /// The class for a request, and the charge for its window. The window is the widest that is of
    /// use and that the memory budget has room for.
    pub fn choose(expected: ReplyKind, payload: &RequestBody) -> (Self, Charge) {
        let (window, charge) = match expected {
            ReplyKind::Object => first_affordable(MemoryUse::Window, &[MEDIUM_WINDOW]),
            ReplyKind::Bulk => first_affordable(MemoryUse::Window, &[WIDE_WINDOW, MEDIUM_WINDOW]),
            ReplyKind::StreamingList => {
                (STREAMING_LIST_WINDOW, Charge::new(MemoryUse::WatchWindow))
            }
            ReplyKind::Watch => first_affordable(MemoryUse::WatchWindow, &[watch_window()]),
            // The proxy reads such a reply as it arrives, so its window never fills and is free.
            ReplyKind::Own => (WIDE_WINDOW, Charge::new(MemoryUse::Window)),
        };
        let class = Self {
            window,
            has_large_bodies: expected != ReplyKind::StreamingList
                && (payload.rest.is_some() || payload.start.len() > UNCHARGED_BYTES),
        };
        (class, charge)
    }
}

/// A watch keeps its window for minutes, so wide windows must leave room for many medium ones.
fn watch_window() -> u32 {
    if MemoryUse::WatchWindow.has_room_for(RESERVED_FOR_MEDIUM_WATCHES + WIDE_WINDOW as usize) {
        WIDE_WINDOW
    } else {
        MEDIUM_WINDOW
    }
}

/// The first of `windows` that the budget has room for, or else the narrow window, with its charge.
fn first_affordable(purpose: MemoryUse, windows: &[u32]) -> (u32, Charge) {
    let mut charge = Charge::new(purpose);
    for &window in windows {
        if charge.try_resize(window as usize) {
            return (window, charge);
        }
    }
    (NARROW_WINDOW, charge)
}
