//! A small record of each recent request, by which a repeat is recognised.

use std::time::{Duration, Instant};

use crate::{
    api::{
        ResourceVersion,
        object::{Digests, Form},
    },
    engine::{cache::Weighed, reason::Reason, verify::Cadence},
};

#[derive(Clone)]
pub struct Repeat {
    pub sent: Instant,
    /// How long the apiserver took.
    pub latency: Duration,
    pub cadence: Cadence,
    /// Why the reply could not have led to a proof.
    pub obstacle: Option<Reason>,
    /// The proxy may not watch its object.
    pub is_unwatched: bool,
    pub version: Option<ResourceVersion>,
    /// When the request was sent whose reply had that version. A 409 has none, and keeps the last.
    pub version_asked: Instant,
    pub detail: Option<Box<Detail>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The state that a create left. Its failing repeats never show one.
    Created(Form, Digests),
    /// The hash of a dry run's reply.
    DryRun(blake3::Hash),
}

impl Repeat {
    /// A copy, without its version if that is from before `start`.
    pub fn trusted_since(&self, start: Instant) -> Self {
        let mut copy = self.clone();
        if self.version_asked <= start {
            (copy.version, copy.detail) = (None, None);
        }
        copy
    }
}

impl Weighed for Repeat {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.detail.as_ref().map_or(0, |_| size_of::<Detail>())
    }
}
