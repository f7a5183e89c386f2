//! Candidates in pods, with and without the sidecar, and a network between them and the apiserver.
//!
//! Directly, a client that hears of a write's success may count on the Lease for its duration from
//! when it sent that write: its **claim**. No two claims may overlap, unless a person has stepped in
//! between them, which makes a second leader directly too. A claim outlasts its process, so this is
//! stricter than that no two processes lead. Where a person has stepped in, the overlap is no longer
//! than directly if no renewal is answered while the pod is cut off or etcd is away.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::Value;

use super::{
    LEASE,
    candidate::{Candidate, Release},
    server::{Request, Response, Server, holder, seconds, version},
    sidecar::{Forward, Sidecar, stretching},
};
use crate::engine::{Caller, Engine, HandBack, InFlight, TICK};

/// A client hangs up after this long.
pub const TIMEOUT: Duration = Duration::from_secs(9);

#[derive(Default)]
pub struct Pod {
    pub sidecar: Option<Sidecar>,
    /// The sidecar stands still until then.
    pub paused: Duration,
    /// Its own requests and watches get nothing until then.
    pub lagging: Duration,
    /// All that the pod sends upstream until then is lost.
    pub cut_off: Duration,
    /// Its next reply is late, and then it is cut off for this long.
    pub fading: Option<Duration>,
}

struct Flight {
    pod: usize,
    /// Who waits for it. Without one it can still land.
    sender: Option<usize>,
    sent: Duration,
    request: Request,
    /// The write that it is the sidecar's read for.
    before: Option<Request>,
    ticket: Option<InFlight>,
    /// The try that it is a step of, and whether its sidecar still runs.
    hand_back: Option<(HandBack, bool)>,
    stage: Stage,
    due: Duration,
}

enum Stage {
    Sent { has_read: bool },
    Upstream,
    Replied(Response),
    Delivered(Response),
    Lost,
}

struct Claim {
    name: String,
    until: Duration,
    version: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub answers: usize,
    pub refusals: usize,
    pub hand_backs: usize,
    pub takeovers: usize,
    pub restores: usize,
    /// Takeovers of a stretched Lease by an old client without the sidecar.
    pub thefts: usize,
    /// Leaders that have missed their deadline.
    pub exits: usize,
}

pub struct World {
    pub rng: fastrand::Rng,
    pub stretch: Duration,
    pub server: Server,
    pub pods: Vec<Pod>,
    /// Each with its pod.
    pub candidates: Vec<(usize, Candidate)>,
    /// The chance that a message is late, and that of a token which the sidecar does not know. A
    /// quarter as many messages are lost.
    pub trouble: f64,
    pub now: Duration,
    /// No request succeeds until then, while pings and open watches go on.
    pub etcd_away: Duration,
    pub counts: Counts,
    /// What has happened, for the story of a failure.
    pub story: Vec<String>,
    start: Instant,
    flights: Vec<Flight>,
    claims: Vec<Claim>,
    /// The versions from which on earlier claims don't count.
    breaks: Vec<u64>,
}

