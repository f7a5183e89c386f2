//! Which requests may share an HTTP/2 connection.
//!
//! Two things are fixed for a whole connection: how much each reply may send unread, and how much
//! of all request bodies the server takes unread. So requests that differ in either go apart.

use super::Payload;
use crate::memory::{Charge, SMALL, Use};

/// Each window is what one stalled reader can leave in memory, and what one round trip carries.
const WIDE: u32 = 512 * 1024;
const MEDIUM: u32 = 128 * 1024;
/// Part of every request's floor.
const NARROW: u32 = 32 * 1024;
const LEFT_FOR_WATCHES: usize = 16 * MEDIUM as usize;

/// What a request's reply is likely to be.
#[derive(Clone, Copy)]
pub enum Expected {
    Object,
    /// A list, a log or a schema.
    Bulk,
    Watch,
    /// The proxy reads it as it arrives, so its window never fills.
    Own,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lane {
    pub window: u32,
    /// Bodies that wait in the server's queue use up its window, and no small one is behind them.
    pub has_large_bodies: bool,
}

impl Lane {
    /// The fastest that is of use, and that the budget has room for.
    pub fn choose(expected: Expected, payload: &Payload) -> (Self, Charge) {
        let (purpose, widths): (_, &[u32]) = match expected {
            Expected::Object => (Use::Window, &[MEDIUM]),
            Expected::Bulk => (Use::Window, &[WIDE, MEDIUM]),
            // A watch keeps its window for minutes, so wide ones leave room for many that are not.
            Expected::Watch if Use::WatchWindow.has_room_for(LEFT_FOR_WATCHES + WIDE as usize) => {
                (Use::WatchWindow, &[WIDE])
            }
            Expected::Watch => (Use::WatchWindow, &[MEDIUM]),
            Expected::Own => (Use::Window, &[]),
        };
        let mut charge = Charge::new(purpose);
        let granted = widths.iter().find(|width| charge.cover(**width as usize));
        let lane = Self {
            window: match expected {
                Expected::Own => WIDE,
                _ => granted.copied().unwrap_or(NARROW),
            },
            has_large_bodies: payload.rest.is_some() || payload.start.len() > SMALL,
        };
        (lane, charge)
    }
}
