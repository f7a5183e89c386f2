//! When an own watch may vouch. An open stream is not enough: it may have a backlog to replay,
//! its events may wait unread behind a pause, and its apiserver may have lost etcd. Bookmarks are
//! no heartbeat, and a quiet kind never reaches a list's version, so there is nothing to wait for.
//!
//! So no stream replays history: each starts from a new list's version, or where an open one is.
//! It has caught up when it has lately delivered the newest version that existed in its scope:
//!
//! | It began | That version is |
//! |---|---|
//! | from a list just made, with no proofs to carry | the one that it starts from |
//! | to renew a watch that vouches | the last that the other has delivered |
//! | in any other way, or the process has paused since | the highest in a survey sent afterwards |
//!
//! A watch can also hang while its connection and `/healthz` work, as behind a gateway or in an
//! aggregated API. So it vouches only if, within `--verify-interval`, its version has moved or a
//! survey has found that it missed nothing.

use std::time::{Duration, Instant};

use super::demand::{Check, Demand};
use crate::{
    api::ResourceVersion,
    engine::{
        coverage::Coverage,
        effect::RequestId,
        lag::{Backlog, HoldTime},
        reason::Reason,
        settings::Settings,
        verify,
    },
};

/// A longer silence of the driver is a pause. A health check that is due gets as long to pass.
pub const PAUSE: Duration = Duration::from_secs(1);
/// A version that took longer to reach may have a new backlog behind it.
const LATELY: Duration = Duration::from_secs(2);
/// A watch that takes longer to reach one is started afresh.
const PATIENCE: Duration = Duration::from_secs(60);
/// A changed CRD is in force at once, and ends its old watches about a second later.
pub const CRD_SETTLING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// No evidence. A survey that is sent from this time on gives some.
    Unsurveyed(Instant),
    /// Caught up if it reaches the goal soon.
    Behind(Goal),
    CaughtUp,
    /// Its apiserver has failed a check. Once one passes, it is `Unsurveyed`.
    Unhealthy,
    /// Its stream has ended. The proofs wait for one that resumes it.
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Goal {
    version: ResourceVersion,
    /// Nothing else is due up to this version.
    listed: ResourceVersion,
    since: Instant,
}

pub struct Watch {
    pub coverage: Coverage,
    pub demand: Demand,
    /// The call that delivers its events.
    pub stream: RequestId,
    pub backlog: Backlog,
    pub hold_time: HoldTime,
    opened: Instant,
    from: ResourceVersion,
    /// Every change up to this version has been delivered.
    progress: ResourceVersion,
    /// When it reached that version.
    progress_since: Instant,
    standing: Standing,
    last_caught_up: Instant,
    /// When the last request that showed its apiserver's health, or lack of it, was sent.
    checked: Instant,
    /// When it was last known to deliver what etcd stores.
    verified: Instant,
    health_interval: Duration,
    verify_interval: Duration,
}

impl Watch {
    pub fn open(
        coverage: Coverage,
        stream: RequestId,
        from: ResourceVersion,
        settings: &Settings,
        now: Instant,
    ) -> Self {
        Self {
            coverage,
            opened: now,
            demand: Demand::new(now),
            from,
            stream,
            backlog: Backlog::new(now),
            hold_time: HoldTime::new(),
            progress: from,
            progress_since: now,
            standing: Standing::Unsurveyed(now),
            last_caught_up: now,
            checked: now,
            verified: now,
            health_interval: settings.health_interval,
            verify_interval: settings.verify_interval,
        }
    }

    /// It starts from the version of a list. A list reads from etcd, so it is a health check too.
    pub fn listed(&mut self, sent: Instant, now: Instant) {
        self.pursue(self.from, self.from, sent, now);
        self.checked = sent;
        self.verified = sent;
    }

    pub fn renews(&mut self, old: &Self, now: Instant) {
        if old.vouches(now).is_ok() {
            self.pursue(old.progress, self.from, now, now);
            self.checked = old.checked;
            self.verified = old.verified;
        }
    }

    pub fn surveyed(
        &mut self,
        highest: Option<ResourceVersion>,
        listed: ResourceVersion,
        sent: Instant,
        now: Instant,
    ) {
        match self.standing {
            Standing::Unsurveyed(since) if sent < since => return,
            Standing::Closed | Standing::Unhealthy => return,
            _ => self.pursue(highest.unwrap_or(self.from), listed, now, now),
        }
        self.checked = self.checked.max(sent);
        self.verified = self.verified.max(sent);
    }

    fn pursue(
        &mut self,
        version: ResourceVersion,
        listed: ResourceVersion,
        since: Instant,
        now: Instant,
    ) {
        self.standing = Standing::Behind(Goal {
            version,
            listed,
            since,
        });
        self.catch_up(now);
    }

    pub fn delivered(&mut self, version: ResourceVersion, is_bookmark: bool, now: Instant) {
        if version > self.progress {
            self.advance(version, now);
            // What a watch that is behind delivers may be long past.
            if self.standing == Standing::CaughtUp
                && let Some(contact) = verify::last_contact(is_bookmark, now)
            {
                self.checked = self.checked.max(contact);
                self.verified = self.verified.max(contact);
            }
        }
        self.catch_up(now);
    }

