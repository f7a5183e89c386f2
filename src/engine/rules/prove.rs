//! Whether a forward has proved that its request changes nothing.
//!
//! A reply alone never shows that: a no-op and a real write both return 200 and the object. So the
//! object after the forward is compared with the object before it.
//!
//! The usual no-op returns the version that the object had. Some raise the version all the same,
//! and then look just like the repair of an edit that no watch has reported yet:
//!
//! ```text
//!              someone else edits the object: version 8
//! apply        forwarded at 7; the reply is at 9, with the state of 7      the proof is pending
//! own watch    8, with another state                                       the proof is dropped
//! ```
//!
//! Had the own watch gone from 7 straight to 9, the proof would have been confirmed.
//!
//! Only objects of one **form**, an API version and an encoding, can be compared. A
//! [**view**](super::view) is the object as it was last seen in one form.

use http::StatusCode;

use super::{
    evidence::Evidence,
    freshness::Checkpoint,
    object::ObjectState,
    proof::Span,
    view::{LastChanges, SpanCheck},
};
use crate::api::{
    ResourceVersion,
    object::{Difference, Form},
};

/// What was known of the object when the forward was sent. It is taken only while the own watch is
/// caught up, or under `--max-stale`. Without it, the forward proves nothing.
pub struct StateBefore {
    pub version: Option<ResourceVersion>,
    /// The own watch was going to show every later version.
    pub watch_had_no_gap: bool,
    checkpoint: Checkpoint,
    /// The forms in which the whole object had been seen at that version.
    comparable: Vec<(Form, LastChanges)>,
}

/// What a reply that changed nothing can say about its object.
#[derive(Clone, Copy)]
pub enum Found {
    /// A 404.
    Absent,
    /// A create has failed.
    Exists,
    At(ResourceVersion),
}

/// What a forward has proved. All but the first two say why it has proved nothing.
pub enum Judgement {
    Proven,
    /// It is proven once the own watch has confirmed the span.
    Pending(Span),
    /// The status, such as 201, says that something was done.
    StatusShowsAChange,
    /// A version has appeared that can't be compared with the one before.
    NotComparable,
    /// The object differs by more than the request tolerates.
    Changed,
    /// The version has risen, and the own watch may have skipped one in between.
    NotFollowed,
}

/// What the replies to a dry run show. It stores nothing, so the object's state says nothing
/// about it, and only a second, equal reply shows that it is stable.
pub enum DryRun {
    First,
    Differs,
    Stable,
}

impl StateBefore {
    /// What is known now.
    pub fn of(state: &ObjectState) -> Self {
        let mut comparable = Vec::new();
        for view in state.views() {
            if view.version() == state.newest() && view.is_comparable() {
                comparable.push((view.form, view.last_changes()));
            }
        }
        Self {
            version: state.newest(),
            watch_had_no_gap: state.is_followed(),
            checkpoint: state.freshness().checkpoint(),
            comparable,
        }
    }

    /// Whether nothing has happened since that could make the reply stale unnoticed.
    pub fn is_still_valid(&self, state: &ObjectState) -> bool {
        !state.freshness().is_doubted_since(self.checkpoint)
    }

    /// When the object had last changed in this form, if it was comparable in it.
    pub fn last_changes(&self, form: Form) -> Option<LastChanges> {
        let (_, changes) = self.comparable.iter().find(|(own, _)| *own == form)?;
        Some(*changes)
    }
}

impl Found {
    /// `None` if the reply says too little for a proof.
    pub fn in_reply(evidence: &Evidence<'_>) -> Option<Self> {
        match evidence {
            Evidence::Absent { .. } => Some(Self::Absent),
            Evidence::Exists => Some(Self::Exists),
            Evidence::Object(_, revision) => Some(Self::At(revision.version)),
            _ => None,
        }
    }
}

impl DryRun {
    /// Compares this reply with the request's last, if there was one.
    pub fn compare<Reply: PartialEq>(last: Option<Reply>, this: Reply) -> Self {
        match last {
            None => Self::First,
            Some(last) if last == this => Self::Stable,
            Some(_) => Self::Differs,
        }
    }
}

/// Judges a forward. `after` has taken in its reply, which was in `form`.
///
/// `tolerance` is asked for last, since it takes a parse.
pub fn judge(
    before: &StateBefore,
    after: &ObjectState,
    code: StatusCode,
    found: Found,
    form: Form,
    tolerance: impl FnOnce() -> Difference,
) -> Judgement {
    if code.is_success() && code != StatusCode::OK {
        return Judgement::StatusShowsAChange;
    }
    if after.newest() == before.version {
        // No version has appeared, by this request or by any other.
        return Judgement::Proven;
    }
    let (Some(version_before), Some(_), Some(view)) =
        (before.version, before.last_changes(form), after.view(form))
    else {
        return Judgement::NotComparable;
    };
    // No request tolerates more than the status.
    if view
        .last_changes()
        .exceed(Difference::Status, version_before)
    {
        return Judgement::Changed;
    }
    let version_in_reply = match found {
        Found::Absent => return Judgement::Changed,
        Found::Exists => version_before,
        Found::At(version) => version,
    };
    let span = Span {
        before: version_before,
        after: version_in_reply,
        tolerance: tolerance(),
    };
    if view.check(span) == SpanCheck::Broken {
        return Judgement::Changed;
    }
    if version_in_reply == version_before {
        // The later versions are other people's, and are within the tolerance.
        return Judgement::Proven;
    }
    // This request raised the version. Only the own watch can tell that it repaired nothing.
    if !before.watch_had_no_gap {
        return Judgement::NotFollowed;
    }
    Judgement::Pending(span)
}
