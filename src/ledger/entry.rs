//! What is known of one object. Sightings of it arrive late, twice and out of order.

use std::{sync::Arc, time::Instant};

use super::{
    WatchId,
    history::{History, Span, Tolerance},
    misses::Misses,
    proof::{ALLOCATION, Proofs},
    succession::Succession,
};
use crate::api::{
    Version,
    object::{Digest, Digests, Form, Manager, Object, Revision, Shape},
    selector::Labels,
};

const REMEMBERED_WRITERS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Unknown,
    Absent,
    Present,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The watch that vouches for the entry. It skips no version.
    OwnWatch,
    /// The reply to a request that was sent while that watch ran. It is not stale.
    Attempt,
    Elsewhere,
}

/// The state, as one form shows it.
struct State {
    form: Form,
    main: Digest,
    /// `None` once another form has shown a newer status.
    status: Option<Digest>,
}

pub struct Entry {
    /// Unique, and rising with the time of creation.
    pub id: u64,
    pub watch: WatchId,
    pub last_request: Instant,
    /// The form of that watch's objects, if the kind has a status subresource at its API version.
    pub status_form: Option<Form>,
    /// How far the watch had come when the entry was made.
    floor: Version,

    pub presence: Presence,
    /// Counts the news that came without a version. Each voids the forwards then in flight.
    pub shocks: u64,
    /// The highest version seen anywhere. Proofs are suspended while it is ahead of `known`.
    pub newest: Version,
    /// The highest version known to have the state that the proofs are about.
    pub known: Version,
    /// The watch delivers every version after `known`.
    pub is_covered: bool,
    states: Vec<State>,
    pub history: History,
    pub proofs: Proofs,

    /// Those of `newest`.
    pub labels: Option<Labels>,
    pub misses: Misses,
    /// The most recent field managers, as of the last change from outside.
    pub writers: Arc<[Manager]>,
    pub succession: Succession,
    /// In observe mode: an answer that was right only if this span held.
    pub observed: Option<Span>,
    pub found_mismatch: bool,
}

impl Entry {
    pub fn new(
        id: u64,
        watch: WatchId,
        status_form: Option<Form>,
        floor: Version,
        now: Instant,
    ) -> Self {
        Self {
            id,
            watch,
            last_request: now,
            status_form,
            floor,
            presence: Presence::Unknown,
            shocks: 0,
            newest: 0,
            known: 0,
            is_covered: false,
            states: Vec::new(),
            history: History::default(),
            proofs: Proofs::default(),
            labels: None,
            misses: Misses::default(),
            writers: Arc::default(),
            succession: Succession::default(),
            observed: None,
            found_mismatch: false,
        }
    }

    /// Starts from an earlier reply, since which anything may have happened.
    pub fn seed(&mut self, version: Version, state: Option<(Form, Digests)>) {
        (self.presence, self.newest) = (Presence::Present, version);
        self.rebase(version);
        if let Some((form, digests)) = state {
            self.learn(form, digests);
        }
    }

    pub fn is_settled(&self) -> bool {
        self.presence == Presence::Absent || self.known == self.newest
    }

    /// Whether a whole object has been seen, with which a later one can be compared.
    pub fn has_state(&self) -> bool {
        !self.states.is_empty()
    }

    /// Something may have happened to the object.
    pub fn doubt(&mut self) {
        self.shocks += 1;
        (self.presence, self.known, self.is_covered) = (Presence::Unknown, 0, false);
        (self.states, self.proofs) = Default::default();
        (self.labels, self.observed) = (None, None);
    }

    /// News without a version, such as a 404. It may be stale, so it can only contradict.
    pub fn heard(&mut self, presence: Presence) {
        if self.presence == presence {
            self.shocks += 1;
        } else {
            // Without labels, every list with a selector would seem to lack the object.
            let labels = self.labels.take();
            self.doubt();
            self.labels = labels;
        }
    }

    /// A DELETED event, whose object may only have left a selector.
    pub fn saw_deleted(&mut self, version: Version, source: Source) {
        if version > self.newest {
            self.labels = None;
        }
        if source == Source::OwnWatch && self.presence == Presence::Absent {
            self.shocks += 1;
        } else if version > self.newest
            || version == self.newest && self.presence == Presence::Present
        {
            self.doubt();
        }
        self.newest = self.newest.max(version);
    }

