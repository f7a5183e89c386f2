//! Counting the connections that were lost. After one, another apiserver may answer.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;

/// kube-apiserver closes a connection that has had no request for this long.
const USUAL_IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const TOLERANCE: Duration = Duration::from_secs(2);

pub struct Losses {
    count: AtomicU64,
    /// How long the last connection that the server closed in good order had been idle.
    last_idle_time: Mutex<Duration>,
}

impl Default for Losses {
    fn default() -> Self {
        Self {
            count: AtomicU64::new(0),
            last_idle_time: Mutex::new(Duration::MAX),
        }
    }
}

impl Losses {
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn add(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    /// The server has closed an idle connection in good order. An apiserver that shuts down does
    /// that, but so does every idle timeout, and those end most connections of a quiet proxy. A
    /// timeout is told by coming after the same time.
    pub fn closed_when_idle_for(&self, idle_time: Duration) {
        let last = std::mem::replace(&mut *self.last_idle_time.lock(), idle_time);
        let is_about = |timeout: Duration| timeout.abs_diff(idle_time) <= TOLERANCE;
        // A short one can't be told from chance.
        let is_timeout = idle_time > TOLERANCE && (is_about(USUAL_IDLE_TIMEOUT) || is_about(last));
        if !is_timeout {
            self.add();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_timeout_is_no_loss_and_a_shutdown_is() {
        let losses = Losses::default();
        let counts = [90, 30, 31, 30, 12, 91, 0, 0].map(|seconds| {
            losses.closed_when_idle_for(Duration::from_secs(seconds));
            losses.count()
        });
        assert_eq!(counts, [0, 1, 1, 1, 2, 2, 3, 4]);
    }
}
