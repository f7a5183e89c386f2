//! Ranges of time: the one that a log covers, and the one that the user asks about.

use std::time::Duration;

use super::read::Timestamp;

/// The time from a first record to a last.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Span {
    /// Creates the span of a single record.
    pub fn at(time: Timestamp) -> Self {
        Self {
            first: time,
            last: time,
        }
    }

    /// Widens the span to include `time`.
    pub fn include(&mut self, time: Timestamp) {
        self.first = self.first.min(time);
        self.last = self.last.max(time);
    }

    /// Returns the time from the first record to the last.
    pub fn length(self) -> Duration {
        self.last.since(self.first)
    }
}

/// The times given with `--since` and `--until`.
#[derive(Clone, Copy, Default)]
pub struct Period {
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

impl Period {
    /// Returns the part of `span` that is within the period, if any is.
    pub(super) fn clamp(self, span: Span) -> Option<Span> {
        let first = self.since.map_or(span.first, |since| since.max(span.first));
        let last = self.until.map_or(span.last, |until| until.min(span.last));
        (first <= last).then_some(Span { first, last })
    }

    /// Whether a request is in the period. One without a time is only if the period has no limits.
    pub(super) fn contains(self, time: Option<Timestamp>) -> bool {
        let Some(time) = time else {
            return self.since.is_none() && self.until.is_none();
        };
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}
