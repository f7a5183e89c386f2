//! One object in one form. Another form may hide a field that this one shows, so a view moves
//! only on what it has compared itself.

use std::cmp::Ordering;

use super::store::{Proofs, Span};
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

    /// Returns how a later version differs, if that could be told.
    pub fn saw(
        &mut self,
        version: ResourceVersion,
        object: Option<&Object<'_>>,
        source: Source,
    ) -> Option<Difference> {
        let (order, is_own_watch) = (Some(version).cmp(&self.version), source == Source::OwnWatch);
        let is_news =
            source != Source::Elsewhere || order.is_gt() || order.is_eq() && !self.is_comparable();
        let comparable = object.filter(|object| is_news && object.form == self.form);
        let digests = comparable.and_then(|object| object.digests().ok());
        let difference = self
            .digests
            .zip(digests)
            .map(|(own, seen)| own.difference(seen));
        match (order, digests) {
            (Ordering::Less, _) if is_own_watch => self.changes.note(version, difference),
            // Defaults can change what one version shows.
            (Ordering::Equal, _) if difference > Some(Difference::Version) => {
                self.advance(version, digests, None)
            }
            (Ordering::Equal, Some(_)) => self.digests = digests,
            (Ordering::Greater, Some(_)) => self.advance(version, digests, difference),
            (Ordering::Greater, None) if is_own_watch => {
                self.note_unexplained(version, Some(version))
            }
            _ => {}
        }
        self.watched = self.watched.max(is_own_watch.then_some(version));
        self.settle();
        object.inspect(|object| self.proofs.offer(object, version));
        difference
    }

    /// If nothing has linked `version` to the known state, starts afresh there.
    pub fn reach(&mut self, version: Option<ResourceVersion>) -> &mut Self {
        if let Some(version) = version.filter(|_| version > self.version) {
            self.advance(version, None, None);
        }
        self
    }

    /// Gives a state that had no version its own.
    pub fn date(&mut self, version: ResourceVersion) {
        self.version = Some(version);
    }

    /// A difference that is unknown counts as the greatest.
    fn advance(
        &mut self,
        version: ResourceVersion,
        digests: Option<Digests>,
        difference: Option<Difference>,
    ) {
        (self.version, self.digests) = (Some(version), digests);
        if self.unexplained <= self.version {
            self.note_unexplained(version, None);
        }
        self.changes.note(version, difference);
        self.proofs
            .retain(|proof| difference.is_some_and(|difference| difference <= proof.tolerance));
    }

    /// An unexplained version before `reached` can no longer be compared.
    fn note_unexplained(&mut self, reached: ResourceVersion, next: Option<ResourceVersion>) {
        let last = std::mem::replace(&mut self.unexplained, next);
        last.filter(|last| *last != reached)
            .inspect(|skipped| self.changes.note(*skipped, None));
    }

    /// Confirms or drops the proofs that wait for the own watch.
    pub fn settle(&mut self) {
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
    fn note(&mut self, version: ResourceVersion, difference: Option<Difference>) {
        let at = |least| {
            difference
                .is_none_or(|difference| difference >= least)
                .then_some(version)
        };
        self.status = self.status.max(at(Difference::Status));
        self.other = self.other.max(at(Difference::Other));
    }

    /// Whether some version after `version` is known or suspected to differ by more than `tolerance`.
    pub fn exceed(self, tolerance: Difference, version: ResourceVersion) -> bool {
        match tolerance {
            Difference::Nothing => true,
            Difference::Version => self.status > Some(version),
            Difference::Status | Difference::Other => self.other > Some(version),
        }
    }

    fn held(self, span: Span, reached: Option<ResourceVersion>) -> Option<bool> {
        match self.exceed(span.tolerance, span.before) {
            true => Some(false),
            false => (reached >= Some(span.after)).then_some(true),
        }
    }
}
