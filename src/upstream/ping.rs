//! The pings of one HTTP/2 connection. They find that it has gone silent, and they tell a local
//! answer when all that the apiserver had sent on it has arrived.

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

use super::alarm::Alarm;

/// If more than this arrives between a ping and its pong, the connection is carrying a backlog.
/// The pong may then have overtaken the rest of it.
const BACKLOG: usize = 16 * 1024;
/// How often a ping that is out looks for such a backlog.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A pong that is late with nothing before it means a slow apiserver, and a forward would be as
/// slow. But after this long the connection may be dead, while another works.
const PATIENCE: Duration = Duration::from_secs(1);

/// Asks for pings.
pub struct Pings {
    waiters: mpsc::UnboundedSender<Waiter>,
    received: Arc<AtomicUsize>,
}

/// Sends them.
pub struct Pinger {
    connection: PingPong,
    arrivals: mpsc::UnboundedReceiver<Waiter>,
    waiting: Vec<Waiter>,
    received: Arc<AtomicUsize>,
    /// The shortest that a ping has taken.
    round_trip: Duration,
    link_timeout: Duration,
    alarm: Alarm,
}

struct Waiter {
    since: Instant,
    latency: Duration,
    /// Dropped if the connection is not drained.
    drained: oneshot::Sender<()>,
}

impl Waiter {
    /// With its round trip, a ping that is sent between these two times makes the wait from once
    /// to one and a half times the latency. That leeway lets one ping serve many.
    fn earliest(&self, round_trip: Duration) -> Instant {
        self.since + self.latency.saturating_sub(round_trip)
    }

    fn latest(&self, round_trip: Duration) -> Instant {
        self.earliest(round_trip) + self.latency / 2
    }
}

/// `round_trip` is that of a first ping.
pub fn start(
    connection: PingPong,
    round_trip: Duration,
    link_timeout: Duration,
) -> (Pings, Pinger) {
    let (waiters, arrivals) = mpsc::unbounded_channel();
    let received = Arc::new(AtomicUsize::new(0));
    let pinger = Pinger {
        connection,
        arrivals,
        waiting: Vec::new(),
        received: received.clone(),
        round_trip,
        link_timeout,
        alarm: Alarm::default(),
    };
    (Pings { waiters, received }, pinger)
}

impl Pings {
    /// For each piece of a reply that is read from the connection.
    pub fn count_received(&self, bytes: usize) {
        self.received.fetch_add(bytes, Relaxed);
    }

    /// Waits for about `latency`. Returns whether all that was sent by then has been read.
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
        self.waiters.send(waiter).is_ok() && outcome.await.is_ok()
    }
}

impl Pinger {
    /// Returns within `link_timeout` of the connection's last sign of life.
    pub async fn run_until_silent(mut self) {
        loop {
            self.wait_until_due().await;
            if timeout(self.link_timeout * 2 / 5, self.ping())
                .await
                .is_err()
            {
                return;
            }
        }
    }

    async fn wait_until_due(&mut self) {
        if self.waiting.is_empty() {
            tokio::select! {
                biased;
                Some(waiter) = self.arrivals.recv() => self.waiting.push(waiter),
                () = sleep(self.link_timeout / 2) => return,
            }
        }
        loop {
            while let Ok(waiter) = self.arrivals.try_recv() {
                self.waiting.push(waiter);
            }
            let latest = self.waiting.iter().map(|it| it.latest(self.round_trip));
            let Some(due) = latest.min() else { return };
            tokio::select! {
                biased;
                rung = self.alarm.ring_at(due) => {
                    if rung.is_err() {
                        self.waiting.clear();
                    }
                    return;
                }
                // It may be due sooner.
                Some(waiter) = self.arrivals.recv() => self.waiting.push(waiter),
            }
        }
    }

    async fn ping(&mut self) {
        let sent = Instant::now();
        let received_before = self.received.load(Relaxed);
        let has_backlog = || self.received.load(Relaxed).wrapping_sub(received_before) > BACKLOG;
        let mut pong = std::pin::pin!(self.connection.ping(Ping::opaque()));
        let is_drained = loop {
            if let Ok(pong) = timeout(LOOK_EVERY, &mut pong).await {
                break pong.is_ok() && !has_backlog();
            }
            if has_backlog() || sent.elapsed() > PATIENCE {
                self.waiting.clear();
                while self.arrivals.try_recv().is_ok() {}
            }
        };
        let round_trip = self.round_trip;
        let served = self
            .waiting
            .extract_if(.., |it| it.earliest(round_trip) <= sent);
        for waiter in served {
            if is_drained {
                // Its caller may have hung up.
                let _ = waiter.drained.send(());
            }
        }
        self.round_trip = round_trip.min(sent.elapsed());
    }
}
