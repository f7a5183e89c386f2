//! The proofs on one object, and the bodies that they answer with.

use std::{cell::Cell, sync::Arc, time::Instant};

use bytes::Bytes;

use super::{
    Answer, Reason,
    answer::Head,
    fingerprint::{Claim, Fingerprint},
    history::{Span, Tolerance},
};
use crate::api::{
    Version,
    object::{Form, Object},
};

/// Finding a proof is a linear search. The oldest makes room.
const MAX_PROOFS: usize = 64;
/// The allocator's bookkeeping, and a shared buffer's header.
pub const ALLOCATION: usize = 48;

pub enum Content {
    /// The object as it is when asked.
    Current { form: Form, indent: bool },
    /// A failure, or a dry run's result.
    Fixed(Bytes),
}

/// The apiserver has shown that this request changes nothing.
pub struct Proof {
    pub meaning: Fingerprint,
    /// The spelling in which it was last asked for.
    pub literal: Cell<Option<Fingerprint>>,
    pub tolerance: Tolerance,
    pub expires: Instant,
    /// What the proxy's watch has yet to confirm.
    pub pending: Option<Span>,
    pub head: Arc<Head>,
    pub content: Content,
}

/// The object in one form, shared by every proof that answers in it.
struct Body {
    form: Form,
    version: Version,
    bytes: Bytes,
}

#[derive(Default)]
pub struct Proofs {
    proofs: Vec<Proof>,
    bodies: Vec<Body>,
}

impl Proofs {
    pub fn find(&self, claim: &Claim<'_>) -> Option<&Proof> {
        let is_spelled_alike = |proof: &&Proof| {
            proof
                .literal
                .get()
                .is_some_and(|literal| literal == claim.literal())
        };
        self.proofs.iter().find(is_spelled_alike).or_else(|| {
            let proof = self
                .proofs
                .iter()
                .find(|proof| Some(proof.meaning) == claim.meaning())?;
            proof.literal.set(Some(claim.literal()));
            Some(proof)
        })
    }

    pub fn answer(&self, proof: &Proof, version: Version) -> Result<Answer, Reason> {
        let (stored, indent) = match &proof.content {
            Content::Fixed(bytes) => (bytes, false),
            Content::Current { form, indent } => {
                let is_current = |body: &&Body| body.form == *form && body.version == version;
                (
                    &self
                        .bodies
                        .iter()
                        .find(is_current)
                        .ok_or(Reason::Changed)?
                        .bytes,
                    *indent,
                )
            }
        };
        Ok(Answer {
            head: proof.head.clone(),
            stored: stored.clone(),
            indent,
        })
    }

    pub fn add(&mut self, proof: Proof) {
        self.proofs.retain(|other| other.meaning != proof.meaning);
        if self.proofs.len() == MAX_PROOFS {
            self.proofs.remove(0);
        }
        if let Content::Current { form, .. } = proof.content
            && !self.bodies.iter().any(|body| body.form == form)
        {
            self.bodies.reserve_exact(1);
            self.bodies.push(Body {
                form,
                version: 0,
                bytes: Bytes::new(),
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
    pub fn offer(&mut self, object: &Object<'_>, version: Version) {
        for body in self.bodies.iter_mut().filter(|body| body.version < version) {
            if let Some(bytes) = object.body_in(body.form) {
                *body = Body {
                    form: body.form,
                    version,
                    bytes: bytes.into_boxed_slice().into(),
                };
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