    fn advance(&mut self, version: ResourceVersion, now: Instant) {
        if version > self.progress {
            self.progress = version;
            self.progress_since = now;
        }
    }

    fn catch_up(&mut self, now: Instant) {
        match self.standing {
            Standing::Behind(goal) if self.progress < goal.version => {}
            Standing::Behind(goal) if now - goal.since <= LATELY => {
                self.advance(goal.listed, now);
                self.last_caught_up = now;
                (self.standing, self.demand.wants_survey) = (Standing::CaughtUp, false);
            }
            Standing::Behind(_) => self.survey_again(now),
            _ => {}
        }
    }

    pub fn health_checked(&mut self, has_passed: bool, sent: Instant, now: Instant) {
        (self.checked, self.demand.wants_health) = (self.checked.max(sent), false);
        match (self.standing, has_passed) {
            (Standing::Closed, _) => {}
            (_, false) => self.standing = Standing::Unhealthy,
            (Standing::Unhealthy, true) => self.survey_again(now),
            (_, true) => {}
        }
    }

    fn survey_again(&mut self, now: Instant) {
        (self.standing, self.demand.wants_survey) = (Standing::Unsurveyed(now), true);
    }

    /// Requests and events that waited in their sockets are now read in any order.
    pub fn paused(&mut self, now: Instant) {
        if !matches!(self.standing, Standing::Closed | Standing::Unhealthy) {
            self.standing = Standing::Unsurveyed(now);
        }
    }

    /// Returns how far it had come, if it may resume. A custom resource's watch also ends when its CRD
    /// changes, and with it what is a no-op, so its proofs can't wait.
    pub fn closed(&mut self) -> Option<ResourceVersion> {
        let was = std::mem::replace(&mut self.standing, Standing::Closed);
        let is_built_in = self.coverage.resource.resource().is_built_in();
        (is_built_in && was != Standing::Unhealthy).then_some(self.progress)
    }

    /// Enough for a baseline: a stale apiserver would only delay the versions that follow it.
    pub fn caught_up(&self) -> Result<(), Reason> {
        match self.standing {
            Standing::CaughtUp => Ok(()),
            Standing::Unhealthy => Err(Reason::Unhealthy),
            _ => Err(Reason::NoWatch),
        }
    }

    pub fn vouches(&self, now: Instant) -> Result<(), Reason> {
        self.caught_up()?;
        let is_recent = now - self.checked < self.health_interval.saturating_add(PAUSE);
        if !is_recent {
            return Err(Reason::Unhealthy);
        }
        if now - self.verified >= self.verify_interval {
            return Err(Reason::Verifying);
        }
        Ok(())
    }

    /// Whether it was past `version` before `time`.
    pub fn had_passed(&self, version: ResourceVersion, time: Instant) -> bool {
        self.progress_since < time && version < self.progress
    }

    /// For a reply that no survey checks: it must have been caught up without a break.
    pub fn vouches_since(&self, sent: Instant, now: Instant) -> Result<(), Reason> {
        self.vouches(now)?;
        (self.last_caught_up < sent)
            .then_some(())
            .ok_or(Reason::NoWatch)
    }

    /// Whether `new`, which covers this watch's objects, may take them over. It must see all that
    /// this one has not, and they must overlap until a changed CRD would have ended this one.
    pub fn may_hand_over_to(&mut self, new: &mut Self, now: Instant) -> bool {
        if now - new.opened < CRD_SETTLING {
            return false;
        }
        let (has_gap, is_behind) = (self.progress < new.from, new.caught_up().is_err());
        new.demand.wants_survey |= is_behind;
        self.demand.wants_survey |= has_gap || self.caught_up().is_err();
        !has_gap && !is_behind && self.caught_up().is_ok()
    }

    /// The reply to a request that it does not predate may be from before a restore of etcd.
    pub fn predates(&self, sent: Instant) -> bool {
        self.opened < sent
    }

    /// A request is about one of its objects.
    pub fn relied_on(&mut self, has_proof: bool, now: Instant) {
        self.demand.wants_survey |= self.caught_up().is_err();
        self.demand
            .note_request(has_proof, self.health_interval, now);
    }

    pub fn needs(&self, now: Instant) -> Option<Check> {
        let is_due = now - self.checked >= self.health_interval;
        let may_hang =
            now - self.verified >= self.verify_interval - verify::lead(self.verify_interval);
        let patience = PATIENCE.min(self.verify_interval);
        match self.standing {
            Standing::Behind(goal) if now - goal.since > patience => Some(Check::Restart),
            Standing::CaughtUp if may_hang && self.demand.last_request > self.verified => {
                Some(Check::Verify)
            }
            Standing::Unsurveyed(_) | Standing::CaughtUp if self.demand.wants_survey => {
                Some(Check::Survey)
            }
            Standing::CaughtUp
                if is_due && self.demand.is_health_wanted(self.health_interval, now) =>
            {
                Some(Check::Health)
            }
            Standing::Unhealthy if is_due => Some(Check::Health),
            _ => None,
        }
    }

    pub fn progress(&self) -> ResourceVersion {
        self.progress
    }
}
