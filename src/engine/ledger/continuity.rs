//! When an own watch may vouch. An open stream is not enough: it may have a backlog to replay,
//! its events may wait unread behind a pause, and its apiserver may have lost etcd. Bookmarks are
//! no heartbeat, and a quiet kind never reaches a list's version, so there is nothing to wait for.
//!
//! A watch has caught up when it has lately delivered the newest version that existed in its scope:
//!
//! | It began | That version is |
//! |---|---|
//! | from a list just made, with no proofs to carry | the one that it starts from |
//! | to renew a watch that is caught up | the last that the other has delivered |
//! | in any other way, or the process has paused since | the highest in a survey sent afterwards |

use std::time::{Duration, Instant};

use super::coverage::{Coverage, WatchId};
use crate::{api::ResourceVersion, engine::reason::Reason};

/// A longer silence of the driver is a pause. A health check that is due gets as long to pass.
pub const PAUSE: Duration = Duration::from_secs(1);
/// A version that took longer to reach may have a new backlog behind it.
const LATELY: Duration = Duration::from_secs(2);
/// A watch that takes longer to reach one is started afresh.
const PATIENCE: Duration = Duration::from_secs(60);
/// A changed CRD is in force at once, and ends its old watches about a second later.
pub const CRD_SETTLING: Duration = Duration::from_secs(5);

/// Where a stream's first version came from.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// A list that was sent at this time.
    Listed(Instant),
    /// The watch that it renews.
    Renewing(WatchId),
    /// The watch's own last stream.
    Resumed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// No evidence. A survey that is sent from this time on gives some.
    Unsurveyed(Instant),
    /// Caught up if it delivers `target` soon after `since`. Nothing else is due up to `listed`.
    Behind {
        target: ResourceVersion,
        listed: ResourceVersion,
        since: Instant,
    },
    CaughtUp,
    /// Its apiserver has failed a check. Once one passes, it is `Unsurveyed`.
    Unhealthy,
    /// Its stream has ended. The proofs wait for one that resumes it.
    Closed,
}

/// What a watch needs in order to vouch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Survey,
    Health,
    Restart,
}

pub struct Watch {
    pub coverage: Coverage,
    opened: Instant,
    pub last_request: Instant,
    from: ResourceVersion,
    /// Every change up to this version has been delivered.
    progress: ResourceVersion,
    standing: Standing,
    /// When the last request that showed its apiserver's health, or lack of it, was sent.
    checked: Instant,
    health_interval: Duration,
    /// Checks cost requests, so they are made only for a watch that someone has relied on.
    wants_survey: bool,
    wants_health: bool,
}

impl Watch {
    /// `renewed` is the watch that [`Start::Renewing`] names, if that still exists.
    pub fn open(
        coverage: Coverage,
        (from, start): (ResourceVersion, Start),
        renewed: Option<&Self>,
        (health_interval, now): (Duration, Instant),
    ) -> Self {
        let mut watch = Self {
            coverage,
            opened: now,
            last_request: now,
            from,
            progress: from,
            standing: Standing::Unsurveyed(now),
            checked: now,
            health_interval,
            wants_survey: true,
            wants_health: false,
        };
        match (start, renewed) {
            (Start::Listed(sent), _) => watch.aim(from, from, (sent, sent), now),
            (Start::Renewing(_), Some(old)) if old.is_caught_up() => {
                watch.aim(old.progress, from, (old.checked, now), now)
            }
            _ => {}
        }
        watch
    }

    pub fn ask_to_vouch(&mut self, now: Instant) -> Result<(), Reason> {
        self.wants_health = true;
        self.ask_if_caught_up()?;
        let is_recent = now - self.checked < self.health_interval.saturating_add(PAUSE);
        is_recent.then_some(()).ok_or(Reason::Unhealthy)
    }

    /// Enough for a baseline: a stale apiserver would only delay the versions that follow it.
    pub fn ask_if_caught_up(&mut self) -> Result<(), Reason> {
        self.wants_survey |= !self.is_caught_up();
        match self.standing {
            Standing::CaughtUp => Ok(()),
            Standing::Unhealthy => Err(Reason::Unhealthy),
            _ => Err(Reason::NoWatch),
        }
    }

