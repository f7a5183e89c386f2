//! The driver of the scenarios.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{
    LEASE, RETRY,
    server::{Request, Response, Server, seconds},
    sidecar::{Forward, Sidecar, stretching},
};
use crate::engine::{Engine, Settings, TICK};

pub const STRETCH: Duration = Duration::from_secs(60);
pub const D: u64 = LEASE.as_secs();
pub const STRETCHED: u64 = D + STRETCH.as_secs();
pub const NO_CACHE: Option<(&str, &str)> = Some(("cache-control", "no-cache"));

pub fn outcome(response: &Response) -> (u16, bool) {
    (response.code, response.is_local)
}

/// One operator and its sidecar, where nothing happens unless a test says so.
pub struct Story {
    pub sidecar: Sidecar,
    pub server: Server,
    start: Instant,
    pub now: Instant,
    /// The last Lease that the operator was shown.
    pub seen: Option<Value>,
    pub is_watch_held: bool,
}

impl Story {
    pub fn new(settings: Settings) -> Self {
        let now = Instant::now();
        Self {
            sidecar: Sidecar::new(settings, now),
            server: Server::default(),
            start: now,
            now,
            seen: None,
            is_watch_held: false,
        }
    }

    /// The next renewal is the first that can be stretched.
    pub fn elected(settings: Settings) -> Self {
        let mut story = Self::new(settings);
        assert_eq!(story.renew().code, 201);
        assert_eq!(story.renew().code, 200);
        story
    }

    /// A stretch has just begun.
    pub fn leader() -> Self {
        let mut story = Self::elected(stretching(STRETCH));
        assert!(!story.renew().is_local);
        assert_eq!(seconds(story.server.stored()), STRETCHED);
        story
    }

    /// It has just read the stretched Lease of another.
    pub fn standby() -> Self {
        let mut story = Self::new(stretching(STRETCH));
        (story.server).execute(&Request::write(None, "other", STRETCHED, 0).marked(D));
        story.send(&Request::get());
        story
    }

    /// It has polled for long enough that its reads are answered locally.
    pub fn watching_standby() -> Self {
        let mut story = Self::standby();
        for _ in 0..3 {
            story.pass(RETRY);
            story.send(&Request::get());
        }
        story
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.now = end.min(self.now + TICK);
            self.sidecar.enter(self.now, Engine::tick);
            if !self.is_watch_held {
                self.sidecar.catch_up(&self.server, self.now);
            }
        }
    }

    pub fn write_as(&self, name: &str) -> Request {
        Request::write(
            self.seen.as_ref(),
            name,
            D,
            (self.now - self.start).as_millis(),
        )
    }

    pub fn next_renewal(&mut self) -> Request {
        self.pass(RETRY);
        self.write_as("me")
    }

    pub fn renew(&mut self) -> Response {
        let renewal = self.next_renewal();
        self.send(&renewal)
    }

    pub fn send(&mut self, request: &Request) -> Response {
        if self.sidecar.needs_lease_read(request, self.now) {
            self.send(&request.read_before());
        }
        match self.sidecar.request(request, self.now) {
            Ok(response) => self.show(response),
            Err(forward) => {
                let response = self.server.execute(&forward.1);
                self.reply(*forward, response)
            }
        }
    }

    pub fn forward(&mut self, request: &Request) -> Forward {
        *self
            .sidecar
            .request(request, self.now)
            .expect_err("a forward")
    }

    pub fn reply(&mut self, Forward(ticket, _): Forward, response: Response) -> Response {
        let response = self.sidecar.reply(ticket, response, self.now);
        self.show(response)
    }

    fn show(&mut self, response: Response) -> Response {
        if response.is_success() {
            self.seen = Some(response.body.clone());
        }
        response
    }

    /// More than the sidecar keeps track of.
    pub fn read_other_leases(&mut self) {
        for name in (0..100).map(|number| number.to_string()) {
            let forward = self.forward(&Request {
                name,
                ..Request::get()
            });
            self.reply(forward, Response::failure(404));
        }
    }

    /// Carries out the tries that have begun, and returns their writes.
    pub fn hand_backs(&mut self) -> Vec<Request> {
        let mut writes = Vec::new();
        for hand_back in std::mem::take(&mut self.sidecar.hand_backs) {
            let stored = self.server.lease.as_ref();
            if let Some(write) = stored.and_then(|it| Sidecar::write_back(&hand_back, it)) {
                assert_eq!(self.server.execute(&write).code, 200);
                writes.push(write);
            }
            self.sidecar.tried(&hand_back, true, self.now);
        }
        writes
    }

    /// Fails the tries that have begun, and counts them.
    pub fn fail_hand_backs(&mut self) -> usize {
        let tries = std::mem::take(&mut self.sidecar.hand_backs);
        for hand_back in &tries {
            self.sidecar.tried(hand_back, false, self.now);
        }
        tries.len()
    }

    pub fn stop(&mut self) {
        self.sidecar.enter(self.now, Engine::stop);
    }
}
