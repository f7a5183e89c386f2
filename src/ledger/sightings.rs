//! A small record of each recent request, by which a repeat is recognised.

use std::time::Instant;

use lru::LruCache;

use super::{Reason, fingerprint::Fingerprint, proof::ALLOCATION};
use crate::api::{
    Version,
    object::{Digests, Form},
};

#[derive(Clone)]
pub struct Sighting {
    pub at: Instant,
    /// Why the reply could not have led to a proof.
    pub obstacle: Option<Reason>,
    /// The version in the reply, or 0.
    pub version: Version,
    pub detail: Option<Box<Detail>>,
    pub era: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The state that a create left. Its failing repeats never show one.
    Created(Form, Digests),
    /// The hash of a dry run's reply.
    DryRun(blake3::Hash),
}

pub struct Sightings {
    recent: LruCache<Fingerprint, Sighting>,
    bytes: usize,
    max_bytes: usize,
    /// Versions from an earlier era may belong to another etcd history.
    era: u32,
}

fn weight(sighting: &Sighting) -> usize {
    let detail = sighting.detail.as_ref().map_or(0, |_| size_of::<Detail>());
    size_of::<(Fingerprint, Sighting)>() + ALLOCATION + detail
}

impl Sightings {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            recent: LruCache::unbounded(),
            bytes: 0,
            max_bytes,
            era: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn era(&self) -> u32 {
        self.era
    }

    pub fn distrust_versions(&mut self) {
        self.era = self.era.wrapping_add(1);
    }

    pub fn get(&self, meaning: &Fingerprint) -> Option<Sighting> {
        let sighting = self.recent.peek(meaning)?;
        Some(match sighting.era == self.era {
            true => sighting.clone(),
            false => Sighting {
                version: 0,
                detail: None,
                ..*sighting
            },
        })
    }

    pub fn put(&mut self, meaning: Fingerprint, sighting: Sighting) {
        self.bytes += weight(&sighting);
        self.bytes -= self
            .recent
            .put(meaning, sighting)
            .as_ref()
            .map_or(0, weight);
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.recent.pop_lru()
        {
            self.bytes -= weight(&oldest);
        }
    }
}
