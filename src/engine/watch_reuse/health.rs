//! When the connection of a joined stream gets a health check.
//!
//! An operator that renews its watch directly finds out if the apiserver is failing, and a joined
//! watch makes no new request. A check costs a request too, so there is at most one in each
//! interval, and only after a join.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::engine::{rules::watch_reuse::SHORTEST_WATCH, types::ConnectionId};

/// The connections that wait for a check. `None` stands for all HTTP/1.1 connections.
pub struct CheckSchedule {
    /// Those that have had a join since their last check, and when, in that order.
    waiting: VecDeque<(Option<ConnectionId>, Instant)>,
    last_sent: Instant,
    failures_in_a_row: u32,
}

impl CheckSchedule {
    /// With no connection waiting.
    pub fn new(now: Instant) -> Self {
        Self {
            waiting: VecDeque::new(),
            last_sent: now,
            failures_in_a_row: 0,
        }
    }

    /// A watch has joined a stream on this connection.
    pub fn joined(&mut self, connection: Option<ConnectionId>, now: Instant) {
        if self.waiting.iter().all(|(other, _)| *other != connection) {
            self.waiting.push_back((connection, now));
        }
    }

    /// Takes out the next connection whose turn has come.
    pub fn next_due(&mut self, interval: Duration, now: Instant) -> Option<DueCheck> {
        let (connection, joined) = *self.waiting.front()?;
        // A failed check ends the watch that called for it.
        if now - self.last_sent < interval || now - joined < SHORTEST_WATCH {
            return None;
        }
        self.waiting.pop_front();
        Some(DueCheck { connection })
    }

    /// A check has been sent.
    pub fn sent(&mut self, now: Instant) {
        self.last_sent = now;
    }

    /// It has passed.
    pub fn passed(&mut self) {
        self.failures_in_a_row = 0;
    }

    /// It has failed.
    pub fn failed(&mut self) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
    }

    /// Whether watches are just relayed for now.
    ///
    /// Each failure makes every watch start again, which costs more than renewals do. So joining
    /// pauses after the second failure in a row. The pause doubles after each further failure.
    pub fn is_joining_paused(&self, interval: Duration, longest: Duration, now: Instant) -> bool {
        let intervals = 2u32
            .saturating_pow(self.failures_in_a_row)
            .saturating_sub(2);
        now - self.last_sent < interval.saturating_mul(intervals).min(longest)
    }
}

/// A check to send.
pub struct DueCheck {
    pub connection: Option<ConnectionId>,
}
