//! Whether an object kept its state from one version to another.
//!
//! A write that raises the version and leaves the state as it was may be a no-op, or the repair
//! of a change that nobody has told us about yet. Only the proxy's own watch, which skips no
//! version, can tell the two apart.

use crate::api::Version;

/// The most that may differ between two versions. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerance {
    Nothing,
    /// The version and the managed fields' times.
    Version,
    /// The status too.
    Status,
    Anything,
}

/// The claim that no version in `(before, after]` went past the tolerance.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub before: Version,
    pub after: Version,
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// The last version at which anything but the status may have changed.
    main_changed: Version,
    /// The last version at which the status may have.
    status_changed: Version,
    /// The last version that the proxy's watch delivered.
    watched: Version,
    /// A version whose event did not show the state. A reply may still show it.
    unexplained: Option<Version>,
}

impl History {
    pub fn record(&mut self, version: Version, difference: Tolerance) {
        if difference >= Tolerance::Status {
            self.status_changed = self.status_changed.max(version);
        }
        if difference == Tolerance::Anything {
            self.main_changed = self.main_changed.max(version);
        }
    }

    pub fn watch_delivered(&mut self, version: Version) {
        self.watched = self.watched.max(version);
    }

    pub fn leave_unexplained(&mut self, version: Version) {
        if let Some(earlier) = self
            .unexplained
            .replace(version)
            .filter(|earlier| *earlier != version)
        {
            self.record(earlier, Tolerance::Anything);
        }
    }

    /// The state at `version` is known now, and that of any earlier version never will be.
    pub fn explain(&mut self, version: Version) {
        if let Some(skipped) = self
            .unexplained
            .take_if(|at| *at <= version)
            .filter(|at| *at < version)
        {
            self.record(skipped, Tolerance::Anything);
        }
    }

    /// The last version that is known or suspected to have gone past `tolerance`.
    pub fn last_change(&self, tolerance: Tolerance) -> Version {
        match tolerance {
            Tolerance::Nothing => Version::MAX,
            Tolerance::Version => self.status_changed,
            Tolerance::Status => self.main_changed,
            Tolerance::Anything => 0,
        }
    }

    /// `None` until both the watch and the `known` state have reached the span's end.
    pub fn held(&self, span: Span, known: Version) -> Option<bool> {
        if self.last_change(span.tolerance) > span.before {
            return Some(false);
        }
        (self.watched.min(known) >= span.after).then_some(true)
    }
}
