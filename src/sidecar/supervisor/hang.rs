//! Tells a runtime that hangs from one that is idle, busy, throttled or paused.

use std::{fs, path::PathBuf, time::Duration};

use tokio::runtime::{Handle, RuntimeMetrics};

/// Under the 10 s after which a lease is usually lost.
const HANG_LIMIT: Duration = Duration::from_secs(7);
/// The unit of the times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Watches a single-threaded runtime from another thread.
pub struct HangDetector {
    metrics: RuntimeMetrics,
    /// The `stat` file of the runtime's thread. Only Linux has one.
    stat_path: Option<PathBuf>,
    last_progress: Progress,
    /// The thread's CPU time at the last check, if the thread was already stuck then.
    last_cpu_time: Option<Duration>,
    stuck_for: Duration,
}

/// The runtime's counters. At least one changes with each turn of the event loop.
#[derive(Default, PartialEq)]
struct Progress {
    parks_and_unparks: u64,
    busy_time: Duration,
}

/// What the kernel says about a thread.
#[derive(Clone, Copy)]
struct ThreadStat {
    is_runnable: bool,
    cpu_time: Duration,
}

impl HangDetector {
    /// Watches the runtime of the calling thread.
    pub fn for_current_runtime() -> Self {
        Self {
            metrics: Handle::current().metrics(),
            stat_path: fs::canonicalize("/proc/thread-self/stat").ok(),
            last_progress: Progress::default(),
            last_cpu_time: None,
            stuck_for: Duration::ZERO,
        }
    }

    /// Checks the runtime, `waited` after the last check, and says whether it hangs.
    ///
    /// This adds up `waited` instead of reading a clock, so that a pause of the whole process
    /// counts as one wait at most.
    pub fn is_hung_after(&mut self, waited: Duration) -> bool {
        let progress = Progress {
            parks_and_unparks: self.metrics.worker_park_unpark_count(0),
            busy_time: self.metrics.worker_total_busy_duration(0),
        };
        // An odd count means that the thread is parked, waiting for work.
        let is_idle = progress.parks_and_unparks % 2 == 1;
        if is_idle || progress != self.last_progress {
            self.last_progress = progress;
            self.last_cpu_time = None;
            self.stuck_for = Duration::ZERO;
            return false;
        }
        let stat = self.read_stat();
        self.stuck_for += time_stuck(stat, self.last_cpu_time, waited);
        self.last_cpu_time = stat.map(|stat| stat.cpu_time);
        self.stuck_for >= HANG_LIMIT
    }

    fn read_stat(&self) -> Option<ThreadStat> {
        let text = fs::read_to_string(self.stat_path.as_ref()?).ok()?;
        ThreadStat::parse(&text)
    }
}

/// How much of `waited` counts toward a hang, for a thread that made no progress in that time.
fn time_stuck(
    stat: Option<ThreadStat>,
    last_cpu_time: Option<Duration>,
    waited: Duration,
) -> Duration {
    let Some(stat) = stat else {
        return waited;
    };
    let cpu_used = match last_cpu_time {
        Some(last) => stat.cpu_time.saturating_sub(last),
        None => Duration::ZERO,
    };
    let is_blocked = cpu_used.is_zero() && !stat.is_runnable;
    // For a thread that works, only the CPU time that it got counts, so throttling is no hang.
    if is_blocked { waited } else { cpu_used }
}

impl ThreadStat {
    fn parse(text: &str) -> Option<Self> {
        // The fields follow the thread's name, which may hold anything.
        let (_, after_name) = text.rsplit_once(") ")?;
        let fields: Vec<&str> = after_name.split(' ').collect();
        let user_ticks: u64 = fields.get(11)?.parse().ok()?;
        let system_ticks: u64 = fields.get(12)?.parse().ok()?;
        Some(Self {
            is_runnable: fields[0] == "R",
            cpu_time: CLOCK_TICK.mul_f64((user_ticks + system_ticks) as f64),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_thread_is_stuck_for_the_wait_and_a_working_one_for_its_cpu_time() {
        let second = Duration::from_secs(1);
        for (state, user_ticks, millis) in
            [("S", 50, 1000), ("R", 50, 0), ("R", 60, 100), ("D", 52, 20)]
        {
            let stat = format!("7 (a) b) {state} 1 7 7 0 -1 0 9 0 0 0 {user_ticks} 50 0 0");
            let stuck = time_stuck(ThreadStat::parse(&stat), Some(second), second);
            assert_eq!(stuck.as_millis(), millis, "{stat}");
        }
    }
}
