//! What the driver is to do with a request, and what it brings back.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    floods::SentRequest,
    intake::signs::RequestSummary,
    leases::SentLease,
    objects::ObjectForward,
    reads::{SentDocument, SentList},
    rules::reads::document::Endpoint,
    store::Change,
    types::{Answer, Reason, RequestId},
    watch_reuse::{Join, NewStream},
};
use crate::api::id::Id;

/// What to do with a request.
pub enum Decision {
    /// Send this to the caller.
    Answer(Answer),
    /// Wait for the own watch, and then ask [`super::Engine::release`].
    Hold(Hold),
    /// Serve the watch from a stream that is open. Tell [`super::Engine::park`] when it has ended.
    Join(Join),
    /// Send it to the apiserver, and tell [`super::Engine::reply`].
    Forward(InFlight),
}

/// An answer that has to wait for its watch. `rules/lag.rs` says why.
#[must_use]
pub struct Hold {
    /// How long to wait before the ping: about as long as the apiserver would take.
    pub latency: Duration,
    /// For the renewal of a Lease: a health check on the watch's connection has to pass first.
    /// It and the ping after it get this much time together.
    pub health_check: Option<Duration>,
    /// The request of the own watch, whose connection is to be pinged.
    pub watch: RequestId,
    pub(super) held: Option<HeldAnswer>,
}

/// The answer that was found before the wait. It stands if the engine has had no input since.
pub(super) struct HeldAnswer {
    pub answer: Answer,
    pub inputs: u64,
}

/// How the driver's wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    /// The engine has been given all that the apiserver had sent by the end of the hold.
    Drained,
    /// The connection has a backlog, does not answer, or fails its health check.
    Lagging,
}

/// A request that is being forwarded. Dropping this means that its outcome is unknown.
#[must_use]
pub struct InFlight {
    pub(super) object: ObjectForward,
    pub(super) sent: Instant,
    pub(super) summary: RequestSummary,
    pub(super) notes: Notes,
}

/// What the other savings remember of a forward. Most forwards concern none, so each is boxed.
#[derive(Default)]
pub(super) struct Notes {
    /// Why it is forwarded, if one of them knows better than the proofs do.
    pub reason: Option<Reason>,
    pub document: Option<Box<SentDocument>>,
    pub list: Option<Box<SentList>>,
    pub lease: Option<Box<SentLease>>,
    pub flood: Option<Box<SentRequest>>,
    pub new_stream: Option<Box<NewStream>>,
    /// The Lease that it is about, if it matters that its reply shows a new holder.
    pub shown_lease: Option<Id>,
    /// Its resource, if it matters that this is served.
    pub endpoint: Option<Endpoint>,
    pub is_write: bool,
}

impl InFlight {
    /// When it was sent, for [`super::Engine::begin_inspection`].
    pub fn sent(&self) -> Instant {
        self.sent
    }

    /// The query to send in place of the caller's. The reply must then reach the engine plain: uncompressed,
    /// and not over WebSocket.
    pub fn query(&self) -> Option<&str> {
        self.notes.new_stream.as_ref()?.query.as_deref()
    }

    /// The body to send in place of the caller's.
    pub fn body(&self) -> Option<&Bytes> {
        self.notes.lease.as_ref()?.body.as_ref()
    }
}

/// What the driver is to do with a reply, and to report of it.
pub struct Forwarded {
    /// Why the request was forwarded.
    pub reason: Reason,
    /// Why it changed its object again, if it did.
    pub change: Option<Change>,
    /// The body to relay in place of the reply's.
    pub body: Option<Bytes>,
    /// For [`super::Engine::open_stream`], if the apiserver has accepted a watch that starts one.
    pub opening: Option<Box<NewStream>>,
}
