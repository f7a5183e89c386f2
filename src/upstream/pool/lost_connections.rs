//! Counting the connections that were lost. After a loss, another apiserver may answer.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;

/// kube-apiserver closes a connection that has had no request for this long.
const USUAL_IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// How far two idle times may differ and still be taken for the same timeout.
const TIMEOUT_JITTER: Duration = Duration::from_secs(2);

/// A count of the connections that broke, were closed by the server, or could not be made.
#[derive(Default)]
pub struct LostConnections {
    count: AtomicU64,
    /// How long the last connection that the server closed cleanly had been idle.
    last_idle_time: Mutex<Option<Duration>>,
}

impl LostConnections {
    /// How many connections have been lost so far.
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Counts one lost connection.
    pub fn add(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    /// Counts a connection that the server has closed cleanly after `idle_time` without a request,
    /// unless that looks like an idle timeout.
    ///
    /// An apiserver that shuts down closes its idle connections cleanly. But so does every idle
    /// timeout, and those end most connections of a quiet proxy. A timeout is recognised by coming
    /// after the usual time, or after the same time as the last close.
    pub fn add_unless_idle_timeout(&self, idle_time: Duration) {
        let last_idle_time = self.last_idle_time.lock().replace(idle_time);
        let is_about = |timeout: Duration| timeout.abs_diff(idle_time) <= TIMEOUT_JITTER;
        let matches_timeout = is_about(USUAL_IDLE_TIMEOUT) || last_idle_time.is_some_and(is_about);
        // Two very short times would match by chance.
        let is_timeout = matches_timeout && idle_time > TIMEOUT_JITTER;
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
        let lost = LostConnections::default();
        let counts = [90, 30, 31, 30, 12, 91, 0, 0].map(|seconds| {
            lost.add_unless_idle_timeout(Duration::from_secs(seconds));
            lost.count()
        });
        assert_eq!(counts, [0, 1, 1, 1, 2, 2, 3, 4]);
    }
}
