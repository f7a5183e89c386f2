//! One object in one form. Another form may hide a field that this one shows, so a view moves
//! only on what it has compared itself.

use std::{
    cmp::Ordering::{Equal, Greater, Less},
    time::Instant,
};

use super::proofs::{Proof, Proofs, Span};
use crate::api::{
    ResourceVersion,
    object::{Difference, Digests, Form, Object},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// It skips no version.
    OwnWatch,
    /// The reply to a forward whose baseline still stands. It is not stale.
    Forward,
    /// It may be stale, and may skip versions.
    Elsewhere,
}

pub struct View {
    pub form: Form,
    /// All of them are about the state at `version`.
    pub proofs: Proofs,
    version: Option<ResourceVersion>,
    /// `None` until the whole object has been seen at `version`.
    digests: Option<Digests>,
    changes: Changes,
    /// The last version that the own watch has delivered.
    watched: Option<ResourceVersion>,
    /// A version that the own watch showed in another form. A reply may still show it in this one.
    unexplained: Option<ResourceVersion>,
}

/// The last versions at which the status, and anything but the status, may have changed.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    status: Option<ResourceVersion>,
    other: Option<ResourceVersion>,
}

impl View {
    pub fn new(form: Form, version: Option<ResourceVersion>, digests: Option<Digests>) -> Self {
        let (proofs, changes, watched, unexplained) = Default::default();
        Self {
            form,
            proofs,
            version,
            digests,
            changes,
            watched,
            unexplained,
        }
    }

    /// Returns how that version differs from the view's, if they could be compared.
    pub fn saw(
        &mut self,
        version: ResourceVersion,
        object: Option<&Object<'_>>,
        source: Source,
    ) -> Option<Difference> {
        let (order, is_own) = (Some(version).cmp(&self.version), source == Source::OwnWatch);
        let is_stale = order.is_lt() || order.is_eq() && self.is_comparable();
        let whole = object.filter(|object| object.form == self.form);
        let whole = whole.filter(|_| source != Source::Elsewhere || !is_stale);
        let digests = whole.and_then(|object| object.digests().ok());
        let difference = digests.and_then(|seen| Some(self.digests?.difference(seen)));
        // What can't be compared counts as another state.
        let assumed = difference.unwrap_or(Difference::Other);
        match order {
            Less if is_own => self.changes.note(version, assumed),
            // Defaults can change what one version shows.
            Equal if difference > Some(Difference::Version) => {
                self.advance(version, Difference::Other)
            }
            Greater if digests.is_some() => self.advance(version, assumed),
            Greater if is_own => self.skip_unexplained(version, Some(version)),
            _ => {}
        }
        if order.is_ge() {
            self.digests = digests.or(self.digests);
        }
        self.watched = self.watched.max(is_own.then_some(version));
        self.settle();
        object.inspect(|object| self.proofs.offer(object, version));
        difference
    }

    /// `proof` is about `version`. If nothing links that to the known state, it starts afresh there.
    pub fn add(&mut self, proof: Proof, version: Option<ResourceVersion>, now: Instant) {
        if let Some(version) = version.filter(|_| version > self.version) {
            self.advance(version, Difference::Other);
        }
        self.proofs.add(proof, now);
        self.settle();
    }

    /// Gives a state that had no version its own.
    pub fn date(&mut self, version: ResourceVersion) {
        self.version = Some(version);
    }

    fn advance(&mut self, version: ResourceVersion, difference: Difference) {
        (self.version, self.digests) = (Some(version), None);
        if self.unexplained <= self.version {
            self.skip_unexplained(version, None);
        }
        self.changes.note(version, difference);
        self.proofs.retain(|proof| difference <= proof.tolerance);
    }

    /// An unexplained version before `reached` can no longer be compared.
    fn skip_unexplained(&mut self, reached: ResourceVersion, next: Option<ResourceVersion>) {
        match std::mem::replace(&mut self.unexplained, next) {
            Some(skipped) if skipped != reached => self.changes.note(skipped, Difference::Other),
            _ => {}
        }
    }

    /// Confirms or drops the proofs that wait for the own watch.
    fn settle(&mut self) {
        let (changes, reached) = (self.changes, self.watched.min(self.version));
        self.proofs.retain(|proof| {
            let held = proof.pending.and_then(|span| changes.held(span, reached));
            proof.pending.take_if(|_| held.is_some());
            held != Some(false)
        });
    }

    /// `None` until both the own watch and this view have reached the span's end.
    pub fn held(&self, span: Span) -> Option<bool> {
        self.changes.held(span, self.watched.min(self.version))
    }

    pub fn version(&self) -> Option<ResourceVersion> {
        self.version
    }

    pub fn changes(&self) -> Changes {
        self.changes
    }

    pub fn is_comparable(&self) -> bool {
        self.digests.is_some()
    }
}

impl Changes {
    fn note(&mut self, version: ResourceVersion, difference: Difference) {
        let at = |least| (difference >= least).then_some(version);
        self.status = self.status.max(at(Difference::Status));
        self.other = self.other.max(at(Difference::Other));
    }

    /// The last version that is known or suspected to differ by more than `tolerance`.
    pub fn last(self, tolerance: Difference) -> Option<ResourceVersion> {
        if tolerance < Difference::Status {
            self.status
        } else {
            self.other
        }
    }

    pub fn exceed(self, tolerance: Difference, since: ResourceVersion) -> bool {
        tolerance == Difference::Nothing || self.last(tolerance) > Some(since)
    }

    fn held(self, span: Span, reached: Option<ResourceVersion>) -> Option<bool> {
        match self.exceed(span.tolerance, span.before) {
            true => Some(false),
            false => (reached >= Some(span.after)).then_some(true),
        }
    }
}
