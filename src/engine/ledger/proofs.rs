//! The proofs about one state, and the bodies that they answer with.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use crate::{
    api::{
        ResourceVersion,
        object::{Difference, Form, Object},
    },
    engine::{
        answer::{Answer, Head},
        request::{Candidate, Fingerprint},
        verify::{Cadence, WriteGroup},
    },
};

/// Finding a proof is a linear search.
const MAX_PROOFS: usize = 64;
/// The allocator's bookkeeping, and a shared buffer's header.
pub const ALLOCATION: usize = 48;

/// The claim that no version in `(before, after]` differs by more than the tolerance.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub before: ResourceVersion,
    pub after: ResourceVersion,
    pub tolerance: Difference,
}

pub enum Content {
    /// The object as it is when asked.
    Current { form: Form, indent: bool },
    /// A failure, or a dry run's result.
    Fixed(Bytes),
}

pub struct Proof {
    pub meaning: Fingerprint,
    /// The spelling in which it was last asked for.
    pub literal: Cell<Option<Fingerprint>>,
    pub tolerance: Difference,
    /// When the forward that made it was sent.
    pub sent: Instant,
    pub expires: Instant,
    /// It is particular to its object, so it has to be made again in each `--verify-interval`.
    pub is_short_lived: bool,
    /// That of the object in its reply, if there is one.
    pub version: Option<ResourceVersion>,
    /// The apiserver raised the version, although it changed nothing.
    pub raised_version: bool,
    /// `None` for a request that reaches neither admission nor storage.
    pub group: Option<WriteGroup>,
    /// How long the apiserver takes over its request.
    pub latency: Duration,
    pub cadence: Cell<Cadence>,
    /// What the own watch has yet to confirm.
    pub pending: Option<Span>,
    pub head: Arc<Head>,
    pub content: Content,
}

/// The object in one form, shared by every proof that answers in it.
struct Body {
    form: Form,
    version: Option<ResourceVersion>,
    bytes: Bytes,
}

#[derive(Default)]
pub struct Proofs {
    proofs: Vec<Proof>,
    bodies: Vec<Body>,
}

impl Proofs {
    pub fn find(&self, candidate: &Candidate<'_>) -> Option<&Proof> {
        let is_spelled_alike = |proof: &&Proof| {
            proof
                .literal
                .get()
                .is_some_and(|own| own == candidate.literal())
        };
        let means_the_same = |proof: &&Proof| Some(proof.meaning) == candidate.meaning();
        self.proofs.iter().find(is_spelled_alike).or_else(|| {
            let proof = self.proofs.iter().find(means_the_same)?;
            proof.literal.set(Some(candidate.literal()));
            Some(proof)
        })
    }

    /// `None` when the object has not been seen at `version` in the proof's form.
    pub fn answer(&self, proof: &Proof, version: Option<ResourceVersion>) -> Option<Answer> {
        let (stored, indent) = match &proof.content {
            Content::Fixed(bytes) => (bytes, false),
            Content::Current { form, indent } => {
                let body = self.bodies.iter().find(|body| body.form == *form);
                (&body.filter(|body| body.version == version)?.bytes, *indent)
            }
        };
        let (head, stored) = (proof.head.clone(), stored.clone());
        Some(Answer {
            head,
            stored,
            indent,
        })
    }

    /// When there is no room, the last one added gives way. Were it the first, a cycle over more
    /// requests than fit would keep none.
    pub fn add(&mut self, proof: Proof, now: Instant) {
        self.proofs
            .retain(|other| other.meaning != proof.meaning && now < other.expires);
        self.proofs.truncate(MAX_PROOFS - 1);
        if let Content::Current { form, .. } = proof.content
            && !self.bodies.iter().any(|body| body.form == form)
        {
            let (version, bytes) = Default::default();
            self.bodies.reserve_exact(1);
            self.bodies.push(Body {
                form,
                version,
                bytes,
            });
        }
        self.proofs.reserve_exact(1);
        self.proofs.push(proof);
    }

    pub fn retain(&mut self, keep: impl FnMut(&mut Proof) -> bool) {
        self.proofs.retain_mut(keep);
        let answers_in = |proof: &Proof, wanted| matches!(proof.content, Content::Current { form, .. } if form == wanted);
        self.bodies
            .retain(|body| self.proofs.iter().any(|proof| answers_in(proof, body.form)));
    }

    /// Keeps the newest body in each form that a proof answers in, and no other.
    pub fn offer(&mut self, object: &Object<'_>, version: ResourceVersion) {
        for body in self
            .bodies
            .iter_mut()
            .filter(|body| body.version < Some(version))
        {
            if let Some(bytes) = object.body_in(body.form) {
                (body.version, body.bytes) = (Some(version), bytes.into_boxed_slice().into());
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let fixed = self.proofs.iter().map(|proof| match &proof.content {
            Content::Fixed(bytes) => proof.head.bytes() + ALLOCATION + bytes.len(),
            Content::Current { .. } => proof.head.bytes(),
        });
        let bodies = self.bodies.iter().map(|body| ALLOCATION + body.bytes.len());
        self.proofs.capacity() * size_of::<Proof>()
            + self.bodies.capacity() * size_of::<Body>()
            + fixed.chain(bodies).sum::<usize>()
    }
}
