//! One stretch, from when its renewal is sent until the Lease is known to be rid of it.

use std::time::{Duration, Instant};

use http::{HeaderName, HeaderValue, header};

use crate::{
    api::{ResourceVersion, lease::Lease},
    engine::{
        rules::leases::hand_back::{HandBack, StretchedRenewals},
        types::{Incoming, ObjectKey, copy_headers},
    },
};

/// The time between two tries of a hand-back. An operator would retry as often.
const RETRY: Duration = Duration::from_secs(2);
/// With this many replies lost in a row, renewals are forwarded as they are.
const MOST_UNCONFIRMED: usize = 8;

/// A stretch that this proxy has begun.
pub struct Stretch {
    pub renewals: StretchedRenewals,
    /// When the last stretched renewal was sent.
    pub sent: Instant,
    /// The version that the last one to succeed has made, which the operator goes on naming.
    pub version: Option<ResourceVersion>,
    /// Renewals are answered before this time. `None` until the reply, and after any doubt.
    pub answers_until: Option<Instant>,
    /// After this long without a renewal it is handed back.
    pub patience: Duration,
    pub hand_back: HandBackState,
    path: String,
    headers: Vec<(HeaderName, HeaderValue)>,
}

/// How far the hand-back of a stretch has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandBackState {
    NotTried,
    InFlight,
    RetryAt(Instant),
    /// It has succeeded, or the stretch has run out.
    Done,
}

impl Stretch {
    /// For a `renewal` that is sent now with a duration of `seconds`. `None` if too many `earlier`
    /// ones may be stored to keep track of another.
    pub fn new(
        renewal: Lease,
        seconds: u32,
        earlier: Option<&Self>,
        patience: Duration,
        incoming: &Incoming<'_>,
        now: Instant,
    ) -> Option<Self> {
        let mut times = Vec::new();
        let mut version = None;
        if let Some(earlier) = earlier
            && earlier.hand_back != HandBackState::Done
        {
            times = earlier.renewals.times.clone();
            version = earlier.version;
        }
        if times.len() >= MOST_UNCONFIRMED {
            return None;
        }
        times.push(renewal.renewed.clone());
        let names = [header::CONTENT_TYPE, header::USER_AGENT];
        let mut headers = copy_headers(incoming.headers, names);
        // A hand-back reads the Lease in the encoding in which it will write it.
        if let Some(encoding) = incoming.headers.get(header::CONTENT_TYPE) {
            let accept = HeaderValue::from_bytes(encoding.as_bytes()).ok()?;
            headers.push((header::ACCEPT, accept));
        }
        Some(Self {
            renewals: StretchedRenewals {
                last: renewal,
                seconds,
                times,
            },
            sent: now,
            version,
            answers_until: None,
            patience,
            hand_back: HandBackState::NotTried,
            path: incoming.path.to_owned(),
            headers,
        })
    }

    /// Starts a try at a hand-back, unless one is under way or the last was too recent.
    pub fn try_hand_back(
        &mut self,
        key: &ObjectKey,
        clears_holder: bool,
        now: Instant,
    ) -> Option<HandBack> {
        match self.hand_back {
            HandBackState::NotTried => {}
            HandBackState::RetryAt(due) if due <= now => {}
            HandBackState::RetryAt(_) | HandBackState::InFlight | HandBackState::Done => {
                return None;
            }
        }
        // It can land at any time from now on, and a rival then waits only the original duration.
        self.answers_until = None;
        self.hand_back = HandBackState::InFlight;
        Some(HandBack {
            path: self.path.clone(),
            headers: self.headers.clone(),
            key: key.clone(),
            renewals: self.renewals.clone(),
            clears_holder,
        })
    }

    /// That try has ended. `is_done` says that the Lease is rid of the stretch.
    pub fn tried_hand_back(&mut self, is_done: bool, now: Instant) {
        if self.hand_back != HandBackState::InFlight {
            return;
        }
        let has_run_out = now - self.sent >= Duration::from_secs(self.renewals.seconds.into());
        self.hand_back = if is_done || has_run_out {
            HandBackState::Done
        } else {
            HandBackState::RetryAt(now + RETRY)
        };
    }

    /// Whether `write` is the holder's, and names the version that a hand-back may have replaced.
    pub fn may_conflict_with(&self, write: &Lease) -> bool {
        let is_holders = write.holder.is_empty() || write.holder == self.renewals.last.holder;
        is_holders
            && self.hand_back != HandBackState::NotTried
            && write.version.is_some()
            && write.version == self.version
    }

    /// The most memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        let last = &self.renewals.last;
        self.path.len() + last.holder.len() + (MOST_UNCONFIRMED + 1) * last.renewed.len()
    }
}
