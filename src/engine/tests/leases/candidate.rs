//! A client that elects a leader the way client-go does. Its times count from the world's start.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::{
    LEASE, RENEW_DEADLINE, RETRY,
    server::{Request, Response, holder, seconds},
};

/// A standby waits between one retry period and this long.
pub const LONGEST_POLL: Duration = Duration::from_millis(4400);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    /// Before 1.27: it waits for its own duration, whatever the record says.
    Old,
    /// It obeys the record, and reads before each renewal.
    Reading,
    /// From 1.30 on, a leader reads only after a renewal has failed.
    New,
}

pub struct Candidate {
    pub name: String,
    pub release: Release,
    /// While it leads: it exits unless a renewal succeeds before this time.
    pub deadline: Option<Duration>,
    /// `None` while it waits for a reply.
    next_try: Option<Duration>,
    /// The last Lease that it was shown, and when it saw the spec change.
    seen: Option<(Value, Duration)>,
    has_read: bool,
}

impl Candidate {
    pub fn new(name: String, release: Release, start: Duration) -> Self {
        Self {
            name,
            release,
            deadline: None,
            next_try: Some(start),
            seen: None,
            has_read: false,
        }
    }

    /// The first request of a try, if one is due.
    pub fn begin(&mut self, now: Duration) -> Option<Request> {
        self.next_try.take_if(|at| *at <= now)?;
        self.has_read = !(self.release == Release::New && self.is_holder());
        Some(match self.has_read {
            true => Request::get(),
            false => self.write(now),
        })
    }

    /// The try's next request, if it has one.
    pub fn take(
        &mut self,
        method: &Method,
        response: Response,
        rng: &mut fastrand::Rng,
        now: Duration,
    ) -> Option<Request> {
        let (code, is_success) = (response.code, response.is_success());
        if is_success {
            let same = (self.seen.take()).filter(|(old, _)| old["spec"] == response.body["spec"]);
            self.seen = Some((response.body, same.map_or(now, |(_, since)| since)));
        }
        match (method == Method::GET, is_success) {
            (true, true) if self.may_write(now) => return Some(self.write(now)),
            (true, false) if code == 404 => {
                self.seen = None;
                return Some(self.write(now));
            }
            (false, true) => self.deadline = Some(now + RETRY + RENEW_DEADLINE),
            (false, false) if !self.has_read => {
                self.has_read = true;
                return Some(Request::get());
            }
            _ => {}
        }
        let jitter = match self.deadline {
            Some(_) => Duration::ZERO,
            None => (LONGEST_POLL - RETRY).mul_f64(rng.f64()),
        };
        self.next_try = Some(now + RETRY + jitter);
        None
    }

    /// What a holder sends to give the Lease up.
    pub fn resignation(&self, now: Duration) -> Option<Request> {
        let (lease, _) = self.seen.as_ref().filter(|_| self.is_holder())?;
        Some(Request::write(Some(lease), "", 1, now.as_millis()))
    }

    fn is_holder(&self) -> bool {
        (self.seen.as_ref()).is_some_and(|(lease, _)| holder(lease) == self.name)
    }

    fn may_write(&self, now: Duration) -> bool {
        self.seen.as_ref().is_none_or(|(lease, since)| {
            let duration = match self.release {
                Release::Old => LEASE,
                _ => Duration::from_secs(seconds(lease)),
            };
            self.is_holder() || holder(lease).is_empty() || now - *since >= duration
        })
    }

    fn write(&self, now: Duration) -> Request {
        let seen = self.seen.as_ref().map(|(lease, _)| lease);
        Request::write(seen, &self.name, LEASE.as_secs(), now.as_millis())
    }
}
