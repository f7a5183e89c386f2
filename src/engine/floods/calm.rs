//! The holds of one object, and the trial on a resource. `rules/floods/hold.rs` has the rules.

use std::time::{Duration, Instant};

use crate::engine::{rules::floods::hold, types::ObjectKey};

/// An object that is being slowed.
pub struct Calmed {
    /// The time between its writes before it was.
    gap: Duration,
    /// The hold that is going on, or else the last one.
    hold: Hold,
    /// The writes since that began.
    writes: u32,
    /// How many holds in a row a conflict has cut short.
    conflicts: u32,
}

#[derive(Clone, Copy)]
struct Hold {
    since: Instant,
    until: Instant,
    had_conflict: bool,
}

/// Whether an object is still to be slowed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Outlook {
    GoOn,
    LoopHasEnded,
    /// The operator does not wait for the held events.
    Ineffective,
}

impl Calmed {
    /// For an object that has written once in each `gap`. It has no hold yet.
    pub fn new(gap: Duration, now: Instant) -> Self {
        Self {
            gap,
            hold: Hold {
                since: now,
                until: now,
                had_conflict: false,
            },
            writes: 0,
            conflicts: 0,
        }
    }

    /// The end of the hold that is going on.
    pub fn held_until(&self, now: Instant) -> Option<Instant> {
        (now < self.hold.until).then_some(self.hold.until)
    }

    /// Whether the operator has had the held events, and has not written again as a loop would.
    pub fn has_loop_ended(&self, now: Instant) -> bool {
        now > self.hold.until + hold::next_write_within(self.gap)
    }

    /// Begins a hold of at least `shortest`. `calmed` and `jitter` are as for [`hold::length`].
    pub fn begin_hold(&mut self, calmed: u32, jitter: f64, shortest: Duration, now: Instant) {
        // The last hold had none, so the conflicts before it were accidents.
        if !self.hold.had_conflict {
            self.conflicts = 0;
        }
        let length = hold::length(self.gap, self.writes, calmed, jitter).max(shortest);
        self.hold = Hold {
            since: now,
            until: now + length,
            had_conflict: false,
        };
        self.writes = 0;
    }

    /// Ends the hold early.
    pub fn end_hold(&mut self, now: Instant) {
        self.hold.until = self.hold.until.min(now);
    }

    /// A write that was `sent` then has changed the object.
    pub fn wrote(&mut self, sent: Instant) -> Outlook {
        // The echo of this very write began the hold.
        if sent <= self.hold.since {
            return Outlook::GoOn;
        }
        if self.has_loop_ended(sent) {
            return Outlook::LoopHasEnded;
        }
        self.writes += 1;
        let elapsed = sent - self.hold.since;
        if sent < self.hold.until && hold::is_ineffective(self.writes, elapsed, self.gap) {
            return Outlook::Ineffective;
        }
        Outlook::GoOn
    }

    /// A write has had a conflict, which ends the hold.
    pub fn conflicted(&mut self, now: Instant) -> Outlook {
        if self.held_until(now).is_none() {
            return Outlook::GoOn;
        }
        self.end_hold(now);
        // A later one is from a resync, after the hold had stopped the loop.
        if now - self.hold.since < hold::next_write_within(self.gap) {
            self.hold.had_conflict = true;
            self.conflicts += 1;
        }
        if self.conflicts >= hold::MOST_CONFLICTS {
            return Outlook::Ineffective;
        }
        Outlook::GoOn
    }
}

/// A time in which nothing is held. Each is longer than the last.
#[derive(Clone, Copy, Default)]
pub struct Rest {
    length: Duration,
    until: Option<Instant>,
}

impl Rest {
    pub fn begin(&mut self, now: Instant) {
        self.length = hold::rest(self.length);
        self.until = Some(now + self.length);
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now >= until)
    }
}

/// Finds out whether a resource's even runs are loops, by holding the events of one object. If a
/// timer drives them, that costs the operator one stale read, and not one for each object.
#[derive(Default)]
pub struct Trial {
    /// The object, and the time by which it would have written again.
    under_way: Option<(ObjectKey, Instant)>,
    rest: Rest,
}

impl Trial {
    /// Whether `object`, which writes once in each `gap`, may be slowed. If there is no trial, it
    /// becomes the one that is tried.
    pub fn admits(&mut self, object: &ObjectKey, gap: Duration, now: Instant) -> bool {
        if let Some((_, passed_at)) = self.under_way
            && now < passed_at + hold::LONGEST_HOLD
        {
            return now >= passed_at;
        }
        if !self.rest.is_over(now) {
            return false;
        }
        self.under_way = Some((object.clone(), now + hold::next_write_within(gap)));
        true
    }

    /// The hold of `object` has ended early. Returns whether that fails the trial.
    pub fn interrupt(&mut self, object: &ObjectKey, now: Instant) -> bool {
        let is_tried =
            |(tried, passed_at): &mut (ObjectKey, Instant)| tried == object && now < *passed_at;
        let has_failed = self.under_way.take_if(is_tried).is_some();
        if has_failed {
            self.rest.begin(now);
        }
        has_failed
    }
}
