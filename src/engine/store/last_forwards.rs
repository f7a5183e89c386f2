//! A small record of the last forward of each request, by which its repeat is recognised.
//!
//! A request that comes once leaves only this. So memory grows with what the operator repeats, and
//! not with the cluster.

use std::time::{Duration, Instant};

use super::cache::Weighed;
use crate::{
    api::{
        ResourceVersion,
        object::{Digests, Form},
    },
    engine::{rules::cadence::Cadence, types::Reason},
};

/// What a request got when it was last forwarded.
#[derive(Clone)]
pub struct LastForward {
    pub sent: Instant,
    /// How long the apiserver took.
    pub latency: Duration,
    pub cadence: Cadence,
    /// Why the reply could not have led to a proof.
    pub obstacle: Option<Reason>,
    /// RBAC does not let the proxy watch the request's object.
    pub is_watch_forbidden: bool,
    /// The object's version in the reply.
    pub version: Option<ResourceVersion>,
    /// When the request was sent whose reply had that version. A 409 has none, and keeps the last.
    pub version_asked: Instant,
    pub detail: Option<Box<ReplyDetail>>,
}

/// What more is kept of the reply to two sorts of request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyDetail {
    /// The state that a create left. Its failing repeats never show one.
    Created(Form, Digests),
    /// The hash of a dry run's reply.
    DryRun(blake3::Hash),
}

impl LastForward {
    /// A copy, without what it says of the object if that may be from before a restore of etcd.
    pub fn within_history(&self, history_start: Instant) -> Self {
        let mut copy = self.clone();
        if self.version_asked <= history_start {
            copy.version = None;
            copy.detail = None;
        }
        copy
    }
}

impl Weighed for LastForward {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.detail.as_ref().map_or(0, |_| size_of::<ReplyDetail>())
    }
}
