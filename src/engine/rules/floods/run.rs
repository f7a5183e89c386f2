//! Whether the writes to one object are a **run**: too many in a row for any healthy pass.
//!
//! A state machine takes six steps, and Flux patches one status eight times in a pass. Both then
//! pause, which ends the count.

use std::time::Duration;

/// A write that follows the last within this long may have been woken by its echo.
const QUICK_GAP: Duration = Duration::from_millis(500);
const QUICK_RUN: u32 = 40;
/// Once this many objects of a resource are calmed, a short run is enough for the next. A work queue
/// may start their loops one after another, and a thousand whole runs take too long.
pub const MANY_LOOPS: usize = 10;
/// Two of Flux's passes in a row are still fewer writes.
const SHORT_RUN: u32 = 20;
/// When a thousand objects loop, each waits long for its turn. Its writes are then evenly spaced,
/// unlike those of a pass with several steps.
const EVEN_RUN: u32 = 16;
/// The gaps of an even run are within this factor of their mean.
const EVENNESS: u32 = 3;
/// After a longer pause, nothing counts. Many controllers resync once a minute.
pub const LONGEST_GAP: Duration = Duration::from_secs(90);
/// Someone else's change explains this many of the writes that follow it.
const WRITES_FOR_ONE_CHANGE: u32 = 16;
/// Even runs are named on a resource that gets this many writes a second.
pub const NOTABLE_RATE: f64 = 1.0;
/// They are slowed only on a resource that gets this many writes a second.
pub const BUSY_RESOURCE: f64 = 5.0;

/// How a run's writes are spaced. Each variant has their mean gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Quick(Duration),
    /// A timer would give the same, so only holding an echo shows whether it is a loop.
    Even(Duration),
}

impl Pace {
    /// The mean time from one write to the next.
    pub fn gap(self) -> Duration {
        match self {
            Self::Quick(gap) | Self::Even(gap) => gap,
        }
    }
}

/// Counts the writes that have changed one object.
#[derive(Clone, Copy, Default)]
pub struct Run {
    quick: Gaps,
    even: Gaps,
}

impl Run {
    /// Counts a write that came `gap` after the last.
    pub fn add(&mut self, gap: Duration) {
        if gap <= QUICK_GAP {
            self.quick.add(gap);
        } else {
            self.quick = Gaps::default();
        }
        let mean = self.even.mean();
        if gap > mean * EVENNESS || gap * EVENNESS < mean {
            self.even = Gaps::default();
        }
        if gap <= LONGEST_GAP {
            self.even.add(gap);
        }
    }

    /// Someone else has changed the object or a child of it, which gives the operator a reason to write.
    pub fn excuse(&mut self) {
        self.quick.forget(WRITES_FOR_ONE_CHANGE);
        self.even.forget(WRITES_FOR_ONE_CHANGE);
    }

    /// Whether the writes are well on their way to being a run.
    pub fn has_begun(&self) -> bool {
        self.quick.count.max(self.even.count) >= EVEN_RUN / 2
    }

    /// `None` while the writes are no run.
    pub fn pace(&self) -> Option<Pace> {
        if self.quick.count >= QUICK_RUN {
            return Some(Pace::Quick(self.quick.mean()));
        }
        // Fast writes cost little time to count, so they have to make a whole quick run.
        if self.even.count >= EVEN_RUN && self.quick.count < self.even.count {
            return Some(Pace::Even(self.even.mean()));
        }
        None
    }

    /// The pace of a short run, which counts only beside [`MANY_LOOPS`].
    pub fn short_pace(&self) -> Option<Pace> {
        (self.quick.count >= SHORT_RUN).then(|| Pace::Quick(self.quick.mean()))
    }
}

/// Some gaps in a row.
#[derive(Clone, Copy, Default)]
pub(super) struct Gaps {
    pub count: u32,
    total: Duration,
}

impl Gaps {
    pub fn add(&mut self, gap: Duration) {
        self.count = self.count.saturating_add(1);
        self.total += gap;
    }

    pub fn mean(self) -> Duration {
        self.total / self.count.max(1)
    }

    fn forget(&mut self, gaps: u32) {
        let mean = self.mean();
        self.count = self.count.saturating_sub(gaps);
        self.total = mean * self.count;
    }
}
