//! When an own watch is **synced**: when its silence means that nothing has changed.
//!
//! An open watch is not enough. It may have a backlog to replay, its events may wait unread while
//! the process is paused, its apiserver may have lost etcd, or it may hang behind a gateway. So it
//! is synced only while all three of these hold:
//!
//! 1. It has caught up: it has lately delivered the newest version that existed in its scope.
//! 2. Within `--health-interval` its version has moved, or `/healthz` on its connection has not
//!    failed. A 403 or a 404 from that is no failure, and leaves the rest to the third condition.
//! 3. Within `--verify-interval` its version has moved, or a relist has found that it missed nothing.
//!
//! No watch replays history. Each starts from a new list's version, or from where an open one is.
//! Bookmarks are no heartbeat, and a quiet kind never reaches a list's version, so catching up can't
//! be judged by waiting. The version to reach depends on how the watch began:
//!
//! | It began | It must deliver |
//! |---|---|
//! | From a list just made, with no proofs to carry | Nothing more |
//! | To renew a watch that is synced | The last version that the other has delivered |
//! | In any other way, or the process has paused since | The highest version in a [relist](super::relist) sent afterwards |

use std::time::{Duration, Instant};

use super::{definitions::CRD_SETTLING, verification};
use crate::{
    api::{ResourceVersion, resource::Resource},
    engine::types::{Reason, Settings},
};

/// If the engine is not called for longer, the process was paused. A health check that is due gets
/// as long to pass.
pub const PAUSE: Duration = Duration::from_secs(1);
/// A version that took longer to reach may have a new backlog behind it.
const LATELY: Duration = Duration::from_secs(2);

/// How far a watch is in catching up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyncState {
    /// Nothing shows where it stands. A relist that is sent from this time on will.
    AwaitingRelist {
        since: Instant,
    },
    /// It has caught up if it reaches the goal soon.
    CatchingUp(Goal),
    CaughtUp,
    /// Its apiserver has failed a health check. Once one passes, it awaits a relist.
    Unhealthy,
    /// Its request has ended. The proofs wait for one that resumes it.
    Closed,
}

/// The version that a watch has to deliver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Goal {
    version: ResourceVersion,
    /// Once it has, nothing else is due up to this version.
    listed: ResourceVersion,
    pub since: Instant,
}

/// What an input has done to the watch, for whoever schedules its relists.
#[must_use]
pub enum Transition {
    None,
    CaughtUp,
    NeedsRelist,
}

/// Whether a watch may take over the objects of another.
pub enum HandOver {
    Safe,
    NotYet,
    /// One or both need a relist first.
    NeedsRelist {
        of_old: bool,
        of_new: bool,
    },
}

/// The evidence about one own watch.
pub struct WatchSync {
    state: SyncState,
    opened: Instant,
    /// The version after which it delivers.
    from: ResourceVersion,
    /// Every change up to this version has been delivered.
    progress: ResourceVersion,
    /// When it reached that version.
    progress_since: Instant,
    last_caught_up: Instant,
    /// When the last request that showed its apiserver's health, or lack of it, was sent.
    health_checked: Instant,
    /// When it was last known to deliver what etcd stores.
    verified: Instant,
    health_interval: Duration,
    verify_interval: Duration,
}

impl WatchSync {
    /// For a watch that delivers every change after `from`.
    pub fn new(from: ResourceVersion, settings: &Settings, now: Instant) -> Self {
        Self {
            state: SyncState::AwaitingRelist { since: now },
            opened: now,
            from,
            progress: from,
            progress_since: now,
            last_caught_up: now,
            health_checked: now,
            verified: now,
            health_interval: settings.health_interval,
            verify_interval: settings.verify_interval,
        }
    }

    /// The three conditions. A local answer needs them.
    pub fn synced(&self, now: Instant) -> Result<(), Reason> {
        self.caught_up()?;
        if now - self.health_checked >= self.health_interval.saturating_add(PAUSE) {
            return Err(Reason::Unhealthy);
        }
        if now - self.verified >= self.verify_interval {
            return Err(Reason::Verifying);
        }
        Ok(())
    }

    /// For a kept list or Lease, which no relist checks: the watch must also have been caught up
    /// without a break since the reply's request was `sent`.
    pub fn synced_since(&self, sent: Instant, now: Instant) -> Result<(), Reason> {
        self.synced(now)?;
        if self.last_caught_up >= sent {
            return Err(Reason::NoWatch);
        }
        Ok(())
    }

    /// The first condition alone. It is enough for a forward to make a proof, since a stale
    /// apiserver would only delay the versions that follow.
    pub fn caught_up(&self) -> Result<(), Reason> {
        match self.state {
            SyncState::CaughtUp => Ok(()),
            SyncState::Unhealthy => Err(Reason::Unhealthy),
            _ => Err(Reason::NoWatch),
        }
    }

    /// The watch starts from a list that was `sent`. A list reads from etcd, so it is a health
    /// check too.
    pub fn starts_from_list(&mut self, sent: Instant, now: Instant) -> Transition {
        self.health_checked = sent;
        self.verified = sent;
        self.set_goal(self.from, self.from, sent, now)
    }

    /// The watch renews `old`, and inherits its evidence.
    pub fn renews(&mut self, old: &Self, now: Instant) -> Transition {
        if old.synced(now).is_err() {
            return Transition::None;
        }
        self.health_checked = old.health_checked;
        self.verified = old.verified;
        self.set_goal(old.progress, self.from, now, now)
    }

