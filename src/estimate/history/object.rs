//! Follows one object, and judges whether each write changed it.
//!
//! The evidence is the object in a reply, and the resourceVersion that an update was sent with.

use std::num::NonZeroU64;

use super::transition::{ChangeId, Interpretation, LastChanges, Transition, WriteEffect};
use crate::{
    api::route::{Route, Verb},
    estimate::{
        bodies::{ObjectDigests, ReplyObject},
        request::{RequestFacts, RequestOutcome},
        scenario::ByBound,
    },
};

/// What the requests so far show about one object.
#[derive(Default)]
pub struct ObjectHistory {
    last_changes: ByBound<LastChanges>,
    /// The last resourceVersion that any record has shown.
    version: Option<NonZeroU64>,
    /// The content that the last write's reply showed, unless the object is known to have moved on.
    digests: Option<ObjectDigests>,
    unseen_writes: UnseenWrites,
}

/// The writes since `version` was shown whose replies the log lacks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum UnseenWrites {
    #[default]
    None,
    /// One update, which was sent with that version.
    OneUpdate,
    Other,
}

/// The parts of an object that a change affects, besides its resourceVersion.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Parts {
    main: bool,
    status: bool,
}

impl Parts {
    const NONE: Self = Self {
        main: false,
        status: false,
    };
    const MAIN: Self = Self {
        main: true,
        status: false,
    };
    const STATUS: Self = Self {
        main: false,
        status: true,
    };
    const ALL: Self = Self {
        main: true,
        status: true,
    };

    /// Returns the part that a write to this route is meant for.
    fn written_by(route: &Route<'_>) -> Self {
        if route.subresource == "status" {
            Self::STATUS
        } else {
            Self::MAIN
        }
    }

    fn record_change(self, last_changes: &mut LastChanges, change: ChangeId) {
        last_changes.version = change;
        if self.main {
            last_changes.main = change;
        }
        if self.status {
            last_changes.status = change;
        }
    }
}

/// Whether a write gave its object a new resourceVersion.
#[derive(Clone, Copy)]
enum NewVersion {
    No,
    /// The low bound assumes that it did, and the high bound that it did not.
    Perhaps,
    Yes,
}

/// Returns the id for a change by someone else, which the request `current` is the first to reveal.
fn revealed_by(current: ChangeId) -> ChangeId {
    !current
}

impl ObjectHistory {
    /// Interprets a request that cannot have changed the object.
    pub fn read(&mut self, facts: &RequestFacts, current: ChangeId) -> Interpretation {
        if let Some(reply) = facts.reply {
            self.observe_version(reply.version, Parts::ALL, current);
        }
        Interpretation {
            effect: WriteEffect::NoOp,
            transitions: self.last_changes.map(Transition::unchanged),
        }
    }

    /// Interprets a write that may have changed the object.
    pub fn write(
        &mut self,
        facts: &RequestFacts,
        route: &Route<'_>,
        current: ChangeId,
    ) -> Interpretation {
        // This must come first, since `observe_version` forgets the previous update.
        let previous_effect = self.effect_of_previous_update(facts);
        if facts.outcome == RequestOutcome::Success
            && let Some(sent) = facts.sent_version
        {
            // The update did not conflict, so the object was at the version that was sent.
            let likely_changed = match route.subresource {
                "status" => Parts::STATUS,
                _ => Parts::ALL,
            };
            self.observe_version(sent, likely_changed, current);
        }

        let reply = reply_for_comparison(facts, route);
        let mut differing = reply.and_then(|reply| self.differing_parts(reply));
        if let Some(reply) = reply
            && differing == Some(Parts::STATUS)
            && leaves_status_alone(facts, route)
        {
            // Someone else changed the status before this write.
            self.record_change(Parts::STATUS, revealed_by(current));
            self.version = NonZeroU64::new(reply.version);
            differing = Some(Parts::NONE);
        }

        let (effect, new_version) = if route.verb == Verb::DeleteCollection {
            (WriteEffect::Unknown, NewVersion::Perhaps)
        } else if !is_edit(facts, route) {
            (WriteEffect::Real, NewVersion::Yes)
        } else if let Some(reply) = reply {
            self.judge_by_reply(reply, differing)
        } else if previous_effect == WriteEffect::NoOp {
            // An update shows only what the update before it did. Each takes that effect as its
            // own, so that a series of updates has the right counts.
            (WriteEffect::NoOp, NewVersion::No)
        } else {
            (previous_effect, NewVersion::Perhaps)
        };

        let before = self.last_changes;
        let parts = differing.unwrap_or(Parts::written_by(route));
        match new_version {
            NewVersion::No => {}
            NewVersion::Perhaps => parts.record_change(&mut self.last_changes.low, current),
            NewVersion::Yes => self.record_change(parts, current),
        }
        self.remember_result(reply, facts);
        Interpretation {
            effect,
            transitions: ByBound {
                low: Transition::new(before.low, self.last_changes.low),
                high: Transition::new(before.high, self.last_changes.high),
            },
        }
    }