    pub fn delivered(&mut self, version: ResourceVersion, now: Instant) {
        self.progress = self.progress.max(version);
        match self.standing {
            Standing::Behind { target, .. } if self.progress < target => {}
            Standing::Behind { listed, since, .. } if now - since <= LATELY => {
                self.progress = self.progress.max(listed);
                (self.standing, self.wants_survey) = (Standing::CaughtUp, false);
            }
            Standing::Behind { .. } => {
                (self.standing, self.wants_survey) = (Standing::Unsurveyed(now), true)
            }
            _ => {}
        }
    }

    /// A list reads from etcd, so it also stands for a health check.
    pub fn surveyed(
        &mut self,
        highest: Option<ResourceVersion>,
        listed: ResourceVersion,
        sent: Instant,
        now: Instant,
    ) {
        match self.standing {
            Standing::Unsurveyed(since) if sent < since => {}
            Standing::Closed | Standing::Unhealthy => {}
            _ => self.aim(highest.unwrap_or(self.progress), listed, (sent, now), now),
        }
    }

    fn aim(
        &mut self,
        target: ResourceVersion,
        listed: ResourceVersion,
        (checked, since): (Instant, Instant),
        now: Instant,
    ) {
        (self.standing, self.checked) = (
            Standing::Behind {
                target,
                listed,
                since,
            },
            checked,
        );
        self.delivered(self.progress, now);
    }

    pub fn health_checked(&mut self, has_passed: bool, sent: Instant, now: Instant) {
        (self.checked, self.wants_health) = (self.checked.max(sent), false);
        match (self.standing, has_passed) {
            (Standing::Closed, _) => {}
            (_, false) => self.standing = Standing::Unhealthy,
            (Standing::Unhealthy, true) => {
                (self.standing, self.wants_survey) = (Standing::Unsurveyed(now), true)
            }
            (_, true) => {}
        }
    }

    /// Requests and events that waited in their sockets are now read in any order.
    pub fn paused(&mut self, now: Instant) {
        if !matches!(self.standing, Standing::Closed | Standing::Unhealthy) {
            self.standing = Standing::Unsurveyed(now);
        }
    }

    /// Returns the version to resume from. A custom resource's watch also ends when its CRD
    /// changes, and with it what is a no-op, so its proofs can't wait.
    pub fn closed(&mut self) -> Option<ResourceVersion> {
        let may_resume =
            self.coverage.resource.resource().is_built_in() && self.standing != Standing::Unhealthy;
        self.standing = Standing::Closed;
        may_resume.then_some(self.progress)
    }

    pub fn needs(&self, now: Instant) -> Option<Check> {
        let is_due = now - self.checked >= self.health_interval;
        match self.standing {
            Standing::Unsurveyed(_) if self.wants_survey => Some(Check::Survey),
            Standing::Behind { since, .. } if now - since > PATIENCE => Some(Check::Restart),
            Standing::CaughtUp if self.wants_survey => Some(Check::Survey),
            Standing::CaughtUp if self.wants_health && is_due => Some(Check::Health),
            Standing::Unhealthy if is_due => Some(Check::Health),
            _ => None,
        }
    }

    /// Whether `new`, which covers this watch's objects, may take them over. It must have seen all that this one has
    /// not, and the two must overlap for so long that a changed CRD would have ended this one.
    pub fn may_hand_over_to(&mut self, new: &mut Self, now: Instant) -> bool {
        if now - new.opened < CRD_SETTLING || new.ask_if_caught_up().is_err() {
            return false;
        }
        self.wants_survey |= self.progress < new.from;
        self.ask_if_caught_up().is_ok() && self.progress >= new.from
    }

    /// A version that is older than this stream, and yet ahead of it, is from another history of etcd.
    pub fn shares_history(&self, version: ResourceVersion, sent: Instant) -> bool {
        sent > self.opened || version <= self.progress
    }

    pub fn is_caught_up(&self) -> bool {
        self.standing == Standing::CaughtUp
    }

    pub fn progress(&self) -> ResourceVersion {
        self.progress
    }
}
