//! A proof: the record that a request left its object as it was, with the reply that it got.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    cadence::Cadence,
    fingerprint::{Candidate, Fingerprint},
    verification::WriteGroup,
};
use crate::{
    api::{
        ResourceVersion,
        object::{Difference, Form, Object},
    },
    engine::types::{Answer, Dictionary, Head, Packed},
};

/// For one state of one object. Finding a proof is a linear search.
const MAX_PROOFS: usize = 64;
/// What an allocation takes beyond its content: the allocator's header, and a shared buffer's.
pub const ALLOCATION: usize = 48;

/// The claim that no version in `(before, after]` differs by more than the tolerance.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub before: ResourceVersion,
    pub after: ResourceVersion,
    pub tolerance: Difference,
}

/// The body that a proof answers with.
pub enum Content {
    /// The object as it is when asked, since its version or status may have moved.
    CurrentObject {
        form: Form,
        indent: bool,
        dictionary: Dictionary,
    },
    /// A failure, or a dry run's result.
    Fixed(Bytes),
}

/// That one request is a no-op on one state of its object.
pub struct Proof {
    /// The request's canonical fingerprint.
    pub request: Fingerprint,
    /// The literal fingerprint with which it was last asked for.
    pub literal: Cell<Option<Fingerprint>>,
    /// The most that may change in the object without ending the proof.
    pub tolerance: Difference,
    /// When the forward that made it was sent.
    pub sent: Instant,
    pub expires: Instant,
    /// No spot check can cover it, so it has to be made again in each `--verify-interval`.
    pub must_be_reproved: bool,
    /// The version of the object in its reply, if there is one.
    pub version: Option<ResourceVersion>,
    /// The apiserver raised the version, although it changed nothing.
    pub raised_version: bool,
    /// `None` for a request that reaches neither admission nor storage.
    pub write_group: Option<WriteGroup>,
    /// How long the apiserver takes over the request.
    pub latency: Duration,
    pub cadence: Cell<Cadence>,
    /// What the own watch has yet to confirm. Until then the proof answers nothing.
    pub pending: Option<Span>,
    pub head: Arc<Head>,
    pub content: Content,
}

/// The proofs about one state of one object, and the bodies that they answer with.
#[derive(Default)]
pub struct ProofSet {
    proofs: Vec<Proof>,
    bodies: Vec<Body>,
}

/// The object in one form, shared by every proof that answers in it.
struct Body {
    form: Form,
    version: Option<ResourceVersion>,
    packed: Packed,
    dictionary: Dictionary,
}

impl Proof {
    fn answers_in(&self, wanted: Form) -> bool {
        matches!(self.content, Content::CurrentObject { form, .. } if form == wanted)
    }
}

impl ProofSet {
    /// The proof of the same request. A byte-identical repeat is found without being parsed.
    pub fn find(&self, candidate: &Candidate<'_>) -> Option<&Proof> {
        for proof in &self.proofs {
            if let Some(literal) = proof.literal.get()
                && literal == candidate.literal()
            {
                return Some(proof);
            }
        }
        for proof in &self.proofs {
            if Some(proof.request) == candidate.canonical() {
                proof.literal.set(Some(candidate.literal()));
                return Some(proof);
            }
        }
        None
    }

    /// The proof's answer. `None` when the object has not been seen at `version` in its form.
    pub fn answer(&self, proof: &Proof, version: Option<ResourceVersion>) -> Option<Answer> {
        match &proof.content {
            Content::Fixed(bytes) => Some(Answer::new(proof.head.clone(), bytes.clone())),
            Content::CurrentObject { form, indent, .. } => {
                let body = self.bodies.iter().find(|body| body.form == *form)?;
                if body.version != version {
                    return None;
                }
                Some(Answer {
                    head: proof.head.clone(),
                    stored: body.packed.unpack(&body.dictionary)?,
                    indent: *indent,
                })
            }
        }
    }

    /// Adds a proof, in place of any of the same request.
    pub fn add(&mut self, proof: Proof, now: Instant) {
        self.proofs
            .retain(|other| other.request != proof.request && now < other.expires);
        // The last one added gives way. Were it the first, a cycle over more requests than fit
        // would keep none.
        self.proofs.truncate(MAX_PROOFS - 1);
        if let Content::CurrentObject {
            form,
            ref dictionary,
            ..
        } = proof.content
            && !self.bodies.iter().any(|body| body.form == form)
        {
            self.bodies.reserve_exact(1);
            self.bodies.push(Body {
                form,
                version: None,
                packed: Packed::Plain(Bytes::new()),
                dictionary: dictionary.clone(),
            });
        }
        self.proofs.reserve_exact(1);
        self.proofs.push(proof);
    }

    /// Drops the proofs that `keep` refuses, and the bodies that only they needed.
    pub fn retain(&mut self, keep: impl FnMut(&mut Proof) -> bool) {
        self.proofs.retain_mut(keep);
        self.bodies
            .retain(|body| self.proofs.iter().any(|proof| proof.answers_in(body.form)));
    }

    /// Keeps `object` as the body in each form that a proof answers in, if it is newer.
    pub fn update_bodies(&mut self, object: &Object<'_>, version: ResourceVersion) {
        for body in &mut self.bodies {
            if body.version < Some(version)
                && let Some(bytes) = object.body_in(body.form)
            {
                body.version = Some(version);
                body.packed = Packed::new(bytes, &body.dictionary);
            }
        }
    }

    /// The memory that the proofs and their bodies take.
    pub fn bytes(&self) -> usize {
        let mut bytes = self.proofs.capacity() * size_of::<Proof>()
            + self.bodies.capacity() * size_of::<Body>();
        for proof in &self.proofs {
            bytes += proof.head.unshared_bytes();
            if let Content::Fixed(body) = &proof.content {
                bytes += ALLOCATION + body.len();
            }
        }
        for body in &self.bodies {
            bytes += ALLOCATION + body.packed.bytes();
        }
        bytes
    }
}
