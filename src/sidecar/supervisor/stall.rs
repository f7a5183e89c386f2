//! Telling a runtime that hangs from one that is idle, busy, throttled or paused.

use std::{fs, path::PathBuf, time::Duration};

use tokio::runtime::{Handle, RuntimeMetrics};

/// Under the 10 s after which the injected liveness probe gives up, and a lease is usually lost.
const LIMIT: Duration = Duration::from_secs(7);
/// The unit of the times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub struct Stall {
    metrics: RuntimeMetrics,
    /// The kernel's account of the runtime's thread, where there is one.
    stat: Option<PathBuf>,
    /// It changes with each turn of the event loop.
    progress: (u64, Duration),
    cpu: Option<Duration>,
    stalled: Duration,
}

#[derive(Clone, Copy)]
struct Usage {
    is_runnable: bool,
    cpu: Duration,
}

impl Stall {
    /// Watches the runtime of the calling thread.
    pub fn watch() -> Self {
        Self {
            metrics: Handle::current().metrics(),
            stat: fs::canonicalize("/proc/thread-self/stat").ok(),
            progress: Default::default(),
            cpu: None,
            stalled: Duration::ZERO,
        }
    }

    /// Counts `waited` instead of reading a clock, so a pause of the whole process counts once.
    pub fn is_hung_after(&mut self, waited: Duration) -> bool {
        let parks = self.metrics.worker_park_unpark_count(0);
        let progress = (parks, self.metrics.worker_total_busy_duration(0));
        let is_idle = parks % 2 == 1;
        if is_idle || progress != self.progress {
            (self.progress, self.cpu, self.stalled) = (progress, None, Duration::ZERO);
            return false;
        }
        let stat = self
            .stat
            .as_ref()
            .and_then(|it| fs::read_to_string(it).ok());
        let usage = stat.as_deref().and_then(Usage::parse);
        self.stalled += charge(usage, self.cpu, waited);
        self.cpu = usage.map(|usage| usage.cpu);
        self.stalled >= LIMIT
    }
}

/// A thread that works is charged only the CPU time that it got, so throttling is no hang.
fn charge(usage: Option<Usage>, cpu_before: Option<Duration>, waited: Duration) -> Duration {
    let Some(usage) = usage else {
        return waited;
    };
    match usage.cpu.saturating_sub(cpu_before.unwrap_or(usage.cpu)) {
        Duration::ZERO if !usage.is_runnable => waited,
        used => used,
    }
}

impl Usage {
    fn parse(stat: &str) -> Option<Self> {
        // The fields follow the thread's name, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = |at: usize| fields.get(at)?.parse::<u64>().ok();
        let (user, system) = (ticks(11)?, ticks(12)?);
        Some(Self {
            is_runnable: fields[0] == "R",
            cpu: CLOCK_TICK.mul_f64((user + system) as f64),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_thread_is_charged_the_wait_and_a_working_one_its_cpu_time() {
        let second = Duration::from_secs(1);
        for (state, user_ticks, millis) in
            [("S", 50, 1000), ("R", 50, 0), ("R", 60, 100), ("D", 52, 20)]
        {
            let stat = format!("7 (a) b) {state} 1 7 7 0 -1 0 9 0 0 0 {user_ticks} 50 0 0");
            let charged = charge(Usage::parse(&stat), Some(second), second);
            assert_eq!(charged.as_millis(), millis, "{stat}");
        }
    }
}
