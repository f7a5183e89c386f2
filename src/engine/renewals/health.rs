//! Checking on the apiserver behind joined streams. One that has lost etcd keeps its watches open,
//! and a joined watch has no new request that could reach another.

use std::time::{Duration, Instant};

use crate::engine::effect::{
    ConnectionId, Effect, HEALTH_PATH, Outbox, OwnReply, RequestId, hides_health,
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A failed check ends the watch that called for it, and clients list everything again after a
/// watch that ends empty within 2 s.
pub const AFTER_JOIN: Duration = Duration::from_secs(3);

/// `None` stands for all HTTP/1.1 connections.
pub type Connection = Option<ConnectionId>;

pub enum Finding {
    Healthy,
    Failing,
    /// The connection takes no more requests, so it can't be checked.
    Closing,
}

/// A check costs a request, so there is one for each interval at most, and only after a join.
pub struct Health {
    /// The connections that have had a join since their last check, and when, in that order.
    waiting: Vec<(Connection, Instant)>,
    probe: Option<(RequestId, Connection)>,
    last: Instant,
    /// How many checks in a row have failed.
    failures: u32,
}

impl Health {
    pub fn new(now: Instant) -> Self {
        Self {
            waiting: Vec::new(),
            probe: None,
            last: now,
            failures: 0,
        }
    }

    pub fn joined(&mut self, link: Connection, now: Instant) {
        if self.waiting.iter().all(|(own, _)| *own != link) {
            self.waiting.push((link, now));
        }
    }

    /// Each failure makes every watch start again, which costs more than renewals do. So from the
    /// second in a row, watches are just relayed for a while, which doubles each time.
    pub fn is_resting(&self, interval: Duration, longest: Duration, now: Instant) -> bool {
        let intervals = 2u32.saturating_pow(self.failures).saturating_sub(2);
        now - self.last < interval.saturating_mul(intervals).min(longest)
    }

    /// `stream_on` finds a stream of a connection. Returns a connection whose check has timed out.
    pub fn tick(
        &mut self,
        stream_on: impl Fn(Connection) -> Option<RequestId>,
        interval: Duration,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<Connection> {
        if let Some((call, link)) = self.probe.take_if(|_| now - self.last > TIMEOUT) {
            outbox.effects.push(Effect::Cancel(call));
            self.failures = self.failures.saturating_add(1);
            return Some(link);
        }
        while self.probe.is_none() && now - self.last >= interval {
            let (link, joined) = *self.waiting.first()?;
            if now - joined < AFTER_JOIN {
                break;
            }
            self.waiting.remove(0);
            if let Some(stream) = stream_on(link) {
                let call = outbox.get(HEALTH_PATH.into(), "*/*", Some(stream));
                (self.probe, self.last) = (Some((call, link)), now);
            }
        }
        None
    }

    pub fn has_made(&self, call: RequestId) -> bool {
        self.probe.is_some_and(|(own, _)| own == call)
    }

    /// The first news of a check settles it.
    pub fn take(
        &mut self,
        news: &OwnReply<'_>,
        outbox: &mut Outbox,
    ) -> Option<(Connection, Finding)> {
        let (call, link) = self.probe.take()?;
        outbox.effects.push(Effect::Cancel(call));
        let finding = match news {
            OwnReply::Head { code, .. } if code.is_success() || hides_health(code.as_u16()) => {
                Finding::Healthy
            }
            OwnReply::ConnectionClosing => Finding::Closing,
            _ => Finding::Failing,
        };
        self.failures = match finding {
            Finding::Healthy => 0,
            Finding::Failing => self.failures.saturating_add(1),
            Finding::Closing => self.failures,
        };
        Some((link, finding))
    }
}
