//! How a proof follows its object from version to version.
//!
//! A **view** is what is known of an object in one form: one API version and one encoding. Another
//! form may hide a field that this one shows, so a view moves only on what it has compared itself.
//!
//! | A newer version arrives | The view |
//! |---|---|
//! | In its form, with the same state or only another status | Moves to it, and keeps the proofs that tolerate the difference. |
//! | In its form, with another state | Moves to it, and drops its proofs. |
//! | In another form, or as metadata only | Stays behind, and answers nothing until that version or a later one comes in its form. |

use std::{cmp::Ordering, time::Instant};

use super::proof::{Proof, ProofSet, Span};
use crate::api::{
    ResourceVersion,
    object::{Difference, Digests, Form, Object},
};

/// Where a version of an object comes from, which says how far it can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The own watch, which skips no version.
    OwnWatch,
    /// The reply to a forward that nothing has overtaken. It is not stale.
    Forward,
    /// Any other reply, list or watch. It may be stale, and may skip versions.
    Elsewhere,
}

/// One object in one form.
pub struct View {
    pub form: Form,
    /// All of them are about the state at `version`.
    pub proofs: ProofSet,
    version: Option<ResourceVersion>,
    /// `None` until the whole object has been seen at `version`.
    digests: Option<Digests>,
    last_changes: LastChanges,
    /// The last version that the own watch has delivered.
    watched: Option<ResourceVersion>,
    /// A version that the own watch showed in another form. A reply may still show it in this one.
    uncompared: Option<ResourceVersion>,
}

/// The last versions at which the object is known or suspected to have changed.
#[derive(Clone, Copy, Default)]
pub struct LastChanges {
    /// In its status, or in anything else.
    status_or_more: Option<ResourceVersion>,
    /// In anything but its status.
    beyond_status: Option<ResourceVersion>,
}

/// What is known of the claim in a [`Span`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpanCheck {
    /// The own watch or the view has not reached the span's end.
    Open,
    Confirmed,
    Broken,
}

impl View {
    /// A view without proofs.
    pub fn new(form: Form, version: Option<ResourceVersion>, digests: Option<Digests>) -> Self {
        Self {
            form,
            proofs: ProofSet::default(),
            version,
            digests,
            last_changes: LastChanges::default(),
            watched: None,
            uncompared: None,
        }
    }

    /// Takes in a version. Returns how it differs from the view's, if the two could be compared.
    pub fn saw(
        &mut self,
        version: ResourceVersion,
        object: Option<&Object<'_>>,
        source: Source,
    ) -> Option<Difference> {
        let order = Some(version).cmp(&self.version);
        let digests = self.digests_to_compare(object, order, source);
        let difference = match (self.digests, digests) {
            (Some(known), Some(seen)) => Some(known.difference(seen)),
            _ => None,
        };
        // What can't be compared counts as another state.
        let assumed = difference.unwrap_or(Difference::Other);
        match order {
            // The watch trails the replies. It shows what lay between them.
            Ordering::Less if source == Source::OwnWatch => {
                self.last_changes.note(version, assumed);
            }
            // New defaults can change what one version shows.
            Ordering::Equal if difference > Some(Difference::Version) => {
                self.move_to(version, Difference::Other);
            }
            Ordering::Greater if digests.is_some() => self.move_to(version, assumed),
            Ordering::Greater if source == Source::OwnWatch => {
                self.give_up_uncompared_before(version);
                self.uncompared = Some(version);
            }
            _ => {}
        }
        if order.is_ge() && digests.is_some() {
            self.digests = digests;
        }
        if source == Source::OwnWatch {
            self.watched = self.watched.max(Some(version));
        }
        self.settle_pending_proofs();
        if let Some(object) = object {
            self.proofs.update_bodies(object, version);
        }
        difference
    }

    /// `None` if the object is in another form, or not worth hashing.
    fn digests_to_compare(
        &self,
        object: Option<&Object<'_>>,
        order: Ordering,
        source: Source,
    ) -> Option<Digests> {
        let object = object?;
        if object.form != self.form {
            return None;
        }
        let is_known = order.is_lt() || order.is_eq() && self.is_comparable();
        if is_known && source == Source::Elsewhere {
            return None;
        }
        object.digests().ok()
    }

    /// Adds a proof about `version`. If nothing links that version to the view's, the view starts
    /// afresh there.
    pub fn add(&mut self, proof: Proof, version: Option<ResourceVersion>, now: Instant) {
        if version > self.version
            && let Some(version) = version
        {
            self.move_to(version, Difference::Other);
        }
        self.proofs.add(proof, now);
        self.settle_pending_proofs();
    }

    /// Gives a version to a view that was made without one.
    pub fn set_first_version(&mut self, version: ResourceVersion) {
        self.version = Some(version);
    }

    fn move_to(&mut self, version: ResourceVersion, difference: Difference) {
        self.version = Some(version);
        self.digests = None;
        if self.uncompared <= self.version {
            self.give_up_uncompared_before(version);
        }
        self.last_changes.note(version, difference);
        self.proofs.retain(|proof| difference <= proof.tolerance);
    }

    /// A version before `reached` that was never compared no longer can be, so it counts as a change.
    fn give_up_uncompared_before(&mut self, reached: ResourceVersion) {
        if let Some(skipped) = self.uncompared.take()
            && skipped != reached
        {
            self.last_changes.note(skipped, Difference::Other);
        }
    }

    /// Confirms or drops the proofs that wait for the own watch.
    fn settle_pending_proofs(&mut self) {
        let last_changes = self.last_changes;
        let reached = self.watched.min(self.version);
        self.proofs.retain(|proof| {
            let Some(span) = proof.pending else {
                return true;
            };
            match last_changes.check(span, reached) {
                SpanCheck::Open => true,
                SpanCheck::Confirmed => {
                    proof.pending = None;
                    true
                }
                SpanCheck::Broken => false,
            }
        });
    }

    /// Whether the object has stayed within the span's tolerance.
    pub fn check(&self, span: Span) -> SpanCheck {
        self.last_changes
            .check(span, self.watched.min(self.version))
    }

    /// The version that the view's proofs are about.
    pub fn version(&self) -> Option<ResourceVersion> {
        self.version
    }

    /// When the object last changed in this form.
    pub fn last_changes(&self) -> LastChanges {
        self.last_changes
    }

    /// Whether the whole object has been seen at the view's version.
    pub fn is_comparable(&self) -> bool {
        self.digests.is_some()
    }
}

impl LastChanges {
    fn note(&mut self, version: ResourceVersion, difference: Difference) {
        if difference >= Difference::Status {
            self.status_or_more = self.status_or_more.max(Some(version));
        }
        if difference >= Difference::Other {
            self.beyond_status = self.beyond_status.max(Some(version));
        }
    }

    /// The last version that differs by more than `tolerance`.
    pub fn last_beyond(self, tolerance: Difference) -> Option<ResourceVersion> {
        if tolerance < Difference::Status {
            self.status_or_more
        } else {
            self.beyond_status
        }
    }

    /// Whether a version after `since` differs by more than `tolerance`. Ask only if there is one.
    pub fn exceed(self, tolerance: Difference, since: ResourceVersion) -> bool {
        tolerance == Difference::Nothing || self.last_beyond(tolerance) > Some(since)
    }

    fn check(self, span: Span, reached: Option<ResourceVersion>) -> SpanCheck {
        if self.exceed(span.tolerance, span.before) {
            SpanCheck::Broken
        } else if reached >= Some(span.after) {
            SpanCheck::Confirmed
        } else {
            SpanCheck::Open
        }
    }
}