impl World {
    pub fn new(seed: u64, stretch: Duration) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            stretch,
            server: Server::default(),
            pods: Vec::new(),
            candidates: Vec::new(),
            trouble: 0.0,
            now: Duration::ZERO,
            etcd_away: Duration::ZERO,
            counts: Counts::default(),
            story: Vec::new(),
            start: Instant::now(),
            flights: Vec::new(),
            claims: Vec::new(),
            breaks: Vec::new(),
        }
    }

    pub fn add_pod(&mut self, has_sidecar: bool, release: Release) {
        let sidecar = has_sidecar.then(|| Sidecar::new(stretching(self.stretch), self.instant()));
        self.pods.push(Pod {
            sidecar,
            ..Pod::default()
        });
        self.add_candidate(self.pods.len() - 1, release);
    }

    pub fn add_candidate(&mut self, pod: usize, release: Release) {
        let name = self.candidates.len().to_string();
        let start = self.now + TICK * self.rng.u32(0..8);
        (self.candidates).push((pod, Candidate::new(name, release, start)));
    }

    pub fn leader(&self) -> Option<usize> {
        (self.candidates.iter()).position(|(_, candidate)| candidate.deadline.is_some())
    }

    pub fn note(&mut self, event: String) {
        self.story.push(format!("{:?}: {event}", self.now));
    }

    /// The process ends, and one with a new name starts after `rest`.
    pub fn restart_candidate(&mut self, index: usize, rest: Duration) {
        let (_, old) = &mut self.candidates[index];
        let name = format!("{index} since {:?}", self.now);
        *old = Candidate::new(name, old.release, self.now + rest);
        self.hang_up(|flight| flight.sender == Some(index));
    }

    pub fn resign(&mut self, index: usize) {
        let (pod, candidate) = &self.candidates[index];
        if let Some(request) = candidate.resignation(self.now) {
            let pod = *pod;
            self.claims.retain(|claim| claim.name != candidate.name);
            self.restart_candidate(index, TIMEOUT + TICK);
            self.send(pod, None, request, Stage::Sent { has_read: false });
        }
    }

    pub fn restart_sidecar(&mut self, pod: usize, is_graceful: bool) {
        let now = self.instant();
        let Some(mut old) = self.pods[pod].sidecar.take() else {
            return;
        };
        for flight in self.flights.iter_mut().filter(|it| it.pod == pod) {
            (flight.ticket, flight.before) = (None, None);
            flight
                .hand_back
                .iter_mut()
                .for_each(|(_, is_awaited)| *is_awaited = false);
        }
        let waiting = self.hang_up(|flight| flight.pod == pod);
        if is_graceful {
            old.enter(now, Engine::stop);
            self.send_hand_backs(pod, old.hand_backs, false);
        }
        let mut new = Sidecar::new(stretching(self.stretch), now);
        new.may_watch = old.may_watch;
        (self.pods[pod].sidecar, self.pods[pod].paused) = (Some(new), self.now);
        self.fail(waiting);
    }

    pub fn cut_watches(&mut self, pod: usize) {
        let now = self.instant();
        if let Some(sidecar) = &mut self.pods[pod].sidecar {
            sidecar.cut_watches(now);
        }
    }

    pub fn change_identity(&mut self, pod: usize) {
        let now = self.instant();
        if let Some(sidecar) = &mut self.pods[pod].sidecar {
            sidecar.change_identity(now);
        }
    }

    pub fn step_in(&mut self, act: fn(&mut Server)) {
        self.breaks.push(self.server.version() + 1);
        act(&mut self.server);
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.step();
        }
    }

    pub fn step(&mut self) {
        self.now += TICK;
        let (now, instant) = (self.now, self.instant());
        for index in 0..self.pods.len() {
            let pod = &mut self.pods[index];
            if let Some(sidecar) = pod.sidecar.as_mut().filter(|_| pod.paused <= now) {
                sidecar.enter(instant, Engine::tick);
                if pod.lagging.max(pod.cut_off) <= now {
                    sidecar.catch_up(&self.server, instant);
                }
                let hand_backs = std::mem::take(&mut sidecar.hand_backs);
                self.send_hand_backs(index, hand_backs, true);
            }
        }
        for index in 0..self.candidates.len() {
            let (pod, candidate) = &mut self.candidates[index];
            if candidate.deadline.is_some_and(|deadline| deadline <= now) {
                self.counts.exits += 1;
                self.note(format!("{index} exits"));
                self.restart_candidate(index, TICK);
            } else if let Some(request) = candidate.begin(now) {
                let pod = *pod;
                self.send(pod, Some(index), request, Stage::Sent { has_read: false });
            }
        }
        let waiting = self.hang_up(|flight| flight.sender.is_some() && now - flight.sent > TIMEOUT);
        self.fail(waiting);
        while let Some(index) = self.flights.iter().position(|it| self.may_move(it)) {
            let flight = self.flights.swap_remove(index);
            self.advance(flight);
        }
    }

    fn instant(&self) -> Instant {
        self.start + self.now
    }

    fn send(&mut self, pod: usize, sender: Option<usize>, mut request: Request, stage: Stage) {
        if sender.is_some() && self.rng.f64() < self.trouble {
            request.caller = Caller::Other;
        }
        let due = match stage {
            Stage::Upstream => self.arrival(),
            _ => self.now,
        };
        self.flights.push(Flight {
            pod,
            sender,
            sent: self.now,
            request,
            before: None,
            ticket: None,
            hand_back: None,
            stage,
            due,
        });
    }

    fn send_hand_backs(&mut self, pod: usize, tries: Vec<HandBack>, is_awaited: bool) {
        for hand_back in tries {
            self.send_step(pod, Request::get(), (hand_back, is_awaited));
        }
    }

    fn send_step(&mut self, pod: usize, request: Request, hand_back: (HandBack, bool)) {
        self.send(pod, None, request, Stage::Upstream);
        self.flights.last_mut().unwrap().hand_back = Some(hand_back);
    }

    fn go_on_handing_back(&mut self, flight: Flight, response: &Response) {
        let (pod, Some((hand_back, is_awaited))) = (flight.pod, flight.hand_back) else {
            return;
        };
        if flight.request.method == Method::GET
            && response.is_success()
            && let Some(write) = Sidecar::write_back(&hand_back, &response.body)
        {
            assert_eq!(seconds(&write.body), LEASE.as_secs());
            self.counts.hand_backs += 1;
            self.note(format!("pod {pod} hands back"));
            return self.send_step(pod, write, (hand_back, is_awaited));
        }
        let now = self.instant();
        if is_awaited && let Some(sidecar) = &mut self.pods[pod].sidecar {
            sidecar.tried(
                &hand_back,
                response.is_success() || response.code == 404,
                now,
            );
        }
    }

    /// etcd is away for a while, and comes back as it was before the stretch.
    pub fn restore(&mut self, time: Duration) {
        self.etcd_away = self.now + time;
        self.pass(time - TICK);
        // One that brings back an earlier holder makes a second leader directly too.
        if self
            .server
            .lease
            .as_ref()
            .is_some_and(|it| self.server.would_restore(holder(it)))
        {
            self.counts.restores += 1;
            self.server.restore();
        }
    }

    /// Drops their tickets. Returns who was waiting, and for what.
    fn hang_up(&mut self, is_hit: impl Fn(&Flight) -> bool) -> Vec<(usize, Method)> {
        let mut waiting = Vec::new();
        self.flights.retain_mut(|flight| {
            if !is_hit(flight) {
                return true;
            }
            let write = flight.before.take().map(|write| write.method);
            let method = write.unwrap_or(flight.request.method.clone());
            waiting.extend(flight.sender.take().map(|sender| (sender, method)));
            flight.ticket = None;
            matches!(flight.stage, Stage::Upstream) || flight.hand_back.is_some()
        });
        waiting
    }

    fn fail(&mut self, waiting: Vec<(usize, Method)>) {
        for (sender, method) in waiting {
            self.deliver(sender, &method, Response::failure(504));
        }
    }

    fn arrival(&mut self) -> Duration {
        match self.rng.f64() < self.trouble {
            true => self.now + (TIMEOUT * 5 / 4).mul_f64(self.rng.f64()),
            false => self.now,
        }
    }

    fn is_cut_off(&self, pod: usize) -> bool {
        self.pods[pod].cut_off.max(self.etcd_away) > self.now
    }

    fn is_lost(&mut self, pod: usize) -> bool {
        self.is_cut_off(pod) || self.rng.f64() < self.trouble / 4.0
    }

    fn may_move(&self, flight: &Flight) -> bool {
        match flight.stage {
            _ if flight.due > self.now => false,
            Stage::Lost => flight.sender.is_none(),
            Stage::Upstream | Stage::Delivered(_) => true,
            Stage::Sent { .. } | Stage::Replied(_) => self.pods[flight.pod].paused <= self.now,
        }
    }

    fn advance(&mut self, mut flight: Flight) {
        let (now, pod) = (self.instant(), flight.pod);
        let is_healthy = !self.is_cut_off(pod);
        let mut sidecar = self.pods[pod].sidecar.as_mut();
        sidecar.iter_mut().for_each(|it| it.is_healthy = is_healthy);
        flight.stage = match (std::mem::replace(&mut flight.stage, Stage::Lost), sidecar) {
            (Stage::Sent { has_read: false }, Some(it))
                if it.needs_lease_read(&flight.request, now) =>
            {
                let read = flight.request.read_before();
                flight.before = Some(std::mem::replace(&mut flight.request, read));
                Stage::Sent { has_read: true }
            }
            (Stage::Sent { .. }, sidecar) => {
                match sidecar.map(|it| it.request(&flight.request, now)) {
                    Some(Ok(response)) => {
                        let is_renewed =
                            flight.request.method == Method::PUT && response.is_success();
                        assert!(
                            is_healthy || !is_renewed,
                            "a leader that is cut off goes on"
                        );
                        Stage::Delivered(response)
                    }
                    forward => {
                        if let Some(Forward(ticket, request)) =
                            forward.and_then(|it| Some(*it.err()?))
                        {
                            (flight.ticket, flight.request) = (Some(ticket), request);
                        }
                        flight.due = self.arrival();
                        Stage::Upstream
                    }
                }
            }
            (Stage::Upstream, _) => match self.is_lost(pod) {
                true => Stage::Lost,
                false => {
                    let response = self.land(&flight);
                    flight.due = self.arrival();
                    match self.is_lost(pod) {
                        true => Stage::Lost,
                        false => {
                            if let Some(time) = self.pods[pod].fading.take() {
                                self.pods[pod].cut_off = self.now + time;
                                flight.due = self.now + TIMEOUT - TICK;
                            }
                            Stage::Replied(response)
                        }
                    }
                }
            },
            (Stage::Replied(response), sidecar) => match sidecar.zip(flight.ticket.take()) {
                Some((sidecar, ticket)) => Stage::Delivered(sidecar.reply(ticket, response, now)),
                None => Stage::Delivered(response),
            },
            (Stage::Delivered(response), _) => match flight.before.take() {
                Some(write) => {
                    flight.request = write;
                    Stage::Sent { has_read: true }
                }
                None if flight.hand_back.is_some() => {
                    return self.go_on_handing_back(flight, &response);
                }
                None => return self.conclude(&flight, response),
            },
            (Stage::Lost, _) => return self.go_on_handing_back(flight, &Response::failure(504)),
        };
        self.flights.push(flight);
    }

    fn land(&mut self, Flight { pod, request, .. }: &Flight) -> Response {
        let (before, response) = (self.server.lease.clone(), self.server.execute(request));
        if let Some(before) =
            before.filter(|_| request.method == Method::PUT && response.code == 200)
        {
            let after = &response.body;
            self.note(format!(
                "pod {pod} stores {} as {}",
                after["spec"],
                version(after)
            ));
            let annotation = |lease: &Value| lease["metadata"]["annotations"]["at"].clone();
            assert_eq!(annotation(&before), annotation(after));
            assert!(
                seconds(after) <= LEASE.as_secs() + self.stretch.as_secs() + 1,
                "it has grown"
            );
            let is_takeover = holder(&before) != holder(after) && !holder(after).is_empty();
            let is_unguarded = self.pods[*pod].sidecar.is_none()
                && (self.candidates.iter())
                    .any(|(own, it)| own == pod && it.release == Release::Old);
            self.counts.takeovers += usize::from(is_takeover);
            // The documented price.
            if is_takeover && is_unguarded && seconds(&before) > LEASE.as_secs() {
                self.counts.thefts += 1;
                self.breaks.push(version(after));
            }
        }
        response
    }

    fn conclude(&mut self, flight: &Flight, response: Response) {
        let Some(sender) = flight.sender else { return };
        let method = &flight.request.method;
        if method != Method::GET {
            self.counts.answers += usize::from(response.is_local && response.is_success());
            self.counts.refusals += usize::from(response.is_local && !response.is_success());
            if response.is_success() {
                self.claim(Claim {
                    name: self.candidates[sender].1.name.clone(),
                    until: flight.sent + LEASE,
                    version: version(&response.body),
                });
            }
        }
        self.deliver(sender, method, response);
    }

    fn deliver(&mut self, sender: usize, method: &Method, response: Response) {
        let (pod, candidate) = &mut self.candidates[sender];
        if let Some(next) = candidate.take(method, response, &mut self.rng, self.now) {
            let pod = *pod;
            self.send(pod, Some(sender), next, Stage::Sent { has_read: false });
        }
    }

    fn claim(&mut self, new: Claim) {
        self.note(format!(
            "{} claims {} until {:?}",
            new.name, new.version, new.until
        ));
        self.claims.retain(|claim| claim.until > self.now);
        let era = |claim: &Claim| {
            self.breaks
                .iter()
                .filter(|at| **at <= claim.version)
                .count()
        };
        let is_rival = |old: &&Claim| old.name != new.name && era(old) == era(&new);
        if let Some(rival) = self.claims.iter().find(is_rival) {
            panic!("a second leader: {} beside {}", new.name, rival.name);
        }
        self.claims.push(new);
    }
}
