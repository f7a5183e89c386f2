//! Moves simulated time forward between requests, with the ticks and bookmarks that fall in between.

use std::time::{Duration, Instant};

use super::Replay;
use crate::{engine::Engine, estimate::read::Timestamp};

/// The engine's timers are seconds to hours long, and its real tick would take most of the run time.
const TICK: Duration = Duration::from_secs(10);
/// Real bookmarks come each minute. Any period well within the health interval has the same effect.
const BOOKMARK_PERIOD: Duration = Duration::from_secs(120);

/// The simulated time of one replay.
pub struct Clock {
    /// When the first request arrived, according to the log.
    log_start: Timestamp,
    /// The same moment, for the engine.
    engine_start: Instant,
    pub now: Instant,
    next_tick: Instant,
    next_bookmark: Instant,
}

impl Clock {
    /// Creates a clock that stands at the log's time `start`.
    pub fn starting_at(start: Timestamp) -> Self {
        let now = Instant::now();
        Self {
            log_start: start,
            engine_start: now,
            now,
            next_tick: now + TICK,
            next_bookmark: now + BOOKMARK_PERIOD,
        }
    }

    /// Converts a time in the log to the engine's time.
    pub fn instant_of(&self, time: Timestamp) -> Instant {
        self.engine_start + time.since(self.log_start)
    }

    /// Returns the simulated time since the first request.
    pub fn elapsed(&self) -> Duration {
        self.now - self.engine_start
    }
}

impl Replay<'_> {
    /// Lets time pass until `target`, and gives the engine each tick and bookmark that is due.
    pub(super) fn run_until(&mut self, target: Instant) {
        while self.clock.next_tick <= target {
            // While no watch is open, only the last tick can matter.
            if !self.apiserver.has_open_watches() && self.watches.is_idle() {
                self.clock.next_tick = target;
            }
            self.skip_to(self.clock.next_tick);
            if self.clock.next_bookmark <= self.clock.now {
                self.bookmark_own_watches();
                self.bookmark_streams();
                self.clock.next_bookmark = self.clock.now + BOOKMARK_PERIOD;
            }
            self.call_engine(Engine::tick);
            self.run_effects();
            self.clock.next_tick += TICK;
        }
        self.skip_to(target);
    }

    /// Moves to `target` without a tick, and ends the process's watches that are due on the way.
    fn skip_to(&mut self, target: Instant) {
        while let Some(end) = self.watches.pop_end_due(target) {
            self.set_time(end.at.min(target));
            self.call_engine(|engine, now| engine.park(end.stream, now));
        }
        self.set_time(target);
    }

    fn set_time(&mut self, time: Instant) {
        self.clock.now = self.clock.now.max(time);
        // Otherwise the engine would take the silence for a pause of its process.
        self.engine.skip_to(self.clock.now);
    }
}