    /// If this write and the last are both updates, their versions show what the last one did.
    fn effect_of_previous_update(&self, facts: &RequestFacts) -> WriteEffect {
        if self.unseen_writes != UnseenWrites::OneUpdate {
            return WriteEffect::Unknown;
        }
        match facts.sent_version {
            Some(sent) if self.is_at(sent) => WriteEffect::NoOp,
            Some(_) => WriteEffect::Real,
            None => WriteEffect::Unknown,
        }
    }

    /// Judges an update or a patch whose reply the log has.
    fn judge_by_reply(
        &self,
        reply: ReplyObject,
        differing: Option<Parts>,
    ) -> (WriteEffect, NewVersion) {
        if self.is_at(reply.version) {
            (WriteEffect::NoOp, NewVersion::No)
        } else if differing == Some(Parts::NONE) {
            // The write raised the version and changed nothing else.
            (WriteEffect::NoOp, NewVersion::Yes)
        } else if self.version.is_none() {
            // There is no earlier version to compare with.
            (WriteEffect::Unknown, NewVersion::Yes)
        } else if self.unseen_writes == UnseenWrites::None {
            (WriteEffect::Real, NewVersion::Yes)
        } else {
            // An earlier write without a logged reply may have made the change.
            (WriteEffect::Unknown, NewVersion::Perhaps)
        }
    }

    /// Records that the object was at `version` just before the current request. If that reveals a
    /// change, the high bound takes it to have affected only `likely_changed`.
    fn observe_version(&mut self, version: u64, likely_changed: Parts, current: ChangeId) {
        if self.version.is_some() && !self.is_at(version) {
            // The low bound has already counted each unseen write as a change. It needs another
            // writer to explain the new version only if there was no such write.
            if self.unseen_writes == UnseenWrites::None {
                Parts::ALL.record_change(&mut self.last_changes.low, revealed_by(current));
            }
            likely_changed.record_change(&mut self.last_changes.high, revealed_by(current));
            self.digests = None;
        }
        self.version = NonZeroU64::new(version);
        self.unseen_writes = UnseenWrites::None;
    }

    fn remember_result(&mut self, reply: Option<ReplyObject>, facts: &RequestFacts) {
        if let Some(reply) = reply {
            self.version = NonZeroU64::new(reply.version);
            self.digests = reply.digests;
            self.unseen_writes = UnseenWrites::None;
        } else if facts.sent_version.is_some() {
            self.unseen_writes = UnseenWrites::OneUpdate;
        } else {
            self.unseen_writes = UnseenWrites::Other;
        }
    }

    /// Compares a reply with the last known content. Returns `None` if either is unknown.
    fn differing_parts(&self, reply: ReplyObject) -> Option<Parts> {
        let old = self.digests?;
        let new = reply.digests?;
        Some(Parts {
            main: old.main != new.main,
            status: old.status != new.status,
        })
    }

    /// Records a change at both bounds.
    fn record_change(&mut self, parts: Parts, change: ChangeId) {
        parts.record_change(&mut self.last_changes.low, change);
        parts.record_change(&mut self.last_changes.high, change);
    }

    fn is_at(&self, version: u64) -> bool {
        self.version == NonZeroU64::new(version)
    }
}

/// Returns the reply's object, without its digests if it is of another kind, such as a Scale.
fn reply_for_comparison(facts: &RequestFacts, route: &Route<'_>) -> Option<ReplyObject> {
    let mut reply = facts.reply?;
    if !matches!(route.subresource, "" | "status") {
        reply.digests = None;
    }
    Some(reply)
}

/// Whether the request is an update or a patch of an object that already existed.
fn is_edit(facts: &RequestFacts, route: &Route<'_>) -> bool {
    matches!(route.verb, Verb::Update | Verb::Patch) && facts.code != Some(201)
}

/// Whether the request is a patch of the main resource that is known not to set the status.
fn leaves_status_alone(facts: &RequestFacts, route: &Route<'_>) -> bool {
    route.verb == Verb::Patch
        && is_edit(facts, route)
        && route.subresource != "status"
        && facts.body.is_some_and(|body| !body.sets_status)
}
