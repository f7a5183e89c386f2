//! The types in which the history describes a request to the replay.

use serde::{Deserialize, Serialize};

use crate::estimate::scenario::ByBound;

/// Identifies a change to an object. It is the number of the request that made the change.
pub type ChangeId = u32;

/// Stands for the state of an object: the last change to each of its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct LastChanges {
    /// The last change to the resourceVersion.
    pub version: ChangeId,
    /// The last change to anything but the status.
    pub main: ChangeId,
    /// The last change to the status.
    pub status: ChangeId,
}

impl LastChanges {
    /// For a list or a Lease, of which only the version is followed.
    pub(super) fn of_version(version: ChangeId) -> Self {
        Self {
            version,
            ..Self::default()
        }
    }
}

/// The state of an object before and after one request, at one bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Transition {
    pub before: LastChanges,
    pub after: LastChanges,
    /// Equal for requests whose bodies are taken to be equal.
    pub body_digest: u32,
    /// The log lacks the request's body, and this bound takes the body to be unlike any other.
    pub is_body_unique: bool,
}

impl Transition {
    pub(super) fn new(before: LastChanges, after: LastChanges) -> Self {
        Self {
            before,
            after,
            ..Self::default()
        }
    }

    pub(super) fn unchanged(state: LastChanges) -> Self {
        Self::new(state, state)
    }

    /// Whether the request changed more than the object's resourceVersion.
    pub fn changes_content(&self) -> bool {
        self.before.main != self.after.main || self.before.status != self.after.status
    }
}

/// Whether a write changed its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteEffect {
    NoOp,
    Real,
    /// The log does not show which.
    Unknown,
}

/// What the history concludes about one request.
pub struct Interpretation {
    /// Has a meaning only if the request is a write.
    pub effect: WriteEffect,
    pub transitions: ByBound<Transition>,
}

impl Interpretation {
    /// For a request whose object the history does not follow.
    pub fn untracked(effect: WriteEffect) -> Self {
        Self {
            effect,
            transitions: ByBound::default(),
        }
    }
}
