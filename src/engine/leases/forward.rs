//! What is remembered of a request on a Lease while it is forwarded.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    record::{Asked, ReplyForm},
    tracked::TrackedLease,
};
use crate::{
    api::lease::StretchAnnotation,
    engine::{
        rules::leases::request,
        types::{Incoming, ObjectKey},
    },
};

/// A forward on one Lease.
pub struct SentLease {
    pub key: ObjectKey,
    /// It replaces the caller's body.
    pub body: Option<Bytes>,
    /// Answers would be given on this Lease if it had an own watch.
    pub wants_watch: bool,
    pub(super) purpose: Purpose,
    pub(super) asked: Asked,
    /// If not, the reply can be a sign of another writer, and no more.
    pub(super) shows_what_is_stored: bool,
    /// The holder that it names, if it is a write that names one.
    pub(super) claimed: Option<String>,
    /// For a write, a clone of [`TrackedLease::writes_in_flight`].
    write: Option<Arc<()>>,
    _in_flight: Arc<()>,
}

/// What a forward has to do with a stretch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Nothing, but its reply is shown without this proxy's stretch.
    Plain,
    /// No saving may touch it, so its reply goes to the caller as it is.
    Untouchable,
    /// If it succeeds, it stands for renewals for this long from its sending.
    Stretch(Duration),
    /// It keeps a stretched duration that the caller has read.
    Inherit(StretchAnnotation),
}

impl SentLease {
    /// For a request that is forwarded now. A write ends the local answers.
    pub(super) fn begin(
        lease: &mut TrackedLease,
        key: &ObjectKey,
        incoming: &Incoming<'_>,
        purpose: Purpose,
        now: Instant,
    ) -> Self {
        let mut write = None;
        if incoming.route.verb.is_write() {
            write = Some(lease.writes_in_flight.clone());
            lease.disturb();
        }
        Self {
            key: key.clone(),
            body: None,
            wants_watch: false,
            purpose,
            asked: Asked {
                form: (purpose != Purpose::Untouchable).then(|| ReplyForm::of(incoming.headers)),
                sent: now,
                checkpoint: lease.freshness.checkpoint(),
            },
            shows_what_is_stored: request::shows_what_is_stored(incoming),
            claimed: request::claim(incoming).map(|claim| claim.holder),
            write,
            _in_flight: lease.forwards_in_flight.clone(),
        }
    }

    pub(super) fn is_write(&self) -> bool {
        self.write.is_some()
    }
}
