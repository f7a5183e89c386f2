//! The pings of one HTTP/2 connection.
//!
//! They have two jobs. A ping that gets no pong shows that the connection has gone silent. And a
//! pong shows that the connection is *drained*: what the apiserver had sent before the ping has
//! arrived. A hold waits for that, so that a local answer does not overtake a watch event.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use h2::{Ping, PingPong};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::precise_timer::PreciseTimer;

/// If more than this arrives between a ping and its pong, the connection is carrying a backlog.
/// The pong may then have overtaken the rest of that backlog.
const BACKLOG_BYTES: usize = 16 * 1024;
/// How often the pinger looks for a backlog while it waits for a pong.
const BACKLOG_CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// How long waiters are kept waiting for a pong. A late pong without a backlog means a slow
/// apiserver, and a forward would be as slow. But after this long the connection may be dead, while
/// another works.
const MAX_PONG_WAIT: Duration = Duration::from_secs(1);

/// Asks a connection's [`Pinger`] for pings.
pub struct PingHandle {
    new_waiters: mpsc::UnboundedSender<Waiter>,
    received_bytes: Arc<AtomicUsize>,
}

/// Sends a connection's pings, one at a time.
pub struct Pinger {
    ping_pong: PingPong,
    new_waiters: mpsc::UnboundedReceiver<Waiter>,
    waiters: Vec<Waiter>,
    /// The bytes of all replies that have been read from the connection.
    received_bytes: Arc<AtomicUsize>,
    /// The shortest time that a ping has taken.
    round_trip: Duration,
    link_timeout: Duration,
    timer: PreciseTimer,
}

/// One call of [`PingHandle::drain`].
struct Waiter {
    since: Instant,
    latency: Duration,
    /// Signalled if the connection is drained, and dropped if it is not.
    drained: oneshot::Sender<()>,
}

impl Waiter {
    /// The first time at which a ping may be sent for this waiter. The pong then arrives when the
    /// waiter has waited for its latency.
    fn earliest_ping(&self, round_trip: Duration) -> Instant {
        self.since + self.latency.saturating_sub(round_trip)
    }

    /// The time by which a ping should be sent for this waiter, which then waits for one and a half
    /// times its latency. That leeway lets one ping serve many waiters.
    fn latest_ping(&self, round_trip: Duration) -> Instant {
        self.earliest_ping(round_trip) + self.latency / 2
    }
}

/// Makes a connection's pinger and its handle. `round_trip` is the time that a first ping took.
pub fn channel(
    ping_pong: PingPong,
    round_trip: Duration,
    link_timeout: Duration,
) -> (PingHandle, Pinger) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let received_bytes = Arc::new(AtomicUsize::new(0));
    let handle = PingHandle {
        new_waiters: sender,
        received_bytes: received_bytes.clone(),
    };
    let pinger = Pinger {
        ping_pong,
        new_waiters: receiver,
        waiters: Vec::new(),
        received_bytes,
        round_trip,
        link_timeout,
        timer: PreciseTimer::default(),
    };
    (handle, pinger)
}

impl PingHandle {
    /// Counts a piece of a reply that has been read from the connection.
    pub fn count_received(&self, bytes: usize) {
        self.received_bytes.fetch_add(bytes, Relaxed);
    }

    /// Waits for about `latency`. Returns whether all that the apiserver had sent by then has been
    /// read.
    ///
    /// The runtime has one thread, and runs tasks in the order of their waking. So the readers of
    /// the frames before a pong have run by the time that this returns.
    pub async fn drain(&self, latency: Duration) -> bool {
        let (drained, outcome) = oneshot::channel();
        let waiter = Waiter {
            since: Instant::now(),
            latency,
            drained,
        };
        if self.new_waiters.send(waiter).is_err() {
            // The connection has ended.
            return false;
        }
        outcome.await.is_ok()
    }
}

impl Pinger {
    /// Sends pings until one gets no pong. That is within `link_timeout` of the connection's last
    /// sign of life: half of it passes before a ping, and two fifths in waiting for the pong.
    pub async fn run_until_silent(mut self) {
        let pong_timeout = self.link_timeout * 2 / 5;
        loop {
            self.wait_until_ping_is_due().await;
            if timeout(pong_timeout, self.ping()).await.is_err() {
                return;
            }
        }
    }

    async fn wait_until_ping_is_due(&mut self) {
        if self.waiters.is_empty() {
            tokio::select! {
                biased;
                Some(waiter) = self.new_waiters.recv() => self.waiters.push(waiter),
                () = sleep(self.link_timeout / 2) => return,
            }
        }
        loop {
            while let Ok(waiter) = self.new_waiters.try_recv() {
                self.waiters.push(waiter);
            }
            let deadlines = self
                .waiters
                .iter()
                .map(|waiter| waiter.latest_ping(self.round_trip));
            let Some(due) = deadlines.min() else { return };
            tokio::select! {
                biased;
                slept = self.timer.sleep_until(due) => {
                    if slept.is_err() {
                        // Without a timer nobody can wait for its latency, so all are told no.
                        self.waiters.clear();
                    }
                    return;
                }
                // A new waiter may need its ping sooner.
                Some(waiter) = self.new_waiters.recv() => self.waiters.push(waiter),
            }
        }
    }

    /// Sends one ping, and answers the waiters for which it was not too early.
    async fn ping(&mut self) {
        let sent_at = Instant::now();
        let is_drained = self.exchange_ping(sent_at).await;
        let round_trip = self.round_trip;
        let is_served = |waiter: &mut Waiter| waiter.earliest_ping(round_trip) <= sent_at;
        for waiter in self.waiters.extract_if(.., is_served) {
            if is_drained {
                // The waiter's caller may have hung up.
                let _ = waiter.drained.send(());
            }
        }
        self.round_trip = round_trip.min(sent_at.elapsed());
    }

    /// Sends a ping and waits for its pong. Returns whether that shows the connection drained.
    async fn exchange_ping(&mut self, sent_at: Instant) -> bool {
        let received_before = self.received_bytes.load(Relaxed);
        let has_backlog = || {
            self.received_bytes
                .load(Relaxed)
                .wrapping_sub(received_before)
                > BACKLOG_BYTES
        };
        let mut pong = std::pin::pin!(self.ping_pong.ping(Ping::opaque()));
        loop {
            if let Ok(pong) = timeout(BACKLOG_CHECK_INTERVAL, &mut pong).await {
                return pong.is_ok() && !has_backlog();
            }
            if has_backlog() || sent_at.elapsed() > MAX_PONG_WAIT {
                // All waiters are told no at once. The pong is still awaited, as a sign of life.
                self.waiters.clear();
                while self.new_waiters.try_recv().is_ok() {}
            }
        }
    }
}