    /// A relist that was `sent` has come back at version `listed`. `goal` is the highest version in it.
    pub fn relisted(
        &mut self,
        goal: Option<ResourceVersion>,
        listed: ResourceVersion,
        sent: Instant,
        now: Instant,
    ) -> Transition {
        match self.state {
            SyncState::AwaitingRelist { since } if sent < since => return Transition::None,
            SyncState::Closed | SyncState::Unhealthy => return Transition::None,
            _ => {}
        }
        self.health_checked = self.health_checked.max(sent);
        self.verified = self.verified.max(sent);
        self.set_goal(goal.unwrap_or(self.from), listed, now, now)
    }

    /// The watch has delivered an event or a bookmark.
    pub fn delivered(
        &mut self,
        version: ResourceVersion,
        is_bookmark: bool,
        now: Instant,
    ) -> Transition {
        // What a watch that is behind delivers may be long past, and shows nothing about the present.
        if version > self.progress
            && self.state == SyncState::CaughtUp
            && let Some(contact) = verification::last_contact_with_etcd(is_bookmark, now)
        {
            self.health_checked = self.health_checked.max(contact);
            self.verified = self.verified.max(contact);
        }
        self.advance(version, now);
        self.check_goal(now)
    }

    /// A health check that was `sent` on the watch's connection has ended.
    pub fn health_check_ended(
        &mut self,
        has_passed: bool,
        sent: Instant,
        now: Instant,
    ) -> Transition {
        self.health_checked = self.health_checked.max(sent);
        match self.state {
            SyncState::Closed => {}
            _ if !has_passed => self.state = SyncState::Unhealthy,
            SyncState::Unhealthy => return self.await_relist(now),
            _ => {}
        }
        Transition::None
    }

    /// The process was paused. Requests and events that waited in their sockets are now read in
    /// any order.
    pub fn paused(&mut self, now: Instant) {
        if !matches!(self.state, SyncState::Closed | SyncState::Unhealthy) {
            self.state = SyncState::AwaitingRelist { since: now };
        }
    }

    /// The watch has ended early. Returns how far it had come, if its proofs may wait for a resume.
    pub fn closed(&mut self, resource: Resource<'_>) -> Option<ResourceVersion> {
        let was_unhealthy = self.state == SyncState::Unhealthy;
        self.state = SyncState::Closed;
        // A custom resource's watch also ends when its CRD changes, and with it what is a no-op.
        if was_unhealthy || !resource.is_built_in() {
            return None;
        }
        Some(self.progress)
    }

    /// Whether `new`, which covers this watch's objects, may take them over.
    pub fn hand_over_to(&self, new: &Self, now: Instant) -> HandOver {
        // They must overlap until a changed CRD would have ended this one.
        if now - new.opened < CRD_SETTLING {
            return HandOver::NotYet;
        }
        // The new watch must see all that this one has not.
        let has_gap = self.progress < new.from;
        let of_old = has_gap || self.caught_up().is_err();
        let of_new = new.caught_up().is_err();
        if of_old || of_new {
            return HandOver::NeedsRelist { of_old, of_new };
        }
        HandOver::Safe
    }

    /// Whether the version in the reply to a request that was `sent` belongs to the history of etcd
    /// that this watch follows. A request from before the watch opened may be from before a restore.
    pub fn shares_history_with(&self, sent: Instant) -> bool {
        self.opened < sent
    }

    /// Whether an object may begin to be tracked at `version`, from a request that was `sent`. A
    /// version that the watch has passed can't hide any that it will deliver.
    pub fn accepts_first_version(&self, version: ResourceVersion, sent: Instant) -> bool {
        self.shares_history_with(sent) || version <= self.progress
    }

    /// How far the watch had come before `time`. `None` if it has moved since.
    pub fn progress_before(&self, time: Instant) -> Option<ResourceVersion> {
        (self.progress_since < time).then_some(self.progress)
    }

    /// Every change up to this version has been delivered.
    pub fn progress(&self) -> ResourceVersion {
        self.progress
    }

    /// How far it is in catching up.
    pub fn state(&self) -> SyncState {
        self.state
    }

    /// When the evidence for the second condition was obtained.
    pub fn health_checked(&self) -> Instant {
        self.health_checked
    }

    /// When the evidence for the third condition was obtained.
    pub fn verified(&self) -> Instant {
        self.verified
    }

    fn set_goal(
        &mut self,
        version: ResourceVersion,
        listed: ResourceVersion,
        since: Instant,
        now: Instant,
    ) -> Transition {
        self.state = SyncState::CatchingUp(Goal {
            version,
            listed,
            since,
        });
        self.check_goal(now)
    }

    fn check_goal(&mut self, now: Instant) -> Transition {
        let SyncState::CatchingUp(goal) = self.state else {
            return Transition::None;
        };
        if self.progress < goal.version {
            return Transition::None;
        }
        if now - goal.since > LATELY {
            return self.await_relist(now);
        }
        self.advance(goal.listed, now);
        self.last_caught_up = now;
        self.state = SyncState::CaughtUp;
        Transition::CaughtUp
    }

    fn advance(&mut self, version: ResourceVersion, now: Instant) {
        if version > self.progress {
            self.progress = version;
            self.progress_since = now;
        }
    }

    fn await_relist(&mut self, now: Instant) -> Transition {
        self.state = SyncState::AwaitingRelist { since: now };
        Transition::NeedsRelist
    }
}

/// Whether the status of a reply from `/healthz` lets its connection be trusted.
///
/// An apiserver that has lost etcd keeps its watches open and answers pings, but fails this check.
/// A gateway or a strict role may hide the path, which says nothing about etcd.
pub fn passes_health_check(code: http::StatusCode) -> bool {
    code.is_success() || matches!(code.as_u16(), 403 | 404)
}