    /// `object` is `None` where only the version is real, as in a dry run's reply.
    pub fn saw(&mut self, revision: Revision, object: Option<&Object<'_>>, source: Source) {
        let version = revision.version;
        let is_news = version > self.newest;
        self.newest = self.newest.max(version);
        if is_news || version == self.newest && self.labels.is_none() {
            self.labels = object.and_then(Object::labels);
        }
        if revision.deleting && version == self.newest {
            return self.doubt();
        }
        if self.presence != Presence::Present {
            if !is_news && (source != Source::Attempt || version < self.newest) {
                return;
            }
            (self.presence, self.proofs) = (Presence::Present, Proofs::default());
        }
        if source == Source::Attempt {
            self.misses.confirm(version);
        }
        let difference = self.absorb(version, object, source);
        if let Some(object) = object {
            self.proofs.offer(object, version);
            if is_news
                && source != Source::Attempt
                && difference.is_none_or(|d| d > Tolerance::Version)
            {
                self.writers = object
                    .managers()
                    .into_iter()
                    .take(REMEMBERED_WRITERS)
                    .collect();
            }
        }
        self.is_covered |= source != Source::Elsewhere && version <= self.known;
        self.settle();
    }

    /// Relates a version to the known state. Returns how they differ, if that could be told.
    fn absorb(
        &mut self,
        version: Version,
        object: Option<&Object<'_>>,
        source: Source,
    ) -> Option<Tolerance> {
        let full = object.filter(|object| object.form.shape == Shape::Full);
        let state =
            full.and_then(|object| self.states.iter().find(|state| state.form == object.form));
        let adds_nothing = version < self.known
            || version == self.known && state.is_some_and(|s| s.status.is_some());
        if source == Source::Elsewhere && adds_nothing {
            return None;
        }
        let digests = full.and_then(|object| Some((object.form, object.digests().ok()?)));
        let difference = state
            .zip(digests)
            .map(|(state, (_, digests))| match state.status {
                _ if state.main != digests.main => Tolerance::Anything,
                Some(status) if status == digests.status => Tolerance::Version,
                None if version == self.known => Tolerance::Version,
                _ if self.status_form.is_some() => Tolerance::Status,
                _ => Tolerance::Anything,
            });
        if source == Source::OwnWatch {
            self.history.watch_delivered(version);
            self.succession.watch_delivered(version);
        }
        match difference {
            _ if version < self.known => self
                .history
                .record(version, difference.unwrap_or(Tolerance::Anything)),
            None | Some(Tolerance::Version) if version == self.known => {}
            Some(difference @ (Tolerance::Version | Tolerance::Status)) if version > self.known => {
                self.advance(version, difference)
            }
            // Only a failing create is proven without a version, and this one predates it.
            None if self.known == 0 && version <= self.floor => {
                self.advance(version, Tolerance::Version)
            }
            None if self.has_state() => {
                if source == Source::OwnWatch {
                    self.history.leave_unexplained(version);
                }
            }
            _ => self.rebase(version),
        }
        if let Some((form, digests)) = digests.filter(|_| version == self.known) {
            self.learn(form, digests);
        }
        difference
    }

    fn advance(&mut self, version: Version, difference: Tolerance) {
        self.known = version;
        self.history.explain(version);
        self.history.record(version, difference);
        self.proofs.retain(|proof| difference <= proof.tolerance);
        if difference == Tolerance::Status {
            self.states.iter_mut().for_each(|state| state.status = None);
        }
    }

    /// Takes `version` for a new state, about which nothing is proven.
    pub fn rebase(&mut self, version: Version) {
        self.advance(version, Tolerance::Anything);
        self.states.clear();
    }

    fn learn(&mut self, form: Form, digests: Digests) {
        self.states.retain(|state| state.form != form);
        self.states.reserve_exact(1);
        self.states.push(State {
            form,
            main: digests.main,
            status: Some(digests.status),
        });
    }

    /// Confirms or drops whatever was waiting for the watch.
    pub fn settle(&mut self) {
        let (history, known) = (self.history, self.known);
        self.proofs.retain(|proof| {
            let held = proof.pending.and_then(|span| history.held(span, known));
            proof.pending.take_if(|_| held.is_some());
            held != Some(false)
        });
        if let Some(span) = self.observed
            && let Some(held) = history.held(span, known)
        {
            // A change after the reply says nothing about the answer.
            self.found_mismatch |= !held && history.last_change(span.tolerance) <= span.after;
            self.observed = None;
        }
    }

    pub fn bytes(&self) -> usize {
        let writers = self
            .writers
            .iter()
            .map(|writer| 2 * ALLOCATION + writer.name.len());
        size_of::<Self>()
            + 2 * ALLOCATION
            + self.states.capacity() * size_of::<State>()
            + self.proofs.bytes()
            + self.misses.bytes()
            + self.labels.as_ref().map_or(0, Labels::bytes)
            + writers.sum::<usize>()
    }
}
