//! What the driver is to do with a request, and what it brings back.

use std::time::Instant;

use bytes::Bytes;

use super::{
    answer::Answer,
    lag::Hold,
    leases::SentLease,
    ledger::{
        Change, {self},
    },
    reads::{Endpoint, SentDocument, SentList},
    reason::Reason,
    renewals::{Join, NewStream},
    verify::Asked,
};
use crate::api::id::Id;

pub enum Decision {
    Answer(Answer),
    /// Wait for the own watch, and then ask [`super::Engine::release`].
    Hold(Hold),
    /// Serve it from a stream that is open. Tell [`super::Engine::park`] when it has ended.
    Join(Join),
    Forward(InFlight),
}

/// A forward. Dropping it means "outcome unknown".
#[must_use]
pub struct InFlight {
    pub(super) ledger: ledger::InFlight,
    pub(super) sent: Instant,
    pub(super) asked: Asked,
    pub(super) riders: Riders,
}

/// What the savings beside the ledger remember of a forward. Most have none, so each is boxed.
#[derive(Default)]
pub(super) struct Riders {
    /// It replaces the ledger's.
    pub reason: Option<Reason>,
    pub document: Option<Box<SentDocument>>,
    pub list: Option<Box<SentList>>,
    pub lease: Option<Box<SentLease>>,
    pub opening: Option<Box<NewStream>>,
    /// The Lease that it is about, if it matters that its reply shows a new holder.
    pub shown_lease: Option<Id>,
    /// Its resource, if it matters that this is served.
    pub endpoint: Option<Endpoint>,
    pub is_write: bool,
}

impl InFlight {
    /// For [`super::Engine::begin_inspection`].
    pub fn sent(&self) -> Instant {
        self.sent
    }

    /// The query to send in place of the caller's. Its reply must come plain: uncompressed, and
    /// not over WebSocket.
    pub fn query(&self) -> Option<&str> {
        self.riders.opening.as_ref()?.query.as_deref()
    }

    /// The body to send in place of the caller's.
    pub fn body(&self) -> Option<&Bytes> {
        self.riders.lease.as_ref()?.body.as_ref()
    }
}

pub struct Forwarded {
    pub reason: Reason,
    /// Why it changed its object again, if it did.
    pub change: Option<Change>,
    /// The body to relay in place of the reply's.
    pub body: Option<Bytes>,
    /// For [`super::Engine::open_stream`], if the apiserver has accepted a watch that starts one.
    pub opening: Option<Box<NewStream>>,
}
